// The formulas that a constant may have been, and what each costs. The cheapest is the likeliest: a cost is roughly the
// bits that it takes to name a formula among those that programs use.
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
/// Of writing each of the values as it is.
int literal_cost(std::span<const Observation> seen);

/// A length that formulas are made from, or the ratio of two.
struct Term {
  Expr length;
  int cost = 0;
  /// Terms that are to the height what each other is to the width have the same kind.
  int kind = 0;
  Expr divisor = 1;
};

/// `scale` * f(`length`) ^ `power` / `divisor`, where f is the logarithm or nothing.
struct SizeFormula {
  Expr length;
  int cost = 0;
  double scale = 1;
  double power = 1;
  Expr divisor = 1;
  bool is_logarithm = false;
  /// Of an integer formula.
  FormulaForm form{};
};

double value_at(const SizeFormula& formula, std::span<const int64_t> symbols);

inline constexpr int any_cost = 64;
/// Of a formula that is worth considering for these values.
int most_suspect_cost(std::span<const Observation> seen);

/// Whether a formula is so much cheaper than the values that it gives that it cannot have met them by chance.
bool is_beyond_chance(int formula_cost, int literal_cost);
/// Whether it is cheap enough to replace a constant that no export contradicts. `bias` is in the constant's favour.
bool beats_literal(int formula_cost, int literal_cost, int bias);
/// How much a formula speaks against the constant as written.
Doubt doubt_from(int formula_cost, int literal_cost);

/// Those of a value; and, if it has lost a side, those of the values just before it.
Dims lengths_at_hand(const Walk& walk, ValueId value);

/// The free lengths met before the node at hand, and what the two sides of a map give. Those of `operand` cost least,
/// and a side that is not the `expected` one costs more.
std::vector<Term> terms_in_scope(const Walk& walk, const Dims& operand, AxisRole expected = AxisRole::other);

/// The integer formulas that give every observation, cheapest first. Each is just its `length`.
std::vector<SizeFormula> integer_formulas(std::span<const Term> terms, std::span<const Observation> seen,
                                          int most_cost = any_cost);
/// The same for multiples, reciprocals, roots, logarithms and ratios.
std::vector<SizeFormula> real_formulas(std::span<const Term> terms, std::span<const Observation> seen,
                                       int most_cost = any_cost);

}  // namespace anysize::unfreezer
