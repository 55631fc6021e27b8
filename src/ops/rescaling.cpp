// The normalisations that have no learned parameters: LpNormalization, LRN and MeanVarianceNormalization.
#include "ops/rescaling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/resource_limits.h"
#include "ops/table.h"

namespace anysize {
namespace {

/// For each element, the sum of all that differ from it only along `axes`.
std::vector<double> sums_along(std::vector<double> values, const Shape& shape, const Shape& axes) {
  std::vector<double> sums;
  for (const int64_t axis : axes) {
    const int64_t inner = element_count(shape, axis + 1, ssize(shape));
    for (int64_t block = 0; block < ssize(values); block += shape[axis] * inner) {
      sums.assign(inner, 0);
      for (int64_t step = 0; step < shape[axis]; ++step) {
        for (int64_t i = 0; i < inner; ++i) sums[i] += values[block + step * inner + i];
      }
      for (int64_t step = 0; step < shape[axis]; ++step)
        std::copy_n(sums.begin(), inner, &values[block + step * inner]);
    }
  }
  return values;
}

std::vector<double> squares(std::vector<double> values) {
  for (double& value : values) value *= value;
  return values;
}

}  // namespace

void LpNormalization::infer(Inference& node) const {
  node.expect_float(0);
  normalize_axis(axis, node.rank(0));
  node.set_output(0, node.dtype(0), node.shape(0));
}

void LpNormalization::run(Call& call) const {
  const Shape& shape = call.input(0).shape();
  auto x = read_as<double>(call.input(0));
  auto sums = x;
  for (double& value : sums) value = is_euclidean ? value * value : std::abs(value);
  sums = sums_along(std::move(sums), shape, {normalize_axis(axis, ssize(shape))});
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (sums[i] != 0) x[i] /= is_euclidean ? std::sqrt(sums[i]) : sums[i];
  }
  write_from(x, call.output());
}

void MeanVarianceNormalization::infer(Inference& node) const {
  node.expect_float(0);
  normalize_axes(axes, node.rank(0));
  node.set_output(0, node.dtype(0), node.shape(0));
}

void MeanVarianceNormalization::run(Call& call) const {
  const Shape& shape = call.input(0).shape();
  Shape along = normalize_axes(axes, ssize(shape));
  if (axes.empty()) {
    along.resize(shape.size());
    std::iota(along.begin(), along.end(), 0);
  }
  double count = 1;
  for (const int64_t axis : along) count *= static_cast<double>(shape[axis]);
  auto x = read_as<double>(call.input(0));
  auto sums = sums_along(x, shape, along);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] -= sums[i] / count;
  if (normalizes_variance) {
    sums = sums_along(squares(x), shape, along);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] /= std::sqrt(sums[i] / count) + epsilon;
  }
  write_from(x, call.output());
}

void LocalResponseNormalization::infer(Inference& node) const {
  node.expect_float(0);
  node.expect_min_rank(0, 2);
  node.set_output(0, node.dtype(0), node.shape(0));
}

void LocalResponseNormalization::run(Call& call) const {
  const Shape& shape = call.input(0).shape();
  const int64_t inner = element_count(shape, 2, ssize(shape));
  auto x = read_as<double>(call.input(0));
  const auto energy = squares(x);
  std::vector<double> sums;
  for (int64_t plane = 0; plane * inner < ssize(x); ++plane) {
    const int64_t channel = plane % shape[1];
    checkpoint(std::min(size, shape[1]) * inner);
    sums.assign(inner, 0);
    const int64_t last = plane + std::min(size / 2, shape[1] - 1 - channel);
    for (int64_t other = plane - std::min((size - 1) / 2, channel); other <= last; ++other) {
      for (int64_t i = 0; i < inner; ++i) sums[i] += energy[other * inner + i];
    }
    for (int64_t i = 0; i < inner; ++i) {
      x[plane * inner + i] /= std::pow(bias + alpha / static_cast<double>(size) * sums[i], beta);
    }
  }
  write_from(x, call.output());
}

std::shared_ptr<const Op> make_lp_normalization(const OpSpec& spec) {
  const auto p = spec.attributes.get<int64_t>("p", 2);
  if (p != 1 && p != 2) fail("p is {}; it must be 1 or 2", p);
  auto op = std::make_shared<LpNormalization>();
  op->axis = spec.attributes.get<int64_t>("axis", -1);
  op->is_euclidean = p == 2;
  return op;
}

std::shared_ptr<const Op> make_mean_variance_normalization(const OpSpec& spec) {
  auto op = std::make_shared<MeanVarianceNormalization>();
  op->normalizes_variance = spec.attributes.flag("normalize_variance", true);
  if (spec.opset >= 29) op->epsilon = spec.attributes.get("epsilon", op->epsilon);
  op->axes = spec.attributes.get("axes", spec.attributes.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3});
  return op;
}

std::shared_ptr<const Op> make_lrn(const OpSpec& spec) {
  auto op = std::make_shared<LocalResponseNormalization>();
  op->size = spec.attributes.get<int64_t>("size");
  if (op->size < 1) fail("size is {}; it must be at least 1", op->size);
  op->alpha = spec.attributes.get("alpha", op->alpha);
  op->beta = spec.attributes.get("beta", op->beta);
  op->bias = spec.attributes.get("bias", op->bias);
  return op;
}

}  // namespace anysize
