// How far each operator looks: the one place where tiling knows operators by name.
#pragma once

#include <vector>

#include "passes/module.h"
#include "tiling/access.h"

namespace anysize::tiling {

/// How the results over the pieces of a reduced axis make that over all of it.
struct Combination {
  enum class Kind { sum, mean, max, min, product, norm, log_sum_exp };

  Kind kind = Kind::sum;
  /// Of a norm.
  double p = 2;
};

/// An operator that is not known to be local has no axis that splits, and reads all of every input.
struct Locality {
  /// The lengths of the first output's axes, and then of those that the node reduces.
  Shape space;
  /// By axis of the space: whether the node can work on a range of it.
  std::vector<bool> splits;
  /// The axes of the space, outermost first, with each reduced one where the input has it.
  std::vector<int64_t> nesting;
  /// The axes of the space that run along a picture, whatever the input's do.
  std::vector<int64_t> sides;
  /// By input, and then by its axis.
  std::vector<std::vector<Access>> inputs;
  Combination combination;
};

/// All of the module's lengths are numbers.
Locality locality_of(const Node& node, const Module& module);

}  // namespace anysize::tiling
