// Fewer multiplications in 1x1 convolutions and linear layers, which commute with all that treats every channel alike.
#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/reference_gemm.h"
#include "ops/resize.h"
#include "passes/linear_layer.h"
#include "passes/moves.h"
#include "passes/passes.h"

namespace anysize {
namespace {

/// Whether `value` comes from a Resize that had better follow a convolution to this many channels than precede it.
bool is_worth_passing(const Rewriter& graph, ValueId value, int64_t outputs) {
  const Node* node = graph.private_producer(value);
  const auto* op = node != nullptr ? op_as<Resize>(*node) : nullptr;
  if (op == nullptr || graph.fact(value).rank() != 4 || !graph.fact(value).shape[1].is_constant()) return false;
  const Operands operands = graph.module().analysis.operands(*node);
  if (!op->is_separable() || !op->keeps_axis(operands, 0) || !op->keeps_axis(operands, 1)) return false;
  // The sizes name the channels too, and are written anew.
  if (operands.has_input(Resize::sizes_input) &&
      (!op->axes.empty() || op->aspect != Resize::Aspect::stretch || operands.shape(Resize::sizes_input) != Dims{4}))
    return false;

  const auto pixels = [&](ValueId picture) {
    return static_cast<double>(graph.module().typical(product(std::span(graph.fact(picture).shape).last(2))));
  };
  const auto inputs = static_cast<double>(*graph.fact(value).shape[1].constant());
  // For each pixel and in multiplications. Writing a resized element and reading it again takes as long as this many.
  constexpr double resize_cost = 32;
  const double saved = inputs * static_cast<double>(outputs) * (1 - pixels(node->inputs[0]) / pixels(value));
  return saved > 0 && saved > resize_cost * (static_cast<double>(outputs) - inputs);
}

/// Splits a convolution of a Concat into a sum of convolutions, and moves those of enlarged pictures ahead of the
/// Resize.
class ResizePasser {
 public:
  ResizePasser(Rewriter& graph, const LinearLayer& layer) : graph_(graph), layer_(layer), node_(*layer.node) {}

  std::optional<Node> rewrite() {
    const Node* concat = graph_.private_producer(node_.inputs[0]);
    const auto* joins = concat != nullptr ? op_as<Concat>(*concat) : nullptr;
    const bool joins_channels =
        joins != nullptr && normalize_axis(joins->axis, graph_.fact(node_.inputs[0]).rank()) == 1;
    const std::vector<ValueId> parts = joins_channels ? concat->inputs : std::vector{node_.inputs[0]};
    const auto passes = [&](ValueId part) { return is_worth_passing(graph_, part, layer_.outputs); };
    const auto has_channels = [&](ValueId part) { return graph_.fact(part).shape[1].constant() > 0; };
    if (std::none_of(parts.begin(), parts.end(), passes) || !std::all_of(parts.begin(), parts.end(), has_channels))
      return std::nullopt;
    const bool all_pass = std::all_of(parts.begin(), parts.end(), passes);
    const Activation& activation = layer_.activation;
    // With no convolution left at the full size, the activation needs a node of its own.
    if (all_pass && (activation.scale != 1 || activation.shift != 0 || activation.function == Function::clip))
      return std::nullopt;

    const std::vector<double> matrix = layer_.matrix();
    std::span rows = matrix;
    std::vector<ValueId> kept;
    std::vector<double> kept_rows;
    ValueId sum = node_.input(Convolution::residual_input);
    // Resampling keeps a constant as it is, so the bias may go along.
    ValueId bias = all_pass ? node_.input(Convolution::bias_input) : absent;
    for (const ValueId part : parts) {
      const auto own = rows.first(*graph_.fact(part).shape[1].constant() * layer_.outputs);
      rows = rows.subspan(own.size());
      if (passes(part)) {
        const ValueId term = convolve_and_resize(*graph_.producer(part), own, std::exchange(bias, absent));
        sum = sum == absent ? term : add_elementwise("Add", Elementwise(Function::add), {sum, term});
      } else {
        kept.push_back(part);
        kept_rows.insert(kept_rows.end(), own.begin(), own.end());
      }
    }
    if (!all_pass) return convolve_the_rest(concat, kept, kept_rows, sum);
    if (activation.function)
      sum = add_elementwise("Activation", Elementwise(*activation.function, activation.alpha, activation.beta), {sum});
    return graph_.forwarding(node_, sum);
  }

 private:
  Dims with_channels(ValueId picture, int64_t channels) const {
    Dims shape = graph_.fact(picture).shape;
    shape[1] = channels;
    return shape;
  }

  ValueId add_elementwise(const std::string& type, const Elementwise& op, std::vector<ValueId> inputs) {
    return graph_.add_node(node_, type, std::make_shared<Elementwise>(op), std::move(inputs),
                           graph_.fact(node_.outputs[0]).shape);
  }

  ValueId convolve_and_resize(Node resize, std::span<const double> rows, ValueId bias) {
    const ValueId weights = layer_.add_weights(graph_, rows);
    const ValueId small = resize.inputs[0];
    const Dims shape = with_channels(resize.outputs[0], layer_.outputs);
    resize.inputs[0] = graph_.add_node(node_, node_.type, std::make_shared<Conv>(), {small, weights, bias},
                                       with_channels(small, layer_.outputs));
    if (resize.input(Resize::sizes_input) != absent)
      resize.inputs[Resize::sizes_input] = graph_.add_sizes(resize, shape);
    return graph_.add_node(resize, shape);
  }

  Node convolve_the_rest(const Node* concat, const std::vector<ValueId>& parts, std::span<const double> rows,
                         ValueId sum) {
    Node rest = node_;
    auto op = std::make_shared<Conv>(*op_as<Conv>(node_));
    op->residual_after_activation = false;
    rest.op = op;
    const Dims shape = with_channels(node_.inputs[0], ssize(rows) / layer_.outputs);
    rest.inputs = {parts.size() == 1 ? parts[0] : graph_.add_node(*concat, concat->type, concat->op, parts, shape),
                   layer_.add_weights(graph_, rows), node_.input(2), sum};
    return rest;
  }

  Rewriter& graph_;
  const LinearLayer& layer_;
  const Node& node_;
};

std::optional<Node> absorb_earlier_layer(Rewriter& graph, const LinearLayer& second) {
  const Moves moves(graph, second.node->inputs[0]);
  const auto first = LinearLayer::of(graph, graph.private_producer(moves.source()));
  if (!first || first->has_residual() || !first->activation.is_identity() ||
      moves.source_axis(second.axis) != first->axis)
    return std::nullopt;
  // Multiplying the two matrices must not make loading slow.
  constexpr double most_multiplications = 0x1p28;
  const auto inputs = static_cast<double>(first->inputs);
  const auto middle = static_cast<double>(second.inputs);
  const auto outputs = static_cast<double>(second.outputs);
  if (inputs * outputs > middle * (inputs + outputs) || inputs * middle * outputs > most_multiplications)
    return std::nullopt;

  const std::vector<double> later = second.matrix();
  std::vector<double> weights(first->inputs * second.outputs);
  multiply_add<double>(first->inputs, second.outputs, second.inputs, {first->matrix().data(), second.inputs},
                       later.data(), weights.data());
  std::vector<double> bias = second.bias ? read_as<double>(second.bias) : std::vector<double>(second.outputs);
  if (first->bias)
    multiply_add<double>(1, second.outputs, second.inputs, {read_as<double>(first->bias).data(), 0}, later.data(),
                         bias.data());

  Node fused = *second.node;
  fused.absorbed.push_back(first->node->type);
  fused.absorbed.insert(fused.absorbed.end(), first->node->absorbed.begin(), first->node->absorbed.end());
  fused.inputs.resize(std::max<std::size_t>(fused.inputs.size(), 3));
  fused.inputs[0] = moves.redo(first->node->inputs[0], second.axis);
  fused.inputs[1] = second.add_weights(graph, weights);
  fused.inputs[2] = graph.add_constant(fused.name + "/bias", make_tensor(DType::float32, {second.outputs}, bias));
  return fused;
}

}  // namespace

void convolve_before_enlarging(Module& module) {
  Rewriter::apply(module, [](Rewriter& graph, const Node& node) {
    const auto layer = LinearLayer::of(graph, &node);
    if (!layer || !layer->is_convolution) return std::optional<Node>();
    const bool adds_last = layer->has_residual() && op_as<Conv>(node)->residual_after_activation;
    return adds_last && !layer->activation.is_identity() ? std::nullopt : ResizePasser(graph, *layer).rewrite();
  });
}

void merge_linear_layers(Module& module) {
  Rewriter::apply(module, [](Rewriter& graph, const Node& node) {
    const auto layer = LinearLayer::of(graph, &node);
    return layer ? absorb_earlier_layer(graph, *layer) : std::nullopt;
  });
}

}  // namespace anysize
