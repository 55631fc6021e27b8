#include "ops/parameters.h"

#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "graph/analyzer.h"

namespace anysize {

std::vector<int64_t> first_axes(int64_t count) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::optional<std::vector<int64_t>> listed_axes(const Operands& inputs, int64_t index, int64_t default_count) {
  if (inputs.has_input(index)) {
    const auto axes = inputs.constant_ints(index);
    return axes ? std::optional(normalize_axes(*axes, inputs.rank(0))) : std::nullopt;
  }
  if (default_count > inputs.rank(0)) fail("it names {} axes of {}", default_count, to_string(inputs.shape(0)));
  return first_axes(default_count);
}

Dims unknown_along(Inference& node, const std::optional<std::vector<int64_t>>& axes) {
  if (!axes) return node.unknown_shape(node.rank(0));
  Dims shape = node.shape(0);
  for (const int64_t axis : *axes) shape[axis] = node.unknown_length();
  return shape;
}

void expect_size(const Operands& inputs, int64_t index, int64_t size) {
  if (product(inputs.shape(index)) == size) return;
  fail("input {} is {}; it must have {} element{}", index, to_string(inputs.shape(index)), size, size == 1 ? "" : "s");
}

void expect_indices(const Operands& inputs, int64_t index) {
  const DType dtype = inputs.dtype(index);
  if (!is_integer(dtype)) fail("input {} is {}; it must be of integers", index, name_of(dtype));
}

std::optional<Expr> single_int(const Operands& inputs, int64_t index) {
  const auto values = inputs.ints(index);
  if (!values) return std::nullopt;
  expect_size(inputs, index, 1);
  return values->front();
}

std::optional<Dims> listed_lengths(const Operands& inputs, int64_t index) {
  if (inputs.rank(index) > 1) inputs.expect_rank(index, 1);
  auto lengths = inputs.ints(index);
  if (lengths && ssize(*lengths) > highest_rank) {
    fail("input {} is a shape of {} axes; the limit is {}", index, lengths->size(), highest_rank);
  }
  return lengths;
}

void require_in_range(Inference& node, int64_t index, Expr length) {
  expect_indices(node, index);
  const Fact& indices = node.input(index);
  std::vector<Expr> extremes;
  if (!indices.constant) {
    extremes = node.ints(index).value_or(Dims{});
  } else if (indices.constant.size() > 0) {
    const std::vector<int64_t> values = read_as<int64_t>(indices.constant);
    const auto [lowest, highest] = std::minmax_element(values.begin(), values.end());
    extremes = {*highest, *lowest};
  }
  for (const Expr place : extremes) {
    node.require(both(less(place, length), less_equal(-length, place)), "uses index {} where the {size} is {}",
                 {place, length});
  }
}

}  // namespace anysize
