// Attention's projections of one input become one GEMM, which prepares that input once. Other linear layers that share
// an input stay apart, since their results would all have to be kept until the last was read.
#include <algorithm>

#include "base/indexing.h"
#include "ops/fused_attention.h"
#include "ops/slice.h"
#include "passes/linear_layer.h"
#include "passes/moves.h"
#include "passes/passes.h"

namespace anysize {
namespace {

/// Of the queries, the keys or the values.
struct Projection : LinearLayer {
  std::size_t operand;
  Moves moves;
};

std::optional<Projection> projection_of(Rewriter& graph, const Node& attention, std::size_t operand) {
  const Moves moves(graph, attention.inputs[operand]);
  const auto layer = LinearLayer::of(graph, graph.private_producer(moves.source()));
  if (!layer || layer->is_convolution || !layer->activation.is_identity() || layer->has_residual()) return std::nullopt;
  return Projection{*layer, operand, moves};
}

ValueId add_joint_layer(Rewriter& graph, const std::vector<Projection>& parts) {
  int64_t columns = 0;
  for (const Projection& part : parts) columns += part.outputs;
  Tensor weights(DType::float32, {parts[0].inputs, columns});
  Tensor bias(DType::float32, {columns});
  Node joint = *parts[0].node;
  int64_t first = 0;
  for (const Projection& part : parts) {
    copy_box(part.weights.shape(), sizeof(float), part.weights.data(), Shape{part.outputs, 1},
             weights.values<float>().data() + first, Shape{columns, 1});
    if (part.bias) std::ranges::copy(part.bias.values<float>(), bias.values<float>().begin() + first);
    if (first > 0) joint = merged(joint, *part.node, joint.op);
    first += part.outputs;
  }
  Dims shape = graph.fact(joint.outputs[0]).shape;
  shape.back() = columns;
  joint.inputs = {joint.inputs[0], graph.add_constant(joint.name + "/weights", weights),
                  graph.add_constant(joint.name + "/bias", bias)};
  return graph.add_node(std::move(joint), std::move(shape));
}

std::optional<Node> join_projections_of(Rewriter& graph, const Node& attention) {
  // The values have the keys' input more often than the queries do.
  const auto values = projection_of(graph, attention, 2);
  if (!values) return std::nullopt;
  std::vector<Projection> parts;
  for (const std::size_t operand : {0, 1}) {
    const auto part = projection_of(graph, attention, operand);
    if (part && part->node != values->node && part->node->inputs[0] == values->node->inputs[0]) parts.push_back(*part);
  }
  if (parts.empty()) return std::nullopt;
  parts.push_back(*values);

  const ValueId joint = add_joint_layer(graph, parts);
  Node result = attention;
  int64_t first = 0;
  for (const Projection& part : parts) {
    const Node& origin = *part.node;
    const auto list = [&](int64_t number) { return graph.add_sizes(origin, {number}); };
    const std::vector inputs = {joint, list(first), list(first + part.outputs), list(-1)};
    const ValueId piece =
        graph.add_node(origin, "Slice", std::make_shared<Slice>(), inputs, graph.fact(origin.outputs[0]).shape);
    result.inputs[part.operand] = part.moves.redo(piece);
    first += part.outputs;
  }
  return result;
}

}  // namespace

void join_projections(Module& module) {
  Rewriter::apply(module, [](Rewriter& graph, const Node& node) {
    return op_as<FusedAttention>(node) != nullptr ? join_projections_of(graph, node) : std::nullopt;
  });
}

}  // namespace anysize
