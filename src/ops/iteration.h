// What Loop and Scan share: a body that hands states on from each step to the next, and emits values to be stacked.
#pragma once

#include <span>

#include "ops/subgraphs.h"

namespace anysize {

/// Where the states lie among a body's inputs and outputs.
struct States {
  int64_t count = 0;
  int64_t first_input = 0;
  int64_t first_output = 0;
};

/// What holds of a body's inputs and outputs at every step.
struct SettledBody {
  std::vector<Fact> inputs;
  std::vector<Fact> outputs;
};

/// Analyses subgraph 0 again and again, freeing each length of a state that a step may change, until none does.
SettledBody settle_body(Inference& node, const Graph& body, std::vector<Fact> inputs, States states,
                        std::optional<Expr> guard);

/// A tensor with the shape of `item` and a new axis of `count` at `axis`, which may count from the end.
Tensor stack_for(const Tensor& item, int64_t count, int64_t axis);

/// The memory that keeping an item takes, which for a small one is mostly bookkeeping.
inline int64_t footprint(const Tensor& item) { return static_cast<int64_t>(item.bytes()) + 128; }

/// Joins what the steps emitted along a new axis. Throws an Error if their shapes differ.
Tensor stack(std::span<const Tensor> items, int64_t axis);

/// Stand-ins for the outputs of a body that has not run, with their types and, as far as the inputs tell, shapes.
std::vector<Tensor> outputs_without_running(const Graph& body, std::span<const Tensor> inputs);

}  // namespace anysize
