// Files that are declared dynamic and take many sizes, yet hold a constant from the one size that they were traced at.
#pragma once

#include "shape/working_sizes.h"
#include "unfreeze/subject.h"

namespace anysize::unfreezer {

struct TracedSize {
  enum class Clue {
    /// A target that is constant but for a leading -1, so that a larger picture silently becomes a larger batch.
    reshape,
    /// A scale such as 1.923077, which is one length over another.
    scale,
    /// An output that is declared with the input's sides, but has constant ones.
    output,
  };
  Clue clue;
  /// The node that shows it; none for an output.
  const Node* node = nullptr;
  Shape symbols;
};

std::optional<TracedSize> find_traced_size(const Graph& graph, const Analysis& analysis, const SizePool& pool,
                                           const WorkingSizes& sizes);

/// A rule that some size breaks in a small batch and meets in a larger one; or null. Pictures are then dealt into
/// groups whose count was that of the trace, as the windows of a stored attention mask are.
const Rule* rule_that_ties_batch_to_sides(const WorkingSizes& sizes, const SizePool& pool);

/// Whether a person would write this scale: 2, 0.75, 1/3.
bool is_round_scale(double scale);

bool depends_on_side(Expr length, const SizePool& pool);

}  // namespace anysize::unfreezer
