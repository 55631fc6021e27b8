#include "ops/slice.h"

#include <algorithm>

#include "base/fail.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/formulas.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

// Longer than any axis, and still far from overflow.
constexpr int64_t endless = int64_t{1} << 60;

/// Exporters write the extremes of int32 or int64 for "as far as it goes".
bool is_open_end(Expr bound) { return bound == INT32_MAX || bound.constant() >= endless; }

/// A bound as a place counted from the front, which may lie outside the axis.
Expr place_of(Expr bound, Expr length) {
  if (is_open_end(bound)) return length;
  if (const auto value = bound.constant(); value && (*value <= -endless || *value == INT32_MIN)) return -1;
  return select(less(bound, 0), bound + length, bound);
}

Slice::Axis slice_axis(Expr length, Expr start, Expr end, int64_t step) {
  if (step == 0) fail("it has a step of 0");
  step = std::clamp(step, -endless, endless);
  const Expr first = max(place_of(start, length), 0);
  if (step > 0) {
    // A computed bound is clamped on both sides, so that the pieces before and after it add up to the whole.
    const Expr from = start.is_constant() ? first : min(first, length);
    const Expr to = min(end.is_constant() ? place_of(end, length) : max(place_of(end, length), 0), length);
    return {from, ceil_div(max(to - from, 0), step), step};
  }
  // As in ONNX Runtime, an open end is open in either direction.
  const Expr stop = is_open_end(end) ? -1 : max(place_of(end, length), -1);
  const Expr last = min(first, length - 1);
  return {last, ceil_div(max(last - stop, 0), -step), step};
}

/// Follows a list of known elements through a slice whose place depends on the sizes.
void follow(Inference& node, const Slice::Axis& axis) {
  const auto elements = node.input(0).scalars();
  const auto count = axis.length.constant();
  if (!elements || !count || axis.start.is_constant()) return;
  std::vector<Scalar> picked;
  for (int64_t i = 0; i < *count; ++i) picked.push_back(pick(*elements, axis.start + i * axis.step));
  node.set_elements(0, picked);
}

}  // namespace

std::optional<std::vector<Slice::Axis>> Slice::axes(const Operands& inputs) {
  const int64_t count = inputs.fixed_size(1);
  for (int64_t i = 2; i <= 4; ++i) {
    if (i == 2 || inputs.has_input(i)) expect_size(inputs, i, count);
  }
  const auto starts = inputs.ints(1);
  const auto ends = inputs.ints(2);
  const auto listed = listed_axes(inputs, 3, count);
  if (!starts || !ends || !listed) return std::nullopt;
  const auto steps = inputs.has_input(4) ? inputs.constant_ints(4) : std::vector<int64_t>(count, 1);
  if (!steps) return std::nullopt;

  std::vector<Axis> result;
  for (const Expr length : inputs.shape(0)) result.push_back({0, length, 1});
  for (int64_t i = 0; i < count; ++i) {
    Axis& axis = result[(*listed)[i]];
    axis = slice_axis(axis.length, (*starts)[i], (*ends)[i], (*steps)[i]);
  }
  return result;
}

void Slice::infer(Inference& node) const {
  const auto sliced = axes(node);
  if (!sliced) return node.set_output(0, node.dtype(0), unknown_along(node, listed_axes(node, 3, node.fixed_size(1))));
  Dims shape;
  for (const Axis& axis : *sliced) shape.push_back(axis.length);
  node.set_output(0, node.dtype(0), shape);
  if (sliced->size() == 1) follow(node, sliced->front());
}

void Slice::run(Call& call) const {
  const Tensor& input = call.input(0);
  Tensor& output = call.output();
  if (output.size() == 0) return;
  const std::vector<Axis> sliced = axes(CallFacts(call).operands()).value();
  Shape strides = dense_strides(input.shape());
  int64_t first = 0;
  for (std::size_t axis = 0; axis < sliced.size(); ++axis) {
    first += sliced[axis].start.constant().value() * strides[axis];
    if (output.shape()[axis] > 1) strides[axis] *= sliced[axis].step;
  }
  copy_box(output.shape(), size_of(input.dtype()), element_at(input, first), strides, output.data(),
           dense_strides(output.shape()));
}

std::shared_ptr<const Op> make_slice(const OpSpec& /*spec*/) { return std::make_shared<Slice>(); }

}  // namespace anysize
