// What analysing one model may cost. It grows with the model, so that compile time and memory do so linearly.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/allowance.h"
#include "graph/fact.h"
#include "graph/graph.h"
#include "shape/effort.h"

namespace anysize {

/// Shared by the analyses of a graph and of all its subgraphs.
class Budget {
 public:
  explicit Budget(const Graph& graph);

  /// Whether a node whose inputs are all constant is worth computing now; if so, it is paid for. One that is not gets
  /// computed in each run, where the caller's limits hold.
  bool pay_for_folding(const Node& node, const std::vector<const Fact*>& inputs,
                       std::span<const std::optional<Fact>> results);

  /// For the kernel of that node. It is stopped, with an OverAllowance, if it needs far more than its sizes suggest.
  Allowance folding_allowance();

 private:
  struct Census;
  explicit Budget(const Census& census);

  EffortLimit effort_;
  int64_t folding_left_;
};

}  // namespace anysize
