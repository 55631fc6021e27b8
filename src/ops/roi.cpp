// RoiAlign and MaxRoiPool: a small map of fixed size for each box. Boxes are scaled in float32, as everywhere else.
#include "ops/roi.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/resource_limits.h"
#include "ops/point_sampler.h"
#include "ops/table.h"
#include "ops/window.h"

namespace anysize {
namespace {

/// ONNX's "max" takes the largest weighted corner, and not the largest interpolated value.
double pool_bin(const PointSampler& sampler, int64_t points, const double* map, bool takes_maximum) {
  double result = takes_maximum && points > 0 ? -std::numeric_limits<double>::infinity() : 0;
  for (int64_t point = 0; point < points; ++point) {
    for (const PointSampler::Tap& tap : sampler.taps(point)) {
      const double term = tap.weight * map[tap.element];
      result = takes_maximum ? std::max(result, term) : result + term;
    }
  }
  return takes_maximum || points == 0 ? result : result / static_cast<double>(points);
}

struct MaxRoiPool final : BoxPooling {
  /// The elements of one bin along one side: the first, and one past the last.
  std::array<int64_t, 2> bin_range(float from, float to, int64_t bin, int64_t bins, int64_t length) const {
    const float start = std::round(from * spatial_scale);
    const float step = std::max(std::round(to * spatial_scale) - start + 1, 1.0F) / static_cast<float>(bins);
    const auto inside = [=](float place) {
      return place > 0 ? std::min(static_cast<int64_t>(std::min(place, 0x1p62F)), length) : 0;
    };
    return {inside(start + std::floor(static_cast<float>(bin) * step)),
            inside(start + std::ceil(static_cast<float>(bin + 1) * step))};
  }

  void infer(Inference& node) const override { infer_for_boxes_of(node, 5); }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const auto x = read_as<double>(call.input(0));
    const auto boxes = read_as<float>(call.input(1));
    std::vector<double> result(call.output().size());
    for_each_index(call.output().shape(), [&](const Shape& index, int64_t position) {
      const float* box = &boxes[5 * index[0]];
      const int64_t plane = checked_image(box[0], index[0], shape[0]) * shape[1] + index[1];
      const auto [top, bottom] = bin_range(box[2], box[4], index[2], height, shape[2]);
      const auto [left, right] = bin_range(box[1], box[3], index[3], width, shape[3]);
      checkpoint(std::max<int64_t>(bottom - top, 1) * std::max<int64_t>(right - left, 1));
      for (int64_t row = top; row < bottom && left < right; ++row) {
        const double* line = &x[(plane * shape[2] + row) * shape[3]];
        const double best = *std::max_element(line + left, line + right);
        result[position] = row == top ? best : std::max(result[position], best);
      }
    });
    write_from(result, call.output());
  }
};

}  // namespace

void BoxPooling::infer_for_boxes_of(Inference& node, int64_t numbers) const {
  node.expect_float(0);
  node.expect_rank(0, 4);
  node.expect_rank(1, 2);
  node.require_equal(node.shape(1)[1], numbers, "gets boxes of {} numbers where it needs {}");
  if (height < 1 || width < 1) fail("its output is {}x{}; both sides must be at least 1", height, width);
  node.set_output(0, node.dtype(0), {node.shape(1)[0], node.shape(0)[1], height, width});
}

int64_t BoxPooling::checked_image(double image, int64_t box, int64_t images) {
  if (!(image >= 0 && image < static_cast<double>(images))) {
    fail<Error>("box {} is on image {}, but the batch has {}", box, image, images);
  }
  return static_cast<int64_t>(image);
}

RoiAlign::Side RoiAlign::cut(float from, float to, int64_t bins) const {
  const float shift = half_pixel ? 0.5F : 0;
  const float start = from * spatial_scale - shift;
  const float length = to * spatial_scale - shift - start;
  const float bin = (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  const float samples = sampling_ratio > 0 ? static_cast<float>(sampling_ratio) : std::ceil(bin);
  if (!(samples < 0x1p14F)) fail<Error>("a box runs from {} to {}, which is too far to sample", from, to);
  return {start, bin, static_cast<int64_t>(std::max(samples, 0.0F))};
}

void RoiAlign::infer(Inference& node) const {
  infer_for_boxes_of(node, 4);
  node.require_equal(node.shape(1)[0], product(node.shape(2)), "gets {} boxes and {} batch indices");
}

void RoiAlign::run(Call& call) const {
  const Shape& shape = call.input(0).shape();
  const auto x = read_as<double>(call.input(0));
  const auto boxes = read_as<float>(call.input(1));
  const auto images = read_as<double>(call.input(2));
  const int64_t bins = height * width;
  const auto last_row = static_cast<double>(shape[2] - 1);
  const auto last_column = static_cast<double>(shape[3] - 1);
  std::vector<double> result(call.output().size());
  PointSampler sampler(spatial(shape), Interpolation::linear, Beyond::border);
  for (int64_t box = 0; box < ssize(images) && !x.empty(); ++box) {
    const double* image = &x[checked_image(images[box], box, shape[0]) * element_count(shape, 1, 4)];
    const Side rows = cut(boxes[4 * box + 1], boxes[4 * box + 3], height);
    const Side columns = cut(boxes[4 * box], boxes[4 * box + 2], width);
    const int64_t points = rows.samples * columns.samples;
    for (int64_t bin = 0; bin < bins; ++bin) {
      sampler.clear();
      for (int64_t s = 0; s < points; ++s) {
        const double row = rows.at(bin / width, s / columns.samples);
        const double column = columns.at(bin % width, s % columns.samples);
        const bool is_near = row >= -1 && row <= last_row + 1 && column >= -1 && column <= last_column + 1;
        sampler.add(std::array{std::clamp(row, 0.0, last_row), std::clamp(column, 0.0, last_column)}, is_near ? 1 : 0);
      }
      checkpoint(4 * shape[1] * points);
      for (int64_t c = 0; c < shape[1]; ++c) {
        result[(box * shape[1] + c) * bins + bin] =
            pool_bin(sampler, points, image + c * shape[2] * shape[3], takes_maximum);
      }
    }
  }
  write_from(result, call.output());
}

std::shared_ptr<const Op> make_roi_align(const OpSpec& spec) {
  const Attributes& attributes = spec.attributes;
  auto op = std::make_shared<RoiAlign>();
  op->height = attributes.get<int64_t>("output_height", 1);
  op->width = attributes.get<int64_t>("output_width", 1);
  op->spatial_scale = attributes.get<float>("spatial_scale", 1);
  op->takes_maximum = attributes.choice<int>("mode", {"avg", "max"}) == 1;
  op->half_pixel = spec.opset >= 16 &&
                   attributes.choice<int>("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  op->sampling_ratio = attributes.get<int64_t>("sampling_ratio", 0);
  return op;
}

std::shared_ptr<const Op> make_max_roi_pool(const OpSpec& spec) {
  const auto pooled = spec.attributes.get<Shape>("pooled_shape");
  if (pooled.size() != 2) fail("pooled_shape has {} values; it must have 2", pooled.size());
  auto op = std::make_shared<MaxRoiPool>();
  op->height = pooled[0];
  op->width = pooled[1];
  op->spatial_scale = spec.attributes.get<float>("spatial_scale", 1);
  return op;
}

}  // namespace anysize
