// Decides which nodes anysize takes. A claim cannot be taken back, so each group is compiled before it is claimed.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph.h"
#include "partition.h"
#include "subgraph.h"

namespace anysize::provider {

struct Claims {
  std::map<Group, std::shared_ptr<Subgraph>> subgraphs;
  /// By node: why it is declined. Empty for the others.
  std::vector<std::string> reasons;
};

Claims claim_nodes(const Graph& graph, const Options& options);

/// A line for each reason, with its first node. Empty if nothing is declined.
std::string describe_declined(const Graph& graph, const Claims& claims);

}  // namespace anysize::provider
