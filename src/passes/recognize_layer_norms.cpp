// d = x - mean(x);  y = d / sqrt(mean(d^2) + epsilon), with both means over the last axis.
#include "base/convert.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace anysize {
namespace {

/// The value that `mean` is the mean of, along its last axis.
ValueId averaged_by(const Rewriter& graph, ValueId mean) {
  const Node* node = graph.producer(mean);
  const auto* reduce = node != nullptr ? op_as<Reduce>(*node) : nullptr;
  if (reduce == nullptr || reduce->kind != Reduce::Kind::mean || !reduce->keepdims) return absent;
  const std::vector<int64_t> last_axis = {graph.fact(mean).rank() - 1};
  return reduce->axes(graph.module().analysis.operands(*node)) == last_axis ? node->inputs[0] : absent;
}

bool is_square_of(const Rewriter& graph, ValueId square, ValueId x) {
  if (const Node* power = graph.producer(square, Function::pow)) {
    return power->inputs[0] == x && graph.scalar(power->inputs[1]) == 2.0F;
  }
  const Node* product = graph.producer(square, Function::multiply);
  return product != nullptr && product->inputs == std::vector{x, x};
}

std::optional<Node> recognize(Rewriter& graph, const Node& node) {
  if (function_of(node) != Function::divide) return std::nullopt;
  const Node* centred = graph.producer(node.inputs[0], Function::subtract);
  const Node* root = graph.producer(node.inputs[1], Function::sqrt);
  const Node* sum = root != nullptr ? graph.producer(root->inputs[0], Function::add) : nullptr;
  if (centred == nullptr || sum == nullptr || sum->inputs.size() != 2) return std::nullopt;

  const ValueId x = centred->inputs[0];
  const auto epsilon = graph.scalar(sum->inputs[1]);
  if (!epsilon || averaged_by(graph, centred->inputs[1]) != x) return std::nullopt;
  if (!is_square_of(graph, averaged_by(graph, sum->inputs[0]), node.inputs[0])) return std::nullopt;
  if (graph.fact(x).shape != graph.fact(node.outputs[0]).shape) return std::nullopt;

  auto op = std::make_shared<LayerNormalization>();
  op->epsilon = *epsilon;
  Node norm = node;
  norm.type = "LayerNormalization";
  norm.op = std::move(op);
  norm.inputs = {x, graph.add_constant(node.name + "/one", make_tensor<float>(DType::float32, {}, {1}))};
  return norm;
}

}  // namespace

void recognize_layer_norms(Module& module) { Rewriter::apply(module, recognize); }

}  // namespace anysize
