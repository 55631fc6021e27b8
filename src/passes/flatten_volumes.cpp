// Windows over three axes become windows over two, so that volumes and videos run on the kernels for pictures.
// A volume is a batch of slices. A convolution is a sum of one for each tap along the depth, and a pool is separable.
#include <utility>

#include "base/convert.h"
#include "ops/conv.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/slice.h"
#include "passes/node_writer.h"
#include "passes/passes.h"

namespace anysize {
namespace {

/// Each tap is a node.
constexpr int64_t deepest_kernel = 32;

/// The window along two of its three axes. An axis of -1 is a new one, with a single tap.
Window along(Window window, int64_t first, int64_t second) {
  const auto pick = [&](const Shape& list, int64_t start, int64_t neutral) {
    const auto at = [&](int64_t axis) { return axis < 0 ? neutral : list[start + axis]; };
    return list.empty() ? list : Shape{at(first), at(second)};
  };
  for (Shape* list : {&window.kernel, &window.strides, &window.dilations}) *list = pick(*list, 0, 1);
  const Shape after = pick(window.pads, 3, 0);
  window.pads = pick(window.pads, 0, 0);
  window.pads.insert(window.pads.end(), after.begin(), after.end());
  if (!window.pieces.empty()) window.pieces = {window.pieces[first], second < 0 ? std::nullopt : window.pieces[second]};
  return window;
}

class Flattener : NodeWriter {
 public:
  Flattener(Module& module, const Node& node) : NodeWriter(module, node), module_(module), node_(node) {}

  /// Returns false, with nothing written, for any other node.
  bool flatten() {
    if (node_.outputs[0] == absent || is_known(node_, module_)) return false;
    const Fact& result = module_.fact(node_.outputs[0]);
    if (result.dtype != DType::float32 || result.rank() != 5) return false;
    if (const auto* conv = op_as<Conv>(node_)) return flatten(*conv);
    const auto* pool = op_as<Pool>(node_);
    return pool != nullptr && flatten(*pool);
  }

 private:
  ValueId sizes(const Dims& lengths) { return module_.add_sizes("sizes", lengths); }

  ValueId slice_depth(ValueId volume, int64_t first, Expr count, int64_t step) {
    Dims result = shape(volume);
    result[2] = count;
    return add("Slice", std::make_shared<Slice>(),
               {volume, sizes({first}), sizes({(count - 1) * step + (first + 1)}), sizes({2}), sizes({step})},
               {DType::float32, result});
  }

  ValueId pad_depth(ValueId volume, Expr before, Expr after) {
    if (before == 0 && after == 0) return volume;
    Dims result = shape(volume);
    result[2] += before + after;
    return add("Pad", std::make_shared<Pad>(), {volume, sizes({0, 0, before, 0, 0, 0, 0, after, 0, 0})},
               {DType::float32, result});
  }

  ValueId to_slices(ValueId volume) {
    const Dims given = shape(volume);
    return reshape(transpose(volume, {0, 2, 1, 3, 4}), {given[0] * given[2], given[1], given[3], given[4]});
  }

  ValueId to_volume(ValueId slices, const Dims& result) {
    return transpose(reshape(slices, {result[0], result[2], result[1], result[3], result[4]}), {0, 2, 1, 3, 4});
  }

  bool flatten(const Conv& op) {
    const Dims output = shape(node_.outputs[0]);
    const Dims filter = shape(node_.inputs[1]);
    if (!module_.constant(node_.inputs[1]) || !always(less_equal(filter[2], deepest_kernel))) return false;
    const WindowAxis depth = op.axes(module_.analysis.operands(node_))[0];
    const ValueId padded = pad_depth(node_.inputs[0], depth.pad_before, depth.pad_after);
    const ValueId residual = node_.input(Convolution::residual_input);
    const bool adds_last = residual != absent && op.residual_after_activation;

    // Each tap takes the sum so far as its residual.
    ValueId sum = residual == absent || adds_last ? absent : to_slices(residual);
    for (int64_t tap = 0; tap < depth.kernel; ++tap) {
      auto flat = std::make_shared<Conv>();
      flat->window = along(op.window, 1, 2);
      flat->group = op.group;
      if (tap + 1 == depth.kernel) flat->activation = op.activation;
      const ValueId slices = to_slices(slice_depth(padded, tap * depth.dilation, output[2], depth.stride));
      const ValueId weights =
          reshape(slice_depth(node_.inputs[1], tap, 1, 1), {filter[0], filter[1], filter[3], filter[4]});
      sum = add("Conv", flat, {slices, weights, tap == 0 ? node_.input(Convolution::bias_input) : absent, sum},
                {DType::float32, {output[0] * output[2], output[1], output[3], output[4]}});
    }
    const ValueId volume = to_volume(sum, output);
    if (adds_last)
      add("Add", std::make_shared<Elementwise>(Function::add), {volume, residual}, {DType::float32, output});
    finish();
    return true;
  }

  bool flatten(const Pool& op) {
    if (op.kind == PoolKind::lp || (node_.outputs.size() > 1 && node_.outputs[1] != absent)) return false;
    const auto pool = [&](ValueId input, int64_t first, int64_t second, Dims result) {
      auto flat = std::make_shared<Pool>(op);
      flat->window = along(op.window, first, second);
      return add(node_.type, flat, {input}, {DType::float32, std::move(result)});
    };
    const Dims output = shape(node_.outputs[0]);
    const Expr depth = shape(node_.inputs[0])[2];
    const Expr area = output[3] * output[4];
    const ValueId slices = pool(to_slices(node_.inputs[0]), 1, 2, {output[0] * depth, output[1], output[3], output[4]});
    const ValueId columns = reshape(to_volume(slices, {output[0], output[1], depth, output[3], output[4]}),
                                    {output[0], output[1], depth, area});
    reshape(pool(columns, 0, -1, {output[0], output[1], output[2], area}), output);
    finish();
    return true;
  }

  Module& module_;
  const Node& node_;
};

}  // namespace

void flatten_volumes(Module& module) {
  for (const Node& node : std::exchange(module.graph.nodes, {})) {
    if (!Flattener(module, node).flatten()) module.graph.nodes.push_back(node);
  }
}

}  // namespace anysize
