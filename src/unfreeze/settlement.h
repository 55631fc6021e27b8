// Which further exports would settle a repair's guesses: sizes at which their candidates give different constants.
#pragma once

#include <functional>

#include "unfreeze/solver/walk.h"

namespace anysize::unfreezer {

struct Settlement {
  /// The inputs' shapes for each export to ask for, the most telling first.
  std::vector<std::vector<Shape>> exports;
  /// By the decision's place in the walk: those of `exports` that tell its candidates apart.
  std::map<std::size_t, std::vector<std::size_t>> needs;
  /// The sides of maps that can be odd, and are even in every export. A pad or a crop that evens them leaves no trace.
  Dims sides_never_odd;
};

/// Among sizes that tell as much, one that the repair takes (`works`) is likelier to be one that the program takes.
Settlement find_settlement(const Walk& walk, const std::function<bool(const Shape&)>& works);

}  // namespace anysize::unfreezer
