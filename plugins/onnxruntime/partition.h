// Cuts a graph into the fewest groups that can each run as one node, around the nodes that anysize declines.
#pragma once

#include <algorithm>
#include <vector>

#include "graph.h"

namespace anysize::provider {

/// Places in `Graph::nodes`, ascending.
using Group = std::vector<std::size_t>;

inline bool is_computed_in(const Group& group, const Value& value) {
  return value.producer && std::ranges::binary_search(group, *value.producer);
}

/// No path leaves a group and comes back to it. A node in none is declined, or serves only nodes that are.
std::vector<Group> partition(const Graph& graph, const std::vector<bool>& is_declined);

}  // namespace anysize::provider
