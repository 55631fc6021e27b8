// Holes: the integers of a node that could have come from a size. The grammar's formulas for them join the candidates
// of the operator's own repair rule, if it has one, so that one decision covers both.
#pragma once

#include <functional>
#include <optional>

#include "unfreeze/solver/grammar.h"

namespace anysize::unfreezer {

struct Hole {
  /// The file under repair comes first.
  std::vector<Observation> seen;
  /// The length of the axis that it is about; 1 for an axis that the node makes.
  Expr along = 1;
  AxisRole side = AxisRole::other;
};

/// A constant's value in each export that has it. `read` takes an export and its node.
std::vector<Observation> observe(const Walk& walk,
                                 const std::function<std::optional<double>(const Export&, const Node&)>& read);

/// By how much a formula must be cheaper than an integer that no export contradicts, to replace it.
namespace bias {
/// People do write counts, margins and kernels as numbers.
inline constexpr int count = 5;
/// They seldom write a position far from either end.
inline constexpr int position = 2;
/// And hardly ever the size that an unfold or a pool is to be undone to.
inline constexpr int size = 0;
}  // namespace bias

struct Holes {
  /// A height's should come just before its width's.
  std::vector<Hole> all;
  int bias = bias::count;
  /// The node's first output, with these values in the holes.
  std::function<Dims(const Dims&)> shape_with;
  /// Whether two readings that give one shape do the same. Those of a pool may not.
  bool shape_tells_all = true;
  /// What the node's operands are with these values in the holes, if not just those values.
  std::function<Dims(const Dims&)> operands_with;
  /// Programs are full of smaller margins, shifts and counts, and some formula fits every one of them.
  double smallest_suspect = 5;
  /// The tensor whose lengths a program would use here, if not the first input.
  ValueId measured = absent;
  /// False if what has been decided about the node so far concerns other operands.
  bool joins_the_rule = true;
};

/// Of the best formulas for the holes that vary; `any_cost` for each that has none.
int cost_of_filling(Walk& walk, const Holes& holes);

/// Gives what is to stand in each hole; or nothing, if the node is to stay as it is or as its own rule left it.
std::optional<Dims> fill_holes(Walk& walk, const Holes& holes);

/// Whether the grammar has another formula for one of the candidate's lengths, with the same value in every export.
bool has_rival_formula(const Walk& walk, const Candidate& candidate);

}  // namespace anysize::unfreezer
