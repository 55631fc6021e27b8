#include "shape/real.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "shape/bounds.h"
#include "shape/program.h"

namespace anysize {
namespace {

constexpr int float32_digits = 24;
constexpr int float64_digits = 53;
// Finer fractions than 1/4096 are rounding errors rather than sizes, and would only make formulas unreadable.
constexpr int finest_fraction = 12;

/// A real that is exactly `numerator / 2^shift`.
struct Dyadic {
  Expr numerator;
  int shift = 0;

  Expr denominator() const { return int64_t{1} << shift; }
};

ExprOperand operand_of(const Real& a) { return {a.node(), std::bit_cast<int64_t>(a.constant().value_or(0))}; }
Real real_of(ExprOperand a) { return a.node != nullptr ? Real::of(a.node) : Real(std::bit_cast<double>(a.value)); }
bool is_kind(const Real& a, ExprKind kind) { return a.node() != nullptr && a.node()->kind == kind; }

bool is_below(Interval range, int bits) { return range.min > -(int64_t{1} << bits) && range.max < int64_t{1} << bits; }

/// Whether every value of `integer` has at most this many significant bits.
bool fits(Expr integer, int digits) {
  const Congruence known = integer.congruence();
  const int zeros = std::countr_zero(static_cast<std::uint64_t>(known.modulus | known.remainder));
  return is_below(integer.interval(), std::min(digits + zeros, 62));
}

std::optional<Dyadic> as_dyadic(const Real& a) {
  if (is_kind(a, ExprKind::real_scaled)) {
    const Expr numerator = a.node()->operands[0].expr();
    if (fits(numerator, float64_digits)) return Dyadic{numerator, static_cast<int>(-a.node()->constant)};
  } else if (const auto value = a.constant(); value && std::abs(*value) < 0x1p40) {
    for (int shift = 0; shift <= finest_fraction; ++shift) {
      const double scaled = std::ldexp(*value, shift);
      if (scaled == std::floor(scaled)) return Dyadic{static_cast<int64_t>(scaled), shift};
    }
  }
  return std::nullopt;
}

Real to_real(Dyadic a) {
  if (const auto value = a.numerator.constant()) return std::ldexp(static_cast<double>(*value), -a.shift);
  for (; a.shift > 0; --a.shift) {
    const auto half = exact_quotient(a.numerator, 2);
    if (!half) break;
    a.numerator = *half;
  }
  const int64_t denominator = *a.denominator().constant();
  const Interval range = a.numerator.interval();
  const Interval around = is_below(range, float64_digits)
                              ? Interval{floor_div(range.min, denominator), ceil_div(range.max, denominator)}
                              : Interval{};
  return Real::of(make_node(ExprKind::real_scaled, -a.shift, {ExprOperand::of(a.numerator)}, around));
}

/// Two exact reals over one denominator, small enough that their sum is exact too.
struct Aligned {
  Expr a;
  Expr b;
  int shift = 0;
};

std::optional<Aligned> align(const Real& a, const Real& b) {
  const auto x = as_dyadic(a);
  const auto y = as_dyadic(b);
  constexpr int bits = float64_digits - finest_fraction - 1;
  if (!x || !y || !is_below(x->numerator.interval(), bits) || !is_below(y->numerator.interval(), bits)) return {};
  const int shift = std::max(x->shift, y->shift);
  return Aligned{x->numerator * (1 << (shift - x->shift)), y->numerator * (1 << (shift - y->shift)), shift};
}

/// Whole numbers on either side of `a`, where it is surely finite.
Interval range_around(const Real& a) {
  if (a.node() != nullptr) return a.node()->range;
  const double value = *a.constant();
  if (!(std::abs(value) < 0x1p52)) return {};
  return {static_cast<int64_t>(std::floor(value)), static_cast<int64_t>(std::ceil(value))};
}

/// Rounding is monotonic and leaves whole numbers alone, so bounds on the exact result hold for the rounded one.
Interval range_of_operation(ExprKind kind, Interval a, Interval b) {
  if (!is_below(a, float64_digits) || !is_below(b, float64_digits)) return {};
  switch (kind) {
    case ExprKind::real_add: return a + b;
    case ExprKind::real_subtract: return a + b * Interval{-1, -1};
    case ExprKind::real_multiply: return a * b;
    case ExprKind::real_divide: return b.min > 0 ? quotient_range(a, b) + Interval{0, 1} : Interval{};
    case ExprKind::real_min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case ExprKind::real_max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case ExprKind::real_sqrt: return a.min >= 0 ? Interval{std::min<int64_t>(a.min, 1), a.max} : Interval{};
    case ExprKind::real_narrow:
      // Past 2^24 a whole number may itself round, by less than its own size.
      return {std::abs(a.min) <= 1 << float32_digits ? a.min : std::min<int64_t>(2 * a.min, 1 << float32_digits),
              std::abs(a.max) <= 1 << float32_digits ? a.max : std::max<int64_t>(2 * a.max, -(1 << float32_digits))};
    case ExprKind::real_floor:
    case ExprKind::real_ceil:
    case ExprKind::real_round: return a;
    default: return {};
  }
}

Real replay(ExprKind kind, const Real& a, const std::optional<Real>& b = {}) {
  const Real second = b.value_or(0.0);
  if (a.constant() && second.constant()) return apply_real(kind, *a.constant(), *second.constant());
  std::vector<ExprOperand> operands = {operand_of(a)};
  if (b) operands.push_back(operand_of(*b));
  const Interval range = range_of_operation(kind, range_around(a), range_around(second));
  return Real::of(make_node(kind, 0, std::move(operands), is_below(range, float64_digits) ? range : Interval{}));
}

/// Whole numbers whose true quotient has the same floor and ceiling as `a`.
std::optional<Real::Quotient> as_fraction(const Real& a) {
  if (const auto exact = as_dyadic(a)) return Real::Quotient{exact->numerator, exact->denominator()};
  // A quotient of p and q lies at least 1/q from any other whole number: too far to round onto it while p fits.
  const bool narrowed = is_kind(a, ExprKind::real_narrow);
  const Real division = narrowed ? real_of(a.node()->operands[0]) : a;
  if (!is_kind(division, ExprKind::real_divide)) return std::nullopt;
  const auto parts = align(real_of(division.node()->operands[0]), real_of(division.node()->operands[1]));
  if (!parts || parts->b.interval().min <= 0) return std::nullopt;
  if (narrowed && !is_below(parts->a.interval(), float32_digits)) return std::nullopt;
  return Real::Quotient{parts->a, parts->b};
}

Expr compare(ExprKind kind, const Real& a, const Real& b) {
  return Expr::of(make_node(kind, 0, {operand_of(a), operand_of(b)}, {0, 1}));
}

}  // namespace

Real::Real(Expr integer) : Real(to_real({integer, 0})) {}

Real Real::of(const ExprNode* node) {
  Real real;
  real.node_ = node;
  return real;
}

Real operator+(const Real& a, const Real& b) {
  if (const auto exact = align(a, b)) return to_real({exact->a + exact->b, exact->shift});
  return replay(ExprKind::real_add, a, b);
}

Real operator-(const Real& a, const Real& b) {
  if (const auto exact = align(a, b)) return to_real({exact->a - exact->b, exact->shift});
  return replay(ExprKind::real_subtract, a, b);
}

Real operator*(const Real& a, const Real& b) {
  const auto x = as_dyadic(a);
  const auto y = as_dyadic(b);
  if (x && y && x->shift + y->shift <= finest_fraction &&
      is_below(x->numerator.interval() * y->numerator.interval(), float64_digits)) {
    return to_real({x->numerator * y->numerator, x->shift + y->shift});
  }
  return replay(ExprKind::real_multiply, a, b);
}

Real operator/(const Real& a, const Real& b) {
  int exponent = 0;
  const bool by_power_of_two = b.constant() && std::frexp(*b.constant(), &exponent) == 0.5 && std::abs(exponent) < 64;
  const auto parts = align(a, b);
  const auto whole = parts && parts->b.interval().min > 0 ? exact_quotient(parts->a, parts->b) : std::nullopt;
  Real result = whole ? Real(*whole) : by_power_of_two ? a * (1 / *b.constant()) : replay(ExprKind::real_divide, a, b);
  if (parts && parts->shift == 0) result.quotient_ = Real::Quotient{parts->a, parts->b};
  return result;
}

Real narrow(const Real& a) {
  const auto exact = as_dyadic(a);
  if (is_kind(a, ExprKind::real_narrow) || (exact && fits(exact->numerator, float32_digits))) return a;
  Real result = replay(ExprKind::real_narrow, a);
  result.quotient_ = a.quotient_;
  return result;
}

Real floor(const Real& a) {
  if (const auto fraction = as_fraction(a)) return Real(floor_div(fraction->dividend, fraction->divisor));
  return replay(ExprKind::real_floor, a);
}

Real ceil(const Real& a) {
  if (const auto fraction = as_fraction(a)) return Real(ceil_div(fraction->dividend, fraction->divisor));
  return replay(ExprKind::real_ceil, a);
}

Real round(const Real& a) {
  const auto exact = as_dyadic(a);
  return exact && exact->shift == 0 ? to_real(*exact) : replay(ExprKind::real_round, a);
}

Real sqrt(const Real& a) { return replay(ExprKind::real_sqrt, a); }
Real pow(const Real& base, const Real& exponent) { return replay(ExprKind::real_pow, base, exponent); }

Real min(const Real& a, const Real& b) {
  if (const auto exact = align(a, b)) return to_real({min(exact->a, exact->b), exact->shift});
  return replay(ExprKind::real_min, a, b);
}

Real max(const Real& a, const Real& b) {
  if (const auto exact = align(a, b)) return to_real({max(exact->a, exact->b), exact->shift});
  return replay(ExprKind::real_max, a, b);
}

Real select(Expr condition, const Real& if_true, const Real& if_false) {
  if (always(condition) || if_true == if_false) return if_true;
  if (never(condition)) return if_false;
  if (const auto exact = align(if_true, if_false))
    return to_real({select(condition, exact->a, exact->b), exact->shift});
  return Real::of(make_node(ExprKind::real_select, 0,
                            {ExprOperand::of(condition), operand_of(if_true), operand_of(if_false)},
                            hull(range_around(if_true), range_around(if_false))));
}

Expr truncate(const Real& a) {
  if (const auto value = a.constant()) {
    if (!(std::abs(*value) < 0x1p63)) fail("{} is used as a size", *value);
    return static_cast<int64_t>(*value);
  }
  if (const auto fraction = as_fraction(a)) return truncating_div(fraction->dividend, fraction->divisor);
  const Interval range = range_around(a);
  if (is_kind(a, ExprKind::real_floor) && range.min >= 0) return truncate(real_of(a.node()->operands[0]));
  return Expr::of(make_node(ExprKind::truncate, 0, {operand_of(a)}, range));
}

Expr less(const Real& a, const Real& b) {
  if (a.constant() && b.constant()) return *a.constant() < *b.constant() ? 1 : 0;
  if (const auto exact = align(a, b)) return less(exact->a, exact->b);
  const Interval x = range_around(a);
  const Interval y = range_around(b);
  if (is_below(x, float64_digits) && is_below(y, float64_digits)) {
    if (x.max < y.min) return 1;
    if (x.min >= y.max) return 0;
  }
  return compare(ExprKind::real_less, a, b);
}

Expr equal(const Real& a, const Real& b) {
  if (a.constant() && b.constant()) return *a.constant() == *b.constant() ? 1 : 0;
  if (const auto exact = align(a, b)) return equal(exact->a, exact->b);
  return compare(ExprKind::real_equal, a, b);
}

}  // namespace anysize
