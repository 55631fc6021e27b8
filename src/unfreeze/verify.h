// Running a repaired model: against each export at its size, and then at sizes that no export has.
#pragma once

#include "unfreeze/settlement.h"

namespace anysize::unfreezer {

struct Verification {
  /// What was run, a line each.
  std::vector<std::string> checks;
  /// For each side that does not take every length from some length up: "H: multiples of 32".
  std::vector<std::string> limits;
  /// Set where the repair is right for one picture, but mixes those of a batch.
  std::string batch_fault;
  Settlement settlement;
};

/// Throws a ModelError if the repair differs from an export, or works at no other size.
Verification verify_repair(const Walk& walk, const Graph& repaired);

}  // namespace anysize::unfreezer
