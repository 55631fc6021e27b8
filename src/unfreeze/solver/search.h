// The search for a candidate at each node such that the whole graph works at other sizes.
#pragma once

#include "unfreeze/solver/walk.h"

namespace anysize::unfreezer {

/// A walk, with the hints that it refers to.
struct Attempt {
  Hints hints;
  std::optional<Walk> walk;
};

/// The walk that got furthest. If it has an obstacle, the model cannot be repaired. `outer` is as for a Walk.
std::unique_ptr<Attempt> search(const Problem& problem, const Walk* outer = nullptr);

/// Why a walk that met an obstacle cannot be made a repair, and what to do instead.
struct Refusal {
  const Node* node = nullptr;
  std::string complaint;
  std::string advice;
};

Refusal refusal_of(const Walk& walk);

}  // namespace anysize::unfreezer
