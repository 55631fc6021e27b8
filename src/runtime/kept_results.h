// What depends on the size alone, such as a mask or a grid of anchors, is kept for the next run of that size.
#pragma once

#include <span>
#include <vector>

#include "lower/lowered_graph.h"

namespace anysize {

/// Both are empty if nothing is kept.
struct KeptResults {
  /// By step of the first stage: whether it reads nothing but constants, sizes, and what such steps made.
  std::vector<bool> steps;
  /// The buffers in the arena that those steps make for the others.
  std::vector<BufferId> buffers;
};

/// They stay in the arena throughout a run, so none are kept if at `typical` sizes they outweigh its largest tensor.
KeptResults find_kept_results(const LoweredGraph& graph, std::span<const int64_t> typical);

}  // namespace anysize
