#include <algorithm>

#include "ops/conv.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace anysize {
namespace {

/// `window` with the zeros that `pad` adds as padding of its own, if they are fixed amounts on the spatial axes.
std::optional<Window> widened(Window window, const Node& pad, const Rewriter& graph) {
  const auto* op = op_as<Pad>(pad);
  if (op == nullptr || op->mode != Pad::Mode::constant || window.ceil_mode) return std::nullopt;
  if (window.auto_pad != AutoPad::none || (pad.input(2) != absent && graph.scalar(pad.input(2)) != 0.0F))
    return std::nullopt;
  const auto axes = Pad::axes(graph.module().analysis.operands(pad));
  if (!axes) return std::nullopt;

  const int64_t spatial_rank = ssize(*axes) - 2;
  window.pads.resize(2 * spatial_rank);
  for (int64_t axis = 0; axis < ssize(*axes); ++axis) {
    const auto before = (*axes)[axis].before.constant();
    const auto after = (*axes)[axis].after.constant();
    if (!before || !after || *before < 0 || *after < 0 || (axis < 2 && (*before > 0 || *after > 0)))
      return std::nullopt;
    if (axis < 2) continue;
    window.pads[axis - 2] = checked_add(window.pads[axis - 2], *before);
    window.pads[spatial_rank + axis - 2] = checked_add(window.pads[spatial_rank + axis - 2], *after);
  }
  return window;
}

template <class Windowed>
std::optional<Node> absorb_pad(const Rewriter& graph, const Node& node, Windowed op) {
  const Node* pad = graph.producer(node.inputs[0]);
  const auto window = pad != nullptr ? widened(op.window, *pad, graph) : std::nullopt;
  if (!window) return std::nullopt;
  op.window = *window;
  Node fused = node;
  fused.op = std::make_shared<Windowed>(std::move(op));
  fused.inputs[0] = pad->inputs[0];
  fused.absorbed.push_back(pad->type);
  return fused;
}

}  // namespace

void fuse_pads(Module& module) {
  Rewriter::apply(module, [](Rewriter& graph, const Node& node) -> std::optional<Node> {
    if (const auto* conv = op_as<Conv>(node)) return absorb_pad(graph, node, *conv);
    const auto* pool = op_as<Pool>(node);
    if (pool == nullptr || pool->kind != PoolKind::average) return std::nullopt;
    // The zeros count in the average, so any pads of the pool's own must count too.
    const Shape& pads = pool->window.pads;
    if (!pool->count_include_pad && std::any_of(pads.begin(), pads.end(), [](int64_t pad) { return pad != 0; }))
      return std::nullopt;
    Pool counting = *pool;
    counting.count_include_pad = true;
    return absorb_pad(graph, node, counting);
  });
}

}  // namespace anysize
