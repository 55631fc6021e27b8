// The formulas that a constant may have been, and what each costs. The cheapest is the likeliest.
//
// With H = 64 in one export and 96 in another, the values 21 and 32 give floor(H/3), and 31.5 and 47.5 give 0.5*(H-1).
#pragma once

#include <span>
#include <vector>

#include "unfreeze/solver/walk.h"

namespace anysize::unfreezer {

/// A constant's value in one export.
struct Observation {
  std::span<const int64_t> symbols;
  double value = 0;
};

/// Whether the exports disagree on the value.
bool varies(std::span<const Observation> seen);

/// A length that formulas are made from.
struct Term {
  Expr length;
  int cost = 0;
};

/// `scale` * `length` ^ `power` / `divisor`
struct SizeFormula {
  Expr length;
  int cost = 0;
  double scale = 1;
  double power = 1;
  Expr divisor = 1;
  /// Integer formulas that do the same to different lengths have the same number here.
  int64_t form = 0;
};

/// A formula that costs more fits one export by chance too often to be worth reporting. Two exports can single it out.
inline constexpr int most_suspect_cost = 4;

/// The free lengths met before the node at hand, and what pairs of sides give. Those of `operand` cost least, and a
/// side that is not the `expected` one costs more.
std::vector<Term> terms_in_scope(const Walk& walk, const Dims& operand, AxisRole expected = AxisRole::other);

/// The integer formulas that give every observation, cheapest first. Each is just its `length`.
std::vector<SizeFormula> integer_formulas(std::span<const Term> terms, std::span<const Observation> seen);
/// The same for multiples, reciprocals, roots and ratios.
std::vector<SizeFormula> real_formulas(std::span<const Term> terms, std::span<const Observation> seen);

/// Whether a float32 holds `exact` as `written`, give or take a rounding.
bool rounds_to(double exact, double written);

}  // namespace anysize::unfreezer
