#include "unfreeze/edit/pools.h"

#include <limits>

namespace anysize::unfreezer {
namespace {

/// Where each of `count` bins starts and ends, along axis `axis` of a matrix.
std::pair<std::string, std::string> bin_bounds(Editor& editor, Expr length, Expr count, int64_t axis) {
  const std::string reach = editor.add("Mul", {editor.ramp(count, axis, 2), editor.scalar(length)});
  return {editor.add("Div", {reach, editor.scalar(count)}),
          editor.add("Div", {editor.add("Add", {reach, editor.scalar(length + count - 1)}), editor.scalar(count)})};
}

/// `positions(axis)` gives a matrix with a row of positions for each window along that axis.
template <class Positions>
void gather_and_reduce(Editor& editor, const PooledMap& map, Positions positions) {
  const std::string reduce = map.is_averaged ? "ReduceMean" : "ReduceMax";
  // Reductions take their axes as an input from opset 18.
  const bool takes_axes = editor.opset() >= 18;
  std::string x = map.name;
  for (const int64_t axis : {2, 3}) {
    std::vector<std::string> inputs = {editor.add("Gather", {x, positions(axis)}, {attribute("axis", axis)})};
    std::vector<onnx::AttributeProto> attributes = {attribute("keepdims", int64_t{0})};
    if (takes_axes) inputs.push_back(editor.list({axis + 1}));
    if (!takes_axes) attributes.push_back(attribute("axes", Shape{axis + 1}));
    if (axis == 3) return editor.become(reduce, inputs, attributes);
    x = editor.add(reduce, inputs, attributes);
  }
}

}  // namespace

void write_adaptive_pool(Editor& editor, const PooledMap& map, const Dims& output) {
  if (!map.is_averaged) {
    // A bin that is shorter than the longest takes its first pixel again.
    return gather_and_reduce(editor, map, [&](int64_t axis) {
      const auto [start, end] = bin_bounds(editor, map.shape[axis], output[axis], 0);
      const std::string position =
          editor.add("Add", {start, editor.ramp(ceil_div(map.shape[axis], output[axis]) + 1, 1, 2)});
      return editor.add("Where", {editor.add("Less", {position, end}), position, start});
    });
  }
  // A product with a matrix of weights on either side.
  const auto weights = [&](int64_t axis) {
    const auto [start, end] = bin_bounds(editor, map.shape[axis], output[axis], axis == 2 ? 0 : 1);
    const std::string pixel = editor.ramp(map.shape[axis], axis == 2 ? 1 : 0, 2);
    const std::string inside =
        editor.add("And", {editor.add("Not", {editor.add("Less", {pixel, start})}), editor.add("Less", {pixel, end})});
    return editor.add("Div", {editor.cast(inside, map.dtype), editor.cast(editor.add("Sub", {end, start}), map.dtype)});
  };
  editor.become("MatMul", {weights(2), editor.add("MatMul", {map.name, weights(3)})});
}

Dims strided_pool_shape(Dims input, const Dims& windows) {
  for (const int side : {0, 1}) {
    const Expr padded = input[side + 2] + windows[side + 4] + windows[side + 6];
    input[side + 2] = floor_div(padded - windows[side], max(windows[side + 2], 1)) + 1;
  }
  return input;
}

void write_strided_pool(Editor& editor, const PooledMap& map, const Dims& windows) {
  const Dims output = strided_pool_shape(map.shape, windows);
  PooledMap padded = map;
  if (const Dims pads = {0, 0, windows[4], windows[5], 0, 0, windows[6], windows[7]}; pads != Dims(8)) {
    editor.need_opset(11);
    const double fill = map.is_averaged ? 0 : -std::numeric_limits<double>::infinity();
    padded.name = editor.add("Pad", {map.name, editor.list(pads), editor.real(fill, map.dtype)});
  }
  gather_and_reduce(editor, padded, [&](int64_t axis) {
    const std::string start = editor.add("Mul", {editor.ramp(output[axis], 0, 2), editor.scalar(windows[axis])});
    return editor.add("Add", {start, editor.ramp(windows[axis - 2], 1, 2)});
  });
}

}  // namespace anysize::unfreezer
