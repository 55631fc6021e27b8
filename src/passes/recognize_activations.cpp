// Exporters spell an activation as x times a gate of x, with the constants in any order:
// x * clip(x + 3, 0, 6) / 6, or 0.5 * x * (1 + erf(x / sqrt(2))). So a product is first taken apart into its factors.
#include <cmath>
#include <numbers>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace anysize {
namespace {

/// Allows for a constant that was written to seven digits.
bool is_about(double value, double exact) { return std::abs(value - exact) <= 1e-6 * std::abs(exact); }

struct Product {
  double coefficient = 1;
  std::vector<ValueId> factors;
};

class Matcher {
 public:
  explicit Matcher(const Rewriter& graph) : graph_(graph) {}

  std::optional<std::pair<Elementwise, ValueId>> match(const Node& node) const {
    Product product;
    if (!expand(node, product, 0)) return std::nullopt;
    const std::vector<ValueId>& factors = product.factors;
    if (factors.size() == 1 && is_about(product.coefficient, 1.0 / 6)) {
      if (const ValueId x = shifted_relu6_of(factors[0]); x != absent) {
        return std::pair(Elementwise(Function::hard_sigmoid, 1.0F / 6, 0.5F), x);
      }
    }
    for (std::size_t i = 0; factors.size() == 2 && i < 2; ++i) {
      if (const auto op = match_gate(factors[i], factors[1 - i], product.coefficient))
        return std::pair(*op, factors[i]);
    }
    return std::nullopt;
  }

 private:
  /// Multiplies `product` by the result of `node`, if that is a product itself.
  bool expand(const Node& node, Product& product, int depth) const {
    if (function_of(node) == Function::divide) {
      const auto divisor = graph_.scalar(node.inputs[1]);
      if (!divisor) return false;
      product.coefficient /= *divisor;
      add_factor(node.inputs[0], product, depth);
      return true;
    }
    if (function_of(node) != Function::multiply) return false;
    for (const ValueId input : node.inputs) add_factor(input, product, depth);
    return true;
  }

  void add_factor(ValueId value, Product& product, int depth) const {
    const Node* producer = graph_.private_producer(value);
    if (const auto number = graph_.scalar(value)) {
      product.coefficient *= *number;
    } else if (producer == nullptr || depth > 2 || !expand(*producer, product, depth + 1)) {
      product.factors.push_back(value);
    }
  }

  /// The `a` for which `value` is a * x.
  std::optional<double> multiple_of(ValueId value, ValueId x) const {
    if (value == x) return 1;
    Product product;
    add_factor(value, product, 0);
    return product.factors == std::vector{x} ? std::optional(product.coefficient) : std::nullopt;
  }

  /// The `x` for which `value` is x + number.
  ValueId without_addend(ValueId value, float number) const {
    const Node* sum = graph_.producer(value, Function::add);
    if (sum == nullptr || sum->inputs.size() != 2) return absent;
    if (graph_.scalar(sum->inputs[1]) == number) return sum->inputs[0];
    return graph_.scalar(sum->inputs[0]) == number ? sum->inputs[1] : absent;
  }

  ValueId argument_of(ValueId value, Function function) const {
    const Node* node = graph_.producer(value, function);
    return node != nullptr ? node->inputs[0] : absent;
  }

  /// The `x` for which `value` is clip(x + 3, 0, 6).
  ValueId shifted_relu6_of(ValueId value) const {
    const Node* clip = graph_.producer(value, Function::clip);
    const bool is_relu6 =
        clip != nullptr && graph_.scalar(clip->input(1)) == 0.0F && graph_.scalar(clip->input(2)) == 6.0F;
    return is_relu6 ? without_addend(clip->inputs[0], 3) : absent;
  }

  /// The activation that is `coefficient * x * gate`.
  std::optional<Elementwise> match_gate(ValueId x, ValueId gate, double coefficient) const {
    if (is_about(coefficient, 1.0 / 6) && shifted_relu6_of(gate) == x) return Elementwise(Function::hard_swish);
    if (is_about(coefficient, 0.5)) {
      const auto factor = multiple_of(argument_of(without_addend(gate, 1), Function::erf), x);
      if (factor && is_about(*factor, 1 / std::numbers::sqrt2)) return Elementwise(Function::gelu);
    }
    if (coefficient != 1) return std::nullopt;
    if (argument_of(gate, Function::hard_sigmoid) == x) {
      const auto* op = op_as<Elementwise>(*graph_.producer(gate));
      if (is_about(op->alpha, 1.0 / 6) && op->beta == 0.5F) return Elementwise(Function::hard_swish);
    }
    if (const auto factor = multiple_of(argument_of(gate, Function::sigmoid), x)) {
      return Elementwise(Function::swish, static_cast<float>(*factor));
    }
    if (argument_of(argument_of(gate, Function::tanh), Function::softplus) == x) return Elementwise(Function::mish);
    return std::nullopt;
  }

  const Rewriter& graph_;
};

std::string type_of(Function function) {
  switch (function) {
    case Function::hard_sigmoid: return "HardSigmoid";
    case Function::hard_swish: return "HardSwish";
    case Function::gelu: return "Gelu";
    case Function::mish: return "Mish";
    default: return "Swish";
  }
}

}  // namespace

void recognize_activations(Module& module) {
  Rewriter::apply(module, [](Rewriter& graph, const Node& node) -> std::optional<Node> {
    const auto found = Matcher(graph).match(node);
    if (!found) return std::nullopt;
    const auto& [op, x] = *found;
    // A constant with many axes of length 1 would have raised the rank.
    if (graph.fact(x).dtype != DType::float32 || graph.fact(x).shape != graph.fact(node.outputs[0]).shape)
      return std::nullopt;
    Node activation = node;
    activation.type = type_of(op.function);
    activation.op = std::make_shared<Elementwise>(op);
    activation.inputs = {x};
    return activation;
  });
}

}  // namespace anysize
