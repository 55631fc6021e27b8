// The oracle of the size algebra: each formula is built beside its value at every point of a small domain, which is
// worked out with plain arithmetic.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "shape/program.h"

namespace anysize::test {

template <class Formula, class Number>
struct Sampled {
  Formula formula;
  /// By point. There is none where the arithmetic as written divides by zero.
  std::vector<std::optional<Number>> values;
  /// How it was built, before any simplifying.
  std::string recipe;
};

using SampledExpr = Sampled<Expr, int64_t>;
using SampledReal = Sampled<Real, double>;

/// Three symbols, A, B and C, with random ranges, and random formulas in them.
class Domain {
 public:
  using Point = std::array<int64_t, 3>;

  Domain();

  const std::vector<Point>& points() const { return points_; }

  SampledExpr integer(int depth);
  SampledExpr condition(int depth);
  SampledReal real(int depth);

  /// Assumes a condition. Only the points where it holds are checked from then on.
  void assume(const SampledExpr& condition);

  /// Falsifies the property unless the formula has the right value, within its interval and its congruence.
  void check(const SampledExpr& sampled) const;
  void check(const SampledReal& sampled) const;

 private:
  SampledExpr leaf();
  SampledExpr constant(int64_t value) const;
  std::string describe(std::size_t point) const;

  SizePool pool_;
  std::vector<Expr> symbols_;
  std::vector<Point> points_;
  std::vector<bool> allowed_;
  std::string assumed_;
  /// Reused as leaves, because simplifying is mostly about parts that repeat.
  std::vector<SampledExpr> earlier_;
};

}  // namespace anysize::test
