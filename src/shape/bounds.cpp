#include "shape/bounds.h"

#include <algorithm>
#include <numeric>

namespace anysize {
namespace {

// How many terms `refined_range` may replace one after another. A min, max or select doubles the work.
constexpr int most_replacements = 4;

bool is_unbounded(int64_t bound) { return bound == Interval::lowest || bound == Interval::highest; }

int64_t saturating_multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? Interval::highest : Interval::lowest;
}

/// The sum of two bounds on one side, where `none` is that side's lack of a bound.
int64_t add_bounds(int64_t a, int64_t b, int64_t none) {
  int64_t sum = 0;
  return a == none || b == none || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

int64_t divide_bound(int64_t bound, int64_t positive_divisor) {
  return is_unbounded(bound) ? bound : floor_div(bound, positive_divisor);
}

Interval intersect(Interval a, Interval b) {
  const Interval common = {std::max(a.min, b.min), std::min(a.max, b.max)};
  return common.min <= common.max ? common : a;  // only contradictory assumptions leave nothing
}

Interval term_range(const ExprNode& term) {
  if (term.kind != ExprKind::product) return term.range;
  Interval range = {1, 1};
  for (const ExprOperand& factor : term.operands) range = range * factor.node->range;
  return intersect(range, term.range);
}

Interval plain_range(const Polynomial& polynomial) {
  Interval range = {polynomial.constant, polynomial.constant};
  for (const auto& [node, coefficient] : polynomial.terms) {
    range = range + term_range(*node) * Interval{coefficient, coefficient};
  }
  return range;
}

Interval refined_range(const Polynomial& polynomial, int budget);

/// The range of `scale * rest + coefficient * replacement`.
Interval range_with(const Polynomial& rest, int64_t scale, int64_t coefficient, ExprOperand replacement, int budget) {
  Polynomial sum;
  if (!sum.try_add(rest, scale) || !sum.try_add(Polynomial(replacement.expr()), coefficient)) return {};
  return refined_range(sum, budget);
}

/// The range of `rest + coefficient * node` from the node's operands, which may cancel against `rest`.
std::optional<Interval> range_through(const Polynomial& rest, int64_t coefficient, const ExprNode& node, int budget) {
  const auto& operands = node.operands;
  if (node.kind == ExprKind::floor_div && operands[1].node == nullptr) {
    // d * floor(a/d) is a, less a remainder below d.
    const int64_t d = operands[1].value;
    const Interval scaled =
        range_with(rest, d, coefficient, operands[0], budget) + Interval{1 - d, 0} * Interval{coefficient, coefficient};
    return Interval{is_unbounded(scaled.min) ? Interval::lowest : ceil_div(scaled.min, d), divide_bound(scaled.max, d)};
  }
  if (node.kind != ExprKind::min && node.kind != ExprKind::max && node.kind != ExprKind::select) return std::nullopt;
  const Interval a = range_with(rest, 1, coefficient, operands[operands.size() - 2], budget);
  const Interval b = range_with(rest, 1, coefficient, operands[operands.size() - 1], budget);
  if (node.kind == ExprKind::select) return hull(a, b);
  if ((node.kind == ExprKind::max) == (coefficient > 0))
    return Interval{std::max(a.min, b.min), std::max(a.max, b.max)};
  return Interval{std::min(a.min, b.min), std::min(a.max, b.max)};
}

Interval refined_range(const Polynomial& polynomial, int budget) {
  const Interval plain = plain_range(polynomial);
  if (polynomial.terms.size() < 2 || budget == 0) return plain;
  // Newest first: it may contain the older ones.
  for (int64_t i = ssize(polynomial.terms) - 1; i >= 0; --i) {
    const auto [node, coefficient] = polynomial.terms[i];
    if (node->kind == ExprKind::symbol || node->kind == ExprKind::product) continue;
    Polynomial rest = polynomial;
    rest.terms.erase(rest.terms.begin() + i);
    if (const auto range = range_through(rest, coefficient, *node, budget - 1)) return intersect(plain, *range);
  }
  return plain;
}

}  // namespace

Interval operator+(Interval a, Interval b) {
  return {add_bounds(a.min, b.min, Interval::lowest), add_bounds(a.max, b.max, Interval::highest)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max),
                                        saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)});
  return {low, high};
}

Interval quotient_range(Interval dividend, Interval divisor) {
  if (divisor.min < 0) return hull(dividend * Interval{-1, 1}, {-1, 0});
  const int64_t least = std::max<int64_t>(divisor.min, 1);  // dividing by zero has no value to bound
  const int64_t most = std::max(divisor.max, least);
  return {std::min(divide_bound(dividend.min, least), divide_bound(dividend.min, most)),
          std::max(divide_bound(dividend.max, least), divide_bound(dividend.max, most))};
}

Interval hull(Interval a, Interval b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Congruence hull(Congruence a, Congruence b) {
  int64_t gap = 0;
  if (__builtin_sub_overflow(a.remainder, b.remainder, &gap) || gap == Interval::lowest) return {};
  const int64_t modulus = std::gcd(std::gcd(a.modulus, b.modulus), gap);
  return {modulus, modulus == 0 ? a.remainder : floor_mod(a.remainder, modulus)};
}

Interval range_of(const Polynomial& polynomial) { return refined_range(polynomial, most_replacements); }

Congruence congruence_of(const Polynomial& polynomial) {
  Congruence sum = {0, polynomial.constant};
  for (const auto& [node, coefficient] : polynomial.terms) {
    const int64_t modulus = saturating_multiply(node->congruence.modulus, coefficient);
    const int64_t remainder = saturating_multiply(node->congruence.remainder, coefficient);
    if (is_unbounded(modulus) || is_unbounded(remainder)) return {};
    if (__builtin_add_overflow(sum.remainder, remainder, &sum.remainder)) return {};
    sum.modulus = std::gcd(sum.modulus, modulus);
  }
  if (sum.modulus != 0) sum.remainder = floor_mod(sum.remainder, sum.modulus);
  return sum;
}

Interval Expr::interval() const {
  if (node_ == nullptr) return {value_, value_};
  return intersect(range_of(Polynomial(*this)), node_->range);
}

Congruence Expr::congruence() const { return congruence_of(Polynomial(*this)); }

}  // namespace anysize
