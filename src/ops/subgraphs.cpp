#include "ops/subgraphs.h"

#include <algorithm>

#include "base/fail.h"

namespace anysize {

int64_t own_input_count(int64_t input_count, const Graph& subgraph) {
  ensure(input_count >= subgraph.captured, "a node lacks the inputs that its subgraph captures");
  return input_count - subgraph.captured;
}

std::vector<Fact> with_captured(std::vector<Fact> own, const Operands& inputs, const Graph& subgraph) {
  for (int64_t i = own_input_count(inputs.input_count(), subgraph); i < inputs.input_count(); ++i) {
    own.push_back(inputs.input(i));
  }
  return own;
}

std::vector<Fact> output_facts(const Graph& graph, const Analysis& analysis) {
  std::vector<Fact> facts;
  facts.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) facts.push_back(analysis.facts[output]);
  return facts;
}

void expect_outputs(const Inference& node, const Graph& subgraph, int64_t extra) {
  if (ssize(subgraph.outputs) >= node.output_count() + extra) return;
  fail("its subgraph has {} outputs; it must have {}", subgraph.outputs.size(), node.output_count() + extra);
}

Dims outer_shape(Inference& node, Dims shape) {
  for (Expr& length : shape) {
    if (!node.is_outer(length)) length = node.unknown_length();
  }
  return shape;
}

std::optional<std::vector<Scalar>> outer_scalars(const Inference& node, const Fact& fact) {
  const auto is_outer = [&node](const Scalar& element) {
    return std::visit([&node](const auto& formula) { return node.is_outer(Expr::of(formula.node())); }, element);
  };
  auto scalars = fact.scalars();
  return scalars && std::all_of(scalars->begin(), scalars->end(), is_outer) ? scalars : std::nullopt;
}

}  // namespace anysize
