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

/// The refusal for a walk that met an obstacle: the node, the reason and what to do instead.
std::string explain_obstacle(const Walk& walk);

}  // namespace anysize::diagnose
