// What it costs to explain a number as one that a person wrote: 2 and 255 are cheap, 9216 is dear, and 8.030084
// dearest. Costs are on the grammar's scale, so a constant as written competes with the formulas that give it.
#pragma once

namespace anysize::unfreezer {

struct Literal {
  /// Without the rounding to float32.
  double value = 0;
  int cost = 0;
};

/// The cost of a number that has no short spelling.
inline constexpr int unwritable = 24;

/// The cheapest way to write `number`: by its digits, or as a reciprocal, a root, a square or a multiple of pi.
Literal as_literal(double number);

/// Whether a float32 holds `exact` as `written`, give or take a rounding.
bool rounds_to(double exact, double written);

}  // namespace anysize::unfreezer
