#include "lower/recipes/resize.h"

#include <array>

#include "lower/recipes/recipes.h"

namespace anysize {
namespace {

/// Whether the result is bound for the caller, in planes, with nothing but elementwise work on the way.
bool leaves_the_model(ValueId value, const Lowering& lowering) {
  while (!lowering.uses().is_output(value)) {
    const int reader = lowering.uses().sole_consumer(value);
    if (reader < 0) return false;
    const Node& node = lowering.module().graph.nodes[reader];
    const auto* op = op_as<Elementwise>(node);
    if (op == nullptr || !is_unary(op->function)) return false;
    value = node.outputs[0];
  }
  return true;
}

}  // namespace

AxisSampling PictureResize::sampling(const Launch& launch, int64_t which) const {
  const auto in_node_order = [&](std::span<const int64_t> nchw) {
    return height_axis == 2 ? std::array{nchw[0], nchw[1], nchw[2], nchw[3]}
                            : std::array{nchw[0], nchw[2], nchw[3], nchw[1]};
  };
  return op.sampling(height_axis + which, in_node_order(launch.inputs[0].shape), in_node_order(launch.outputs[0].shape),
                     elements_of<float>(launch.inputs[1]), elements_of<int64_t>(launch.inputs[2]));
}

bool lower_resize(const Node& node, Lowering& lowering, const Primitives& primitives) {
  const auto* op = op_as<Resize>(node);
  if (op == nullptr) return false;
  const Operands operands = lowering.module().analysis.operands(node);
  if (!op->resizes_picture(operands)) return false;
  const bool is_nchw = op->keeps_axis(operands, 1);
  if (operands.has_input(Resize::scales_input) && operands.dtype(Resize::scales_input) != DType::float32) return false;

  // From the node's axes to N, C, H, W; and the orders of planes and of pixels, in the node's axes.
  const Order to_nchw = is_nchw ? Order{0, 1, 2, 3} : Order{0, 3, 1, 2};
  const Order& planes = to_nchw;
  const Order pixels = is_nchw ? channels_last(4) : row_major(4);
  const View given = lowering.view(node.inputs[0]);
  const int64_t channels = lowering.typical(given.shape[to_nchw[1]]);
  const bool is_planar_already = given.is_contiguous_along(planes.back()) && !given.is_contiguous_along(pixels.back());
  const bool planar =
      channels == 1 || (is_planar_already && channels < 8) || (is_nchw && leaves_the_model(node.outputs[0], lowering));

  const Order& order = planar ? planes : pixels;
  Step step{primitives.resize({*op, to_nchw[2], planar}),
            {lowering.contiguous(node.inputs[0], order).permuted(to_nchw)}};
  for (const int64_t input : {Resize::scales_input, Resize::sizes_input}) {
    step.inputs.push_back(node.input(input) == absent ? View() : lowering.on_host(node.inputs[input]));
  }
  step.outputs = {lowering.allocate(node.outputs[0], order).permuted(to_nchw)};
  lowering.emit(std::move(step));
  return true;
}

}  // namespace anysize
