// What If, Loop and Scan share: carrying facts into a subgraph and back out of it.
#pragma once

#include <memory>
#include <vector>

#include "graph/analysis.h"
#include "graph/attributes.h"

namespace anysize {

using GraphPointer = std::shared_ptr<const Graph>;

/// How many of the node's inputs are its own, and not captured by `subgraph`.
int64_t own_input_count(int64_t input_count, const Graph& subgraph);

/// `own`, and after it the facts of what `subgraph` captures.
std::vector<Fact> with_captured(std::vector<Fact> own, const Operands& inputs, const Graph& subgraph);

std::vector<Fact> output_facts(const Graph& graph, const Analysis& analysis);

/// Throws unless the subgraph has an output for each of the node's, besides `extra` more.
void expect_outputs(const Inference& node, const Graph& subgraph, int64_t extra = 0);

/// A shape from inside a subgraph, with an `unknown_length()` wherever it cannot be evaluated outside.
Dims outer_shape(Inference& node, Dims shape);

/// The elements of a fact from inside a subgraph, if they are few and can be evaluated outside.
std::optional<std::vector<Scalar>> outer_scalars(const Inference& node, const Fact& fact);

}  // namespace anysize
