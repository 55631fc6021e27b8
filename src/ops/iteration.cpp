#include "ops/iteration.h"

#include "base/fail.h"
#include "base/indexing.h"
#include "base/text.h"
#include "ops/elements.h"

namespace anysize {

SettledBody settle_body(Inference& node, const Graph& body, std::vector<Fact> inputs, States states,
                        std::optional<Expr> guard) {
  if (ssize(body.outputs) < states.first_output + states.count) {
    fail("its body has {} outputs, too few for {} states", body.outputs.size(), states.count);
  }
  for (Fact& state : std::span(inputs).subspan(states.first_input, states.count)) state = {state.dtype, state.shape};
  while (true) {
    std::vector<Fact> outputs = output_facts(body, node.analyze_subgraph(0, inputs, guard));
    bool settled = true;
    for (int64_t i = 0; i < states.count; ++i) {
      Fact& before = inputs[states.first_input + i];
      const Fact& after = outputs[states.first_output + i];
      if (before.dtype != after.dtype || before.rank() != after.rank()) {
        fail("a step turns state {} from {} into {}; its type and rank must stay", i, to_string(before),
             to_string(after));
      }
      for (int64_t axis = 0; axis < before.rank(); ++axis) {
        if (before.shape[axis] == after.shape[axis] || !node.is_outer(before.shape[axis])) continue;
        before.shape[axis] = node.subgraph_length();
        settled = false;
      }
    }
    if (settled) return {std::move(inputs), std::move(outputs)};
  }
}

Tensor stack_for(const Tensor& item, int64_t count, int64_t axis) {
  Shape shape = item.shape();
  shape.insert(shape.begin() + normalize_axis(axis, ssize(shape) + 1), count);
  return {item.dtype(), shape};
}

Tensor stack(std::span<const Tensor> items, int64_t axis) {
  Tensor result = stack_for(items.front(), ssize(items), axis);
  const auto [outer, length, inner] = AroundAxis(result.shape(), normalize_axis(axis, ssize(result.shape())));
  for (int64_t i = 0; i < length; ++i) {
    if (items[i].shape() != items[0].shape()) {
      fail<Error>("one step emits {} and another {}; they cannot be stacked", describe_shape(items[0].shape()),
                  describe_shape(items[i].shape()));
    }
    if (result.size() == 0) continue;
    copy_box(Shape{outer, inner}, size_of(result.dtype()), items[i].data(), Shape{inner, 1},
             element_at(result, i * inner), Shape{length * inner, 1});
  }
  return result;
}

std::vector<Tensor> outputs_without_running(const Graph& body, std::span<const Tensor> inputs) {
  std::vector<Fact> facts;
  for (const Tensor& input : inputs) {
    // Only what is captured has a value yet, and only a small one can decide a shape.
    const bool known = ssize(facts) >= ssize(inputs) - body.captured && input.size() <= most_symbolic_elements;
    facts.push_back(known ? Fact::of(input) : Fact{input.dtype(), to_dims(input.shape())});
  }
  SizePool pool;
  std::vector<Tensor> outputs;
  for (const Fact& fact : output_facts(body, analyze(body, std::move(facts), pool))) {
    Shape shape;
    for (const Expr length : fact.shape) shape.push_back(length.constant().value_or(0));
    outputs.emplace_back(fact.dtype, shape);
  }
  return outputs;
}

}  // namespace anysize
