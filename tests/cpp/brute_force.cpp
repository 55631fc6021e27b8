#include "brute_force.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "property.h"

namespace anysize::test {
namespace {

using Int = int64_t;
using MaybeInt = std::optional<int64_t>;

/// `compute` gives the value at one point from those of the operands.
template <class Result, class A, class B, class Compute>
Result combined(decltype(Result::formula) formula, const char* name, const A& a, const B& b, Compute compute) {
  Result result{formula, {}, fmt::format("{}({}, {})", name, a.recipe, b.recipe)};
  for (std::size_t i = 0; i < a.values.size(); ++i) {
    result.values.emplace_back();
    if (a.values[i] && b.values[i]) result.values.back() = compute(*a.values[i], *b.values[i]);
  }
  return result;
}

template <class Result, class A, class Compute>
Result mapped(decltype(Result::formula) formula, const char* name, const A& a, Compute compute) {
  Result result = combined<Result>(formula, name, a, a, [&](auto x, auto /*same*/) { return compute(x); });
  result.recipe = fmt::format("{}({})", name, a.recipe);
  return result;
}

template <class Result>
Result selected(const SampledExpr& condition, const Result& a, const Result& b) {
  Result result{select(condition.formula, a.formula, b.formula),
                {},
                fmt::format("select({}, {}, {})", condition.recipe, a.recipe, b.recipe)};
  for (std::size_t i = 0; i < a.values.size(); ++i) {
    result.values.push_back(!condition.values[i]        ? std::nullopt
                            : *condition.values[i] != 0 ? a.values[i]
                                                        : b.values[i]);
  }
  return result;
}

SampledExpr divided(const SampledExpr& a, const SampledExpr& b) {
  if (b.formula == 0) return a;
  const auto by = [&](Expr formula, const char* name, Int (*divide)(Int, Int)) {
    return combined<SampledExpr>(formula, name, a, b, [=](Int x, Int y) { return y == 0 ? MaybeInt() : divide(x, y); });
  };
  switch (draw(0, 3)) {
    case 0: return by(floor_div(a.formula, b.formula), "floor_div", floor_div);
    case 1: return by(ceil_div(a.formula, b.formula), "ceil_div", ceil_div);
    case 2: return by(floor_mod(a.formula, b.formula), "floor_mod", floor_mod);
    default: return by(truncating_div(a.formula, b.formula), "truncating_div", [](Int x, Int y) { return x / y; });
  }
}

template <class Sample>
SampledExpr compared(const Sample& a, const Sample& b) {
  if (draw(0, 1) == 0) return combined<SampledExpr>(less(a.formula, b.formula), "less", a, b, std::less());
  return combined<SampledExpr>(equal(a.formula, b.formula), "equal", a, b, std::equal_to());
}

template <class Sample>
Sample arithmetic(const Sample& a, const Sample& b) {
  switch (draw(0, 4)) {
    case 0: return combined<Sample>(a.formula + b.formula, "add", a, b, std::plus());
    case 1: return combined<Sample>(a.formula - b.formula, "subtract", a, b, std::minus());
    case 2: return combined<Sample>(a.formula * b.formula, "multiply", a, b, std::multiplies());
    case 3:
      return combined<Sample>(min(a.formula, b.formula), "min", a, b, [](auto x, auto y) { return x < y ? x : y; });
    default:
      return combined<Sample>(max(a.formula, b.formula), "max", a, b, [](auto x, auto y) { return x < y ? y : x; });
  }
}

/// Far from overflow, even when several are multiplied.
bool is_small(const SampledExpr& sampled) {
  const Interval range = sampled.formula.interval();
  const auto small = [](MaybeInt value) { return std::abs(value.value_or(0)) < 1000; };
  return range.min > -10000 && range.max < 10000 && std::all_of(sampled.values.begin(), sampled.values.end(), small);
}

}  // namespace

Domain::Domain() {
  std::array<Interval, 3> ranges;
  for (int i = 0; i < 3; ++i) {
    const Int low = one_of<Int>({1, 0, -3, 2, -9, 30});
    ranges.at(i) = {low, low + (i == 0 ? draw(1, 16) : draw(0, 4))};
    symbols_.push_back(pool_.add_symbol({.name = std::string(1, static_cast<char>('A' + i)), .range = ranges.at(i)}));
    assumed_ += fmt::format("{:c} in {}..{}, ", 'A' + i, low, ranges.at(i).max);
  }
  for (Int a = ranges[0].min; a <= ranges[0].max; ++a) {
    for (Int b = ranges[1].min; b <= ranges[1].max; ++b) {
      for (Int c = ranges[2].min; c <= ranges[2].max; ++c) points_.push_back({a, b, c});
    }
  }
  allowed_.assign(points_.size(), true);
}

SampledExpr Domain::constant(int64_t value) const {
  return {value, std::vector<MaybeInt>(points_.size(), value), std::to_string(value)};
}

SampledExpr Domain::leaf() {
  const Int choice = draw(0, 7);
  if (choice > 5 && !earlier_.empty()) return earlier_[draw(0, ssize(earlier_) - 1)];
  if (choice > 3) return constant(one_of<Int>({1, 0, 2, 3, 4, 7, -1, -2, -5}));
  const Int symbol = std::max<Int>(choice - 1, 0);
  SampledExpr result{symbols_[symbol], {}, to_string(symbols_[symbol])};
  for (const Point& point : points_) result.values.emplace_back(point.at(symbol));
  return result;
}

SampledExpr Domain::integer(int depth) {
  const Int choice = depth == 0 ? 0 : draw(0, 9);
  if (choice == 0) return leaf();
  if (choice == 9) return condition(depth);
  const SampledExpr a = integer(depth - 1);
  const SampledExpr b =
      choice < 3 ? constant(one_of<Int>({2, 3, 4, 6, -2})) : integer(static_cast<int>(draw(0, depth - 1)));
  const SampledExpr result = choice == 8                  ? selected(condition(depth - 1), a, b)
                             : choice == 1 || choice == 3 ? divided(a, b)
                                                          : arithmetic(a, b);
  check(result);
  return earlier_.emplace_back(is_small(result) ? result : a);
}

SampledExpr Domain::condition(int depth) {
  const Int choice = depth == 0 ? 0 : draw(0, 5);
  if (choice < 3) {
    const SampledExpr a = integer(std::max(depth - 1, 0));
    const SampledExpr b = integer(std::max(depth - 2, 0));
    if (draw(0, 2) != 0) return compared(a, b);
    return combined<SampledExpr>(less_equal(a.formula, b.formula), "less_equal", a, b, std::less_equal());
  }
  const SampledExpr a = condition(depth - 1);
  if (choice == 3) return mapped<SampledExpr>(negate(a.formula), "negate", a, std::logical_not());
  const SampledExpr b = condition(depth - 1);
  if (choice == 4) return combined<SampledExpr>(both(a.formula, b.formula), "both", a, b, std::logical_and());
  return combined<SampledExpr>(either(a.formula, b.formula), "either", a, b, std::logical_or());
}

SampledReal Domain::real(int depth) {
  const auto widened = [](const SampledExpr& a) {
    return mapped<SampledReal>(Real(a.formula), "real", a, [](Int x) { return static_cast<double>(x); });
  };
  const Int choice = draw(0, depth == 0 ? 2 : 14);
  if (choice < 2) return widened(integer(static_cast<int>(choice)));
  if (choice == 2) {
    const double value =
        one_of<double>({2, 0.5, 3, 0.25, 1.5, 0.7, 0.1F, 1.0 / 3, 1024, -0.5, 49, 0x1p24 + 1, 0x1p-13});
    return {value, std::vector<std::optional<double>>(points_.size(), value), fmt::format("{}", value)};
  }
  const SampledReal a = real(depth - 1);
  const Real& x = a.formula;
  using MaybeReal = std::optional<double>;
  switch (choice) {
    case 3:
    case 4: return mapped<SampledReal>(narrow(x), "narrow", a, [](double v) { return static_cast<float>(v); });
    case 5: return mapped<SampledReal>(floor(x), "floor", a, [](double v) { return std::floor(v); });
    case 6: return mapped<SampledReal>(ceil(x), "ceil", a, [](double v) { return std::ceil(v); });
    case 7:
      if (draw(0, 1) == 0) return mapped<SampledReal>(round(x), "round", a, [](double v) { return std::nearbyint(v); });
      return mapped<SampledReal>(sqrt(x), "sqrt", a, [](double v) { return v < 0 ? MaybeReal() : std::sqrt(v); });
    case 8: {
      if (!(std::abs(x.constant().value_or(0)) < 0x1p62)) return a;
      const auto whole = mapped<SampledExpr>(
          truncate(x), "truncate", a, [](double v) { return std::abs(v) < 0x1p62 ? static_cast<Int>(v) : MaybeInt(); });
      check(whole);
      return widened(whole);
    }
    default: break;
  }
  const SampledReal b = real(static_cast<int>(draw(0, depth - 1)));
  if (choice == 9) {
    const SampledExpr holds = compared(a, b);
    check(holds);
    return selected(holds, a, real(0));
  }
  if (choice > 11) return arithmetic(a, b);
  return combined<SampledReal>(x / b.formula, "divide", a, b,
                               [](double u, double v) { return v == 0 ? MaybeReal() : u / v; });
}

void Domain::assume(const SampledExpr& condition) {
  SizePool::assume(condition.formula);
  assumed_ += condition.recipe + ", ";
  for (std::size_t i = 0; i < points_.size(); ++i) allowed_[i] = allowed_[i] && condition.values[i] == 1;
}

std::string Domain::describe(std::size_t point) const {
  const Point& at = points_[point];
  return fmt::format("given {}at {}, {}, {}", assumed_, at[0], at[1], at[2]);
}

void Domain::check(const SampledExpr& sampled) const {
  SizeProgram program;
  const auto slot = program.add(sampled.formula);
  const Interval range = sampled.formula.interval();
  const auto [modulus, remainder] = sampled.formula.congruence();
  std::vector<int64_t> results;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (!allowed_[i] || !sampled.values[i]) continue;
    const Int want = *sampled.values[i];
    program.run(points_[i], results);
    const bool congruent = modulus == 0 ? want == remainder : (want - remainder) % modulus == 0;
    if (results[slot] == want && range.min <= want && want <= range.max && congruent) continue;
    falsified("{} is {} {}, but {} gives {}, in {}..{} and {} modulo {}", sampled.recipe, want, describe(i),
              to_string(sampled.formula), results[slot], range.min, range.max, remainder, modulus);
  }
}

void Domain::check(const SampledReal& sampled) const {
  SizeProgram program;
  const auto slot = program.add(sampled.formula);
  std::vector<int64_t> results;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (!allowed_[i] || !sampled.values[i]) continue;
    program.run(points_[i], results);
    const auto got = std::bit_cast<double>(results[slot]);
    if (got == sampled.values[i]) continue;
    falsified("{} is {} {}, but {} gives {}", sampled.recipe, *sampled.values[i], describe(i),
              to_string(sampled.formula), got);
  }
}

}  // namespace anysize::test
