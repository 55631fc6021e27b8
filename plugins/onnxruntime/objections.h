// Why a node is better left to ONNX Runtime, as far as that shows without compiling it.
#pragma once

#include <string>

#include "graph.h"
#include "partition.h"

namespace anysize::provider {

/// Empty if there is none.
std::string objection_to(const Node& node);

/// The same, to a node that is to run in this group.
std::string objection_to(const Node& node, const Graph& graph, const Group& group);

}  // namespace anysize::provider
