// Constants of a dynamic file that look frozen by their form alone, whatever size it was traced at.
#pragma once

#include <string>
#include <vector>

#include "graph/analysis.h"

namespace anysize::unfreezer {

struct Suspect {
  const Node* node = nullptr;
  /// "divides a sum over H*W elements by the constant 4096"
  std::string form;
};

std::vector<Suspect> find_suspects(const Graph& graph, const Analysis& analysis, const SizePool& pool);

}  // namespace anysize::unfreezer
