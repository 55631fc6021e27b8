// Attention's projections of one input become one GEMM, which prepares that input once. Other linear layers that share
// an input stay apart, since their results would all have to be kept until the last was read.
#include <algorithm>

#include "base/indexing.h"
#include "ops/fused_attention.h"
#include "ops/matmul.h"
#include "ops/slice.h"
#include "passes/moves.h"
#include "passes/passes.h"

namespace anysize {
namespace {

/// Of the queries, the keys or the values.
struct Projection {
  std::size_t operand;
  Moves moves;
  const Node* node;
  Tensor weights;
  Tensor bias;

  int64_t columns() const { return weights.shape()[1]; }
};

std::optional<Projection> projection_of(Rewriter& graph, const Node& attention, std::size_t operand) {
  const Moves moves(graph, attention.inputs[operand]);
  const Node* node = graph.private_producer(moves.source());
  const auto* op = node != nullptr ? op_as<MatMul>(*node) : nullptr;
  if (op == nullptr || !op->activation.is_identity() || node->input(MatMul::residual_input) != absent)
    return std::nullopt;
  const Tensor weights = graph.module().constant(node->inputs[1]);
  const Tensor bias = graph.module().constant(node->input(MatMul::bias_input));
  if (!weights || weights.dtype() != DType::float32 || weights.shape().size() != 2 || weights.size() == 0 ||
      (!bias && node->input(MatMul::bias_input) != absent))
    return std::nullopt;
  return Projection{operand, moves, node, weights, bias};
}

ValueId add_joint_layer(Rewriter& graph, const std::vector<Projection>& parts) {
  int64_t columns = 0;
  for (const Projection& part : parts) columns += part.columns();
  Tensor weights(DType::float32, {parts[0].weights.shape()[0], columns});
  Tensor bias(DType::float32, {columns});
  Node joint = *parts[0].node;
  int64_t first = 0;
  for (const Projection& part : parts) {
    copy_box(part.weights.shape(), sizeof(float), part.weights.data(), Shape{part.columns(), 1},
             weights.values<float>().data() + first, Shape{columns, 1});
    if (part.bias) std::ranges::copy(part.bias.values<float>(), bias.values<float>().begin() + first);
    if (first > 0) joint = merged(joint, *part.node, joint.op);
    first += part.columns();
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
    const std::vector inputs = {joint, list(first), list(first + part.columns()), list(-1)};
    const ValueId piece =
        graph.add_node(origin, "Slice", std::make_shared<Slice>(), inputs, graph.fact(origin.outputs[0]).shape);
    result.inputs[part.operand] = part.moves.redo(piece);
    first += part.columns();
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
