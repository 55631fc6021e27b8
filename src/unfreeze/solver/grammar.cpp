#include "unfreeze/solver/grammar.h"

#include <algorithm>
#include <cmath>

namespace anysize::unfreezer {
namespace {

// The table of costs. A formula costs the sum of its parts.
namespace cost {
constexpr int earlier_length = 1;
constexpr int other_side = 1;
constexpr int area = 1;
constexpr int times_channels = 1;
constexpr int both_sides = 2;
constexpr int offset = 1;
constexpr int by_two = 1;
constexpr int common_factor = 2;
constexpr int rare_factor = 3;
constexpr int rounding_up = 1;
constexpr int second_step = 1;
constexpr int root = 1;
}  // namespace cost

// Far beyond any tensor, and small enough that no form overflows.
constexpr int64_t longest_term = int64_t{1} << 48;

int cost_of_factor(int64_t factor) {
  if (factor <= 2) return factor == 2 ? cost::by_two : 0;
  return factor == 3 || factor == 10 || (factor & (factor - 1)) == 0 ? cost::common_factor : cost::rare_factor;
}

/// `whole` * L + `multiple` * floor((`numerator` * L + `lift`) / `denominator`) + `offset`
struct IntegerForm {
  int cost = 0;
  int64_t whole = 0;
  int64_t multiple = 0;
  int64_t numerator = 1;
  int64_t lift = 0;
  int64_t denominator = 1;
  int64_t offset = 0;

  template <class Length>
  Length of(Length length) const {
    return length * whole + floor_div(length * numerator + lift, denominator) * multiple + offset;
  }
};

std::vector<IntegerForm> make_integer_forms() {
  std::vector<IntegerForm> plain;
  for (const int64_t factor : {1, 2, 3, 4, 8}) plain.push_back({cost_of_factor(factor), factor});
  for (const int64_t divisor : {2, 3, 4, 5, 6, 7, 8, 10, 14, 16, 32, 64, 100}) {
    for (const int64_t lift : {int64_t{0}, divisor - 1}) {
      const int once = cost_of_factor(divisor) + (lift != 0 ? cost::rounding_up : 0);
      const int twice = once + cost::second_step;
      // Sides are rounded to a network's stride.
      const int stride =
          divisor % 8 == 0 ? twice : cost::rare_factor + cost::second_step + (lift != 0 ? cost::rounding_up : 0);
      const int64_t sign = lift != 0 ? -1 : 1;
      plain.push_back({once, 0, 1, 1, lift, divisor});                     // a part
      plain.push_back({twice, 1, -1, 1, lift, divisor});                   // the rest
      plain.push_back({stride, 0, divisor, 1, lift, divisor});             // rounded to a multiple
      plain.push_back({stride, sign, -sign * divisor, 1, lift, divisor});  // what that rounding drops or adds
    }
  }
  for (const auto& [numerator, denominator] : {std::pair{2, 3}, {3, 2}, {3, 4}, {3, 10}, {7, 10}, {4, 5}, {9, 10}})
    plain.push_back({cost::rare_factor, 0, 1, numerator, 0, denominator});
  std::vector<IntegerForm> forms;
  for (const int offset : {0, -1, 1, -2, 2}) {
    for (IntegerForm form : plain) {
      form.offset = offset;
      form.cost += cost::offset * std::abs(offset);
      forms.push_back(form);
    }
  }
  return forms;
}

Shape values_of(Expr length, std::span<const Observation> seen) {
  Shape values;
  for (const Observation& one : seen) values.push_back(evaluate(length, one.symbols));
  return values;
}

std::vector<SizeFormula> ranked(std::vector<SizeFormula> found) {
  std::ranges::stable_sort(found, {}, &SizeFormula::cost);
  std::vector<SizeFormula> distinct;
  for (const SizeFormula& formula : found) {
    const auto is_same = [&formula](const SizeFormula& other) {
      return other.length == formula.length && other.scale == formula.scale && other.power == formula.power &&
             other.divisor == formula.divisor;
    };
    if (std::ranges::none_of(distinct, is_same)) distinct.push_back(formula);
  }
  return distinct;
}

}  // namespace

bool varies(std::span<const Observation> seen) {
  return std::ranges::any_of(seen, [&seen](const Observation& one) { return one.value != seen[0].value; });
}

bool rounds_to(double exact, double written) { return std::abs(exact / written - 1) < 3e-7; }

std::vector<Term> terms_in_scope(const Walk& walk, const Dims& operand, AxisRole expected) {
  std::vector<Term> terms;
  std::vector<Term> heights;
  std::vector<Term> widths;
  for (const Axis& axis : walk.known_axes()) {
    if (!walk.problem.is_freed(axis.length)) continue;
    const Term term{axis.length, std::ranges::count(operand, axis.length) != 0 ? 0 : cost::earlier_length};
    const AxisRole role = role_of(axis.length);
    if (is_height_or_width(role)) (role == AxisRole::height ? heights : widths).push_back(term);
    const bool is_other_side = is_height_or_width(role) && is_height_or_width(expected) && role != expected;
    terms.push_back({term.length, term.cost + (is_other_side ? cost::other_side : 0)});
  }
  // A map's height and width are met together, so they have the same place in their lists.
  for (std::size_t map = 0; map < std::min(heights.size(), widths.size()); ++map) {
    const Expr h = heights[map].length;
    const Expr w = widths[map].length;
    const int base = std::max(heights[map].cost, widths[map].cost);
    terms.push_back({h * w, base + cost::area});
    for (const Expr channels : operand) {
      if (channels.constant() > 1) terms.push_back({channels * h * w, base + cost::area + cost::times_channels});
    }
    for (const Expr length : {max(h, w), min(h, w), h + w, h * h + w * w})
      terms.push_back({length, base + cost::both_sides});
    for (const Expr side : {h, w}) terms.push_back({max(h, w) - side, base + cost::both_sides + cost::second_step});
  }
  return terms;
}

std::vector<SizeFormula> integer_formulas(std::span<const Term> terms, std::span<const Observation> seen) {
  static const std::vector<IntegerForm> forms = make_integer_forms();
  // A negative bound counts from the end.
  const int64_t sign = std::ranges::any_of(seen, [](const Observation& one) { return one.value < 0; }) ? -1 : 1;
  std::vector<SizeFormula> found;
  for (const Term& term : terms) {
    const Shape lengths = values_of(term.length, seen);
    if (std::ranges::any_of(lengths, [](int64_t length) { return length < 0 || length > longest_term; })) continue;
    for (const IntegerForm& form : forms) {
      const auto gives = [&](int64_t length, const Observation& one) {
        return static_cast<double>(sign * form.of(length)) == one.value;
      };
      if (!std::ranges::equal(lengths, seen, gives)) continue;
      const Expr length = form.of(term.length) * sign;
      if (!length.is_constant())
        found.push_back({.length = length, .cost = term.cost + form.cost, .form = &form - forms.data()});
    }
  }
  return ranked(std::move(found));
}

std::vector<SizeFormula> real_formulas(std::span<const Term> terms, std::span<const Observation> seen) {
  std::vector<SizeFormula> found;
  for (const Term& term : terms) {
    const Shape lengths = values_of(term.length, seen);
    const auto offer = [&](int extra_cost, int offset, double scale, double power) {
      const auto gives = [&](int64_t length, const Observation& one) {
        return rounds_to(scale * std::pow(static_cast<double>(length) + offset, power), one.value);
      };
      if (std::ranges::equal(lengths, seen, gives))
        found.push_back({term.length + offset, term.cost + extra_cost, scale, power});
    };
    for (const double power : {1.0, -1.0}) {
      offer(cost::root, 0, 1, power / 2);
      for (const int offset : {0, -1, 1}) {
        for (const int factor : {1, 2, 4, 10}) {
          const int steps = cost::offset * std::abs(offset) + cost_of_factor(factor);
          for (const double scale : {1.0 * factor, 1.0 / factor}) offer(steps, offset, scale, power);
        }
      }
    }
    for (const Term& other : terms) {
      const AxisRole role = role_of(other.length);
      if (!is_height_or_width(role) || !is_height_or_width(role_of(term.length)) || role == role_of(term.length))
        continue;
      const auto gives = [&](int64_t length, const Observation& one) {
        return rounds_to(static_cast<double>(length) / static_cast<double>(evaluate(other.length, one.symbols)),
                         one.value);
      };
      if (std::ranges::equal(lengths, seen, gives))
        found.push_back({term.length, term.cost + other.cost + cost::both_sides, 1, 1, other.length});
    }
  }
  return ranked(std::move(found));
}

}  // namespace anysize::unfreezer
