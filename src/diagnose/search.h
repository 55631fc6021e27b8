// Finding readings under which the whole graph is free.
#pragma once

#include "diagnose/walk.h"

namespace anysize::diagnose {

/// A walk, with the plan that it refers to.
struct Attempt {
  Plan plan;
  std::optional<Walk> walk;
};

/// The walk that got furthest. If it has an obstacle, the model cannot be repaired.
std::unique_ptr<Attempt> search(const Problem& problem);

/// Why a walk that met an obstacle cannot be made a repair, and what to do instead.
struct Refusal {
  const Node* node = nullptr;
  std::string complaint;
  std::string advice;
};

Refusal refusal_of(const Walk& walk);

}  // namespace anysize::diagnose
