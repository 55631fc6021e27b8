// Bilinear and nearest GridSample of pictures. A point's corners are found once, and then serve all its channels.
#include "ops/grid_sample.h"

#include <cmath>

#include "cpu/conv/sampling.h"
#include "cpu/conv/windows.h"
#include "cpu/lower.h"

namespace anysize::cpu {
namespace {

/// With fewer channels, a call of the vector kernel for each point costs more than it saves.
constexpr int64_t least_vectorised_channels = 8;

/// Its inputs are the picture and the grid, as [N, 2, H, W].
class GridSampleKernel final : public Kernel {
 public:
  GridSampleKernel(const Machine& machine, GridSample op, bool has_adjacent_channels)
      : machine_(machine), op_(std::move(op)), has_adjacent_channels_(has_adjacent_channels) {}

  std::string name() const override { return "grid-sample"; }

  void run(const Launch& launch) const override {
    const Image input = Image::of(launch.inputs[0]);
    const Image grid = Image::of(launch.inputs[1]);
    const Image output = Image::of(launch.outputs[0]);
    const auto cycles = static_cast<double>(output.pixel_count() * (30 + output.channels));
    machine_.split(output.batch * output.height, cycles, [&](Range rows, int /*thread*/) {
      rows.for_each_line(output.height, [&](int64_t image, Range mine) {
        for (int64_t y = mine.begin; y < mine.end; ++y)
          sample_row(input, image, grid.read(image, y), grid.channel_stride, output, output.pixels(image, y));
      });
    });
  }

 private:
  Neighbours neighbours(float coordinate, int64_t length) const {
    const float place = op_.in_elements(coordinate, length);
    if (op_.interpolation == Interpolation::linear && op_.beyond == Beyond::zeros) return Neighbours::of(place, length);
    const double far_place = within_reach(place);
    if (op_.interpolation == Interpolation::nearest)
      return {{element_at(std::nearbyint(far_place), length, op_.beyond), -1}, {1, 0}};
    const double first = std::floor(far_place);
    const auto fraction = static_cast<float>(far_place - first);
    return {{element_at(first, length, op_.beyond), element_at(first + 1, length, op_.beyond)},
            {1 - fraction, fraction}};
  }

  /// Which corners are outside is hard to predict, so it reads a zero for those and does not branch.
  static float sample_plane(const float* plane, const Image& input, const Neighbours& down, const Neighbours& across) {
    static constexpr float zero = 0;
    const auto along_row = [&](int64_t row) {
      const auto at = [&](int64_t column) {
        return *((row | column) < 0 ? &zero : plane + row * input.row_stride + column * input.pixel_stride);
      };
      return across.weights[0] * at(across.elements[0]) + across.weights[1] * at(across.elements[1]);
    };
    return down.weights[0] * along_row(down.elements[0]) + down.weights[1] * along_row(down.elements[1]);
  }

  void sample_row(const Image& input, int64_t image, Source points, int64_t to_second_coordinate, const Image& output,
                  Target pixels) const {
    const float* picture = input.data + image * input.image_stride;
    for (int64_t x = 0; x < output.width; ++x) {
      const Neighbours across = neighbours(points[x][0], input.width);
      const Neighbours down = neighbours(points[x][to_second_coordinate], input.height);
      if (output.channels == 1) {
        *pixels[x] = sample_plane(picture, input, down, across);
        continue;
      }
      const WeightedPixels corners = corners_of(input, image, down, across);
      if (has_adjacent_channels_) {
        corners.blend(machine_.simd, pixels[x], output.channels);
        continue;
      }
      for (int64_t channel = 0; channel < output.channels; ++channel) {
        float sum = 0;
        for (int64_t i = 0; i < corners.count; ++i)
          sum += corners.weights[i] * corners.pixels[i][channel * input.channel_stride];
        pixels[x][channel * output.channel_stride] = sum;
      }
    }
  }

  const Machine& machine_;
  GridSample op_;
  bool has_adjacent_channels_;
};

}  // namespace

bool lower_grid_sample(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<GridSample>(node);
  if (op == nullptr || op->interpolation == Interpolation::cubic || lowering.fact(node.inputs[0]).rank() != 4)
    return false;
  if (lowering.fact(node.inputs[1]).dtype != DType::float32) return false;
  const bool is_wide = lowering.typical(lowering.fact(node.inputs[0]).shape[1]) >= least_vectorised_channels;
  const View input = is_wide ? read_picture(node.inputs[0], lowering) : lowering.view(node.inputs[0]);
  const View grid = lowering.view(node.inputs[1]).permuted({0, 3, 1, 2});
  lowering.emit({std::make_shared<GridSampleKernel>(machine, *op, is_wide),
                 {input, grid},
                 {allocate_picture(node.outputs[0], lowering)}});
  return true;
}

}  // namespace anysize::cpu
