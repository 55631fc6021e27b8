#include "unfreeze/solver/grammar.h"

#include <algorithm>
#include <cmath>

#include "unfreeze/solver/literals.h"

namespace anysize::unfreezer {
namespace {

// The table of costs. A formula costs the sum of its parts, and of the literals in it.
namespace cost {
constexpr int earlier_length = 2;
constexpr int other_side = 4;
constexpr int area = 1;
constexpr int times_channels = 1;
constexpr int longer_or_shorter = 1;
constexpr int both_sides = 2;
constexpr int ratio = 2;
constexpr int offset = 2;
constexpr int factor = 1;
constexpr int rounding_up = 1;
constexpr int rounding_to_nearest = 2;
constexpr int always_up = 2;
constexpr int the_rest = 2;
constexpr int remainder_of_an_area = 8;
constexpr int between_maps = 3;
constexpr int half = 2;
constexpr int square = 3;
constexpr int root = 2;
constexpr int logarithm = 4;
constexpr int whole_root = 5;

/// Of a divisor: as the count of a side's parts, and as the stride that it is rounded to.
struct Divisor {
  int64_t value;
  int as_count;
  int as_stride;
};
constexpr Divisor divisors[] = {{2, 1, 3},  {3, 3, 6},  {4, 2, 4},   {5, 4, 7},   {6, 5, 7},   {7, 5, 6},
                                {8, 3, 3},  {10, 4, 7}, {12, 6, 7},  {14, 5, 5},  {16, 4, 3},  {20, 6, 8},
                                {32, 4, 3}, {64, 5, 4}, {100, 5, 8}, {128, 6, 5}, {256, 6, 6}, {1000, 6, 12}};

constexpr int beyond_chance = 10;
constexpr int most_taken = 7;
constexpr int strong_doubt = 1;
// Such as 8 or 0.01.
constexpr int everyday_literal = 3;
// A dearer formula fits one value by chance too often to be reported.
constexpr int most_suspect = 10;
constexpr int suspect_beyond_literal = 2;
// Some formula fits any two small values. One that costs this much more than writing them explains nothing.
constexpr int explanation_beyond_literals = 4;
constexpr int cheapest_explanation = 9;
}  // namespace cost

// Far beyond any tensor, and small enough that no form overflows.
constexpr int64_t longest_term = int64_t{1} << 40;

/// `whole` * L + `multiple` * floor((`numerator` * L + `lift`) / `denominator`)
struct IntegerForm {
  int cost = 0;
  int64_t whole = 0;
  int64_t multiple = 0;
  int64_t numerator = 1;
  int64_t lift = 0;
  int64_t denominator = 1;
  /// Whether any number may be added, as a margin or the side of a crop is. Other forms are off by 2 at most.
  bool takes_any_offset = false;
  /// If set, all of that is halved after this is added: one of two pads around a side.
  std::optional<int64_t> half_after = {};

  bool is_remainder() const { return whole != 0 && whole * denominator == -multiple * numerator; }

  template <class Length>
  Length of(Length length) const {
    const Length result = length * whole + floor_div(length * numerator + lift, denominator) * multiple;
    return half_after ? floor_div(result + *half_after, 2) : result;
  }
};

std::vector<IntegerForm> make_integer_forms() {
  std::vector<IntegerForm> forms;
  for (const int64_t factor : {1, 2, 3, 4, 8, 16, 32})
    forms.push_back(
        {.cost = as_literal(static_cast<double>(factor)).cost, .whole = factor, .takes_any_offset = factor < 3});
  forms.push_back({.cost = cost::factor, .whole = -1, .takes_any_offset = true});
  for (const auto& [divisor, as_count, as_stride] : cost::divisors) {
    for (const int64_t lift : {int64_t{0}, divisor - 1}) {
      const int part = as_count + (lift != 0 ? cost::rounding_up : 0);
      const int64_t sign = lift != 0 ? -1 : 1;
      forms.push_back({part, 0, 1, 1, lift, divisor, divisor == 2});          // a part
      forms.push_back({part + cost::the_rest, 1, -1, 1, lift, divisor});      // the rest
      forms.push_back({as_stride, 0, divisor, 1, lift, divisor});             // rounded to a multiple
      forms.push_back({as_stride, sign, -sign * divisor, 1, lift, divisor});  // what that rounding drops or adds
      if (divisor == 2) forms.push_back({part + cost::factor, 0, -1, 1, lift, 2, true});
    }
    for (const int64_t odd : {0, 1})
      forms.push_back({as_stride + cost::half, -1, divisor, 1, divisor - 1, divisor, false, odd});
    // The next multiple, even from a multiple.
    forms.push_back({as_stride + cost::always_up, 0, divisor, 1, divisor, divisor});
    forms.push_back({as_stride + cost::always_up, -1, divisor, 1, divisor, divisor});
    forms.push_back({as_count + cost::rounding_to_nearest, 0, 1, 1, divisor / 2, divisor});
    forms.push_back({as_stride + cost::rounding_to_nearest, 0, divisor, 1, divisor / 2, divisor});
  }
  for (const auto& [numerator, denominator] : {std::pair{2, 3}, {3, 2}, {3, 4}, {5, 4}, {7, 8}})
    forms.push_back(
        {as_literal(numerator).cost + as_literal(denominator).cost + cost::factor, 0, 1, numerator, 0, denominator});
  for (int percent = 1; percent < 100; ++percent) {
    const int share = as_literal(percent / 100.0).cost + cost::factor;
    forms.push_back({share, 0, 1, percent, 0, 100});
    forms.push_back({share + cost::the_rest, 1, -1, percent, 0, 100});
  }
  return forms;
}

int cost_of_offset(int64_t offset) {
  return offset == 0 ? 0 : cost::offset + as_literal(static_cast<double>(offset)).cost;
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
             other.divisor == formula.divisor && other.is_logarithm == formula.is_logarithm;
    };
    if (std::ranges::none_of(distinct, is_same)) distinct.push_back(formula);
  }
  return distinct;
}

/// Tries the integer forms on one term after another.
class IntegerFitter {
 public:
  IntegerFitter(std::span<const Observation> seen, int most_cost) : seen_(seen), most_cost_(most_cost) {
    // A negative bound counts from the end.
    if (std::ranges::any_of(seen, [](const Observation& one) { return one.value < 0; })) sign_ = -1;
    for (const Observation& one : seen) wanted_.push_back(sign_ * std::llround(one.value));
  }

  void fit(const Term& term) {
    lengths_ = values_of(term.length, seen_);
    if (std::ranges::any_of(lengths_, [](int64_t length) { return length < 0 || length > longest_term; })) return;
    if (term.divisor != 1 && role_of(term.divisor) != role_of(term.length)) fit_proportion(term);
    if (term.divisor != 1) return;
    static const std::vector<IntegerForm> forms = make_integer_forms();
    const bool is_area = symbols_in(term.length).size() > 1;
    for (const IntegerForm& form : forms) {
      const int64_t offset = wanted_[0] - form.of(lengths_[0]);
      if (!form.takes_any_offset && std::abs(offset) > 2) continue;
      offer([&](std::size_t i) { return form.of(lengths_[i]) + offset; }, [&] { return form.of(term.length) + offset; },
            term.cost + form.cost + cost_of_offset(offset) +
                (is_area && form.is_remainder() ? cost::remainder_of_an_area : 0),
            {term.kind, &form - forms.data(), offset});
    }
    for (const double lift : {0.0, 0.5}) {
      offer([&](std::size_t i) { return static_cast<int64_t>(std::sqrt(lengths_[i]) + lift); },
            [&] {
              const Real root = sqrt(Real(term.length));
              return truncate(lift == 0 ? root : root + lift);
            },
            term.cost + cost::whole_root, {term.kind, lift == 0 ? -1 : -2, 0});
    }
  }

  std::vector<SizeFormula> found() { return ranked(std::move(found_)); }

 private:
  /// One side, after another has been scaled to a fixed length.
  void fit_proportion(const Term& term) {
    constexpr int64_t most_lengths_tried = 8;
    const Shape divisors = values_of(term.divisor, seen_);
    if (std::ranges::min(divisors) < 1 || lengths_[0] < 1 || wanted_[0] > longest_image_side) return;
    const int64_t least = std::max<int64_t>((2 * wanted_[0] - 1) * divisors[0] / (2 * lengths_[0]), 2);
    for (int64_t fixed = least; fixed < least + most_lengths_tried; ++fixed) {
      for (const int64_t halves : {0, 1}) {
        const auto scaled = [&](auto length, auto divisor) {
          return halves == 0 ? floor_div(length * fixed, divisor)
                             : floor_div(length * 2 * fixed + divisor, divisor * 2);
        };
        offer([&](std::size_t i) { return scaled(lengths_[i], divisors[i]); },
              [&] { return scaled(term.length, term.divisor); },
              term.cost + as_literal(static_cast<double>(fixed)).cost + (halves != 0 ? cost::rounding_up : 0),
              {term.kind, halves, fixed});
      }
    }
  }

  /// The formula is built only if it fits, since the pool keeps each that is.
  template <class ValueIn, class Build>
  void offer(ValueIn value_in, Build build, int total_cost, const FormulaForm& form) {
    if (total_cost > most_cost_) return;
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      if (value_in(i) != wanted_[i]) return;
    }
    const Expr length = build() * sign_;
    if (!length.is_constant()) found_.push_back({.length = length, .cost = total_cost, .form = form});
  }

  std::span<const Observation> seen_;
  int most_cost_;
  int64_t sign_ = 1;
  Shape wanted_;
  /// Of the term at hand, in each export.
  Shape lengths_;
  std::vector<SizeFormula> found_;
};

/// Completes `formula` with the scale that gives the first observation, and keeps it if it then gives all.
void fit_scale(SizeFormula formula, std::span<const Observation> seen, int most_cost, std::vector<SizeFormula>& found) {
  if (formula.cost > most_cost) return;
  const double scale = formula.scale = seen[0].value / value_at(formula, seen[0].symbols);
  const auto gives = [&formula](const Observation& one) {
    return rounds_to(value_at(formula, one.symbols), one.value);
  };
  if (scale == 0 || !std::isfinite(scale) || !std::ranges::all_of(seen, gives)) return;
  const Literal literal = as_literal(scale);
  formula.scale = literal.value;
  formula.cost += literal.value == 1 ? 0 : cost::factor + literal.cost;
  if (formula.cost <= most_cost) found.push_back(formula);
}

/// Collects terms, each with its kind.
class TermList {
 public:
  explicit TermList(AxisRole expected) : expected_(expected) {}

  /// `side` is the one that the term is about.
  void add(int kind, Expr length, int term_cost, AxisRole side = AxisRole::other, Expr divisor = 1) {
    const bool is_other_side = is_height_or_width(side) && is_height_or_width(expected_) && side != expected_;
    terms.push_back(
        {length, term_cost + (is_other_side ? cost::other_side : 0), 2 * kind + (is_other_side ? 1 : 0), divisor});
  }

  void add_map(Expr h, Expr w, int base, const Dims& operand) {
    // Where one side is expected, a term of both is nearly as far-fetched as the other.
    const int of_both = base + (is_height_or_width(expected_) ? cost::both_sides : 0);
    int kind = 0;
    add(++kind, h * w, of_both + cost::area);
    ++kind;
    for (const Expr channels : operand) {
      if (channels.constant() > 1) add(kind, channels * h * w, of_both + cost::area + cost::times_channels);
    }
    for (const Expr length : {max(h, w), min(h, w)}) add(++kind, length, of_both + cost::longer_or_shorter);
    for (const Expr length : {h + w, h * h + w * w}) add(++kind, length, of_both + cost::both_sides);
    for (const auto& [side, other] : {std::pair{h, w}, {w, h}}) {
      int side_kind = kind;
      for (const Expr lack : {max(h, w) - side, side - min(h, w)})
        add(++side_kind, lack, base + cost::longer_or_shorter + cost::the_rest, role_of(side));
      for (const Expr reference : {other, max(h, w), min(h, w)})
        add(++side_kind, side, base + cost::ratio + (reference != other ? cost::longer_or_shorter : 0), role_of(side),
            reference);
    }
  }

  /// A side of the picture over that of a smaller map: the stride, as a program works it out.
  void add_strides(const Walk& walk, AxisRole role) {
    constexpr int kind = 20;
    const std::optional<Expr> side = walk.problem.side(role);
    for (const auto& [h, w] : walk.known_maps()) {
      const Expr smaller = role == AxisRole::height ? h : w;
      if (!side || !walk.problem.is_freed(smaller) || walk.value_of(smaller) >= walk.value_of(*side)) continue;
      add(kind, *side, cost::ratio + cost::between_maps, role, smaller);
      add(kind + 1, smaller, cost::ratio + cost::between_maps, role, *side);
    }
  }

  std::vector<Term> terms;

 private:
  AxisRole expected_;
};

}  // namespace

double value_at(const SizeFormula& formula, std::span<const int64_t> symbols) {
  const auto length = static_cast<double>(evaluate(formula.length, symbols));
  return formula.scale * std::pow(formula.is_logarithm ? std::log(length) : length, formula.power) /
         static_cast<double>(evaluate(formula.divisor, symbols));
}

bool varies(std::span<const Observation> seen) {
  return std::ranges::any_of(seen, [&seen](const Observation& one) { return one.value != seen[0].value; });
}

int literal_cost(std::span<const Observation> seen) {
  int total = 0;
  for (const Observation& one : varies(seen) ? seen : seen.first(1)) total += as_literal(one.value).cost;
  return total;
}

int most_suspect_cost(std::span<const Observation> seen) {
  if (varies(seen)) return std::max(cost::cheapest_explanation, literal_cost(seen) + cost::explanation_beyond_literals);
  return std::min(cost::most_suspect, literal_cost(seen) + cost::suspect_beyond_literal);
}

bool is_beyond_chance(int formula_cost, int literal_cost) { return formula_cost + cost::beyond_chance <= literal_cost; }

bool beats_literal(int formula_cost, int literal_cost, int bias) {
  return formula_cost <= cost::most_taken && formula_cost + bias <= literal_cost;
}

Doubt doubt_from(int formula_cost, int literal_cost) {
  const bool is_strong = literal_cost > cost::everyday_literal && formula_cost + cost::strong_doubt <= literal_cost;
  return is_strong ? Doubt::strong : Doubt::slight;
}

Dims lengths_at_hand(const Walk& walk, ValueId value) {
  constexpr int most_steps = 4;
  Dims lengths = value != absent ? walk.fact_of(value).shape : Dims();
  const auto has = [&](AxisRole role) {
    return std::ranges::any_of(lengths,
                               [&](Expr length) { return walk.problem.is_freed(length) && role_of(length) == role; });
  };
  const auto has_a_map = [&] { return has(AxisRole::other) || (has(AxisRole::height) && has(AxisRole::width)); };
  for (int step = 1; step < most_steps && value != absent && !has_a_map(); ++step) {
    const int producer = walk.problem.uses.producer(value);
    value = producer >= 0 ? walk.problem.graph().nodes[producer].input(0) : absent;
    if (value == absent) break;
    for (const Expr length : walk.fact_of(value).shape) {
      if (std::ranges::count(lengths, length) == 0) lengths.push_back(length);
    }
  }
  return lengths;
}

std::vector<Term> terms_in_scope(const Walk& walk, const Dims& operand, AxisRole expected) {
  const Problem& problem = walk.problem;
  Dims at_hand = operand;
  for (const auto& [h, w] : walk.known_maps()) {
    if (std::ranges::count(operand, h * w) != 0) at_hand.insert(at_hand.end(), {h, w});
  }
  const auto is_operands = [&at_hand](Expr length) { return std::ranges::count(at_hand, length) != 0; };
  const auto cost_of = [&](Expr length) { return is_operands(length) ? 0 : cost::earlier_length; };
  TermList list(expected);
  for (const Axis& axis : walk.known_axes()) {
    if (problem.is_freed(axis.length)) list.add(0, axis.length, cost_of(axis.length), role_of(axis.length));
  }
  for (const AxisRole role : {AxisRole::height, AxisRole::width}) list.add_strides(walk, role);
  for (const auto& [h, w] : walk.known_maps()) {
    if (problem.is_freed(h) && problem.is_freed(w)) list.add_map(h, w, std::max(cost_of(h), cost_of(w)), operand);
  }
  return std::move(list.terms);
}

std::vector<SizeFormula> integer_formulas(std::span<const Term> terms, std::span<const Observation> seen,
                                          int most_cost) {
  const auto is_whole = [](const Observation& one) {
    return one.value == std::floor(one.value) && std::abs(one.value) <= longest_term;
  };
  if (!std::ranges::all_of(seen, is_whole)) return {};
  IntegerFitter fitter(seen, most_cost);
  for (const Term& term : terms) {
    if (term.cost <= most_cost) fitter.fit(term);
  }
  return fitter.found();
}

std::vector<SizeFormula> real_formulas(std::span<const Term> terms, std::span<const Observation> seen, int most_cost) {
  std::vector<SizeFormula> found;
  const auto fit = [&](const SizeFormula& formula) { fit_scale(formula, seen, most_cost, found); };
  for (const Term& term : terms) {
    if (term.divisor != 1) {
      fit({.length = term.length, .cost = term.cost, .divisor = term.divisor});
      continue;
    }
    fit({.length = term.length - 1, .cost = term.cost + cost::ratio + cost_of_offset(1), .divisor = term.length});
    fit({.length = term.length,
         .cost = term.cost + cost::ratio + cost_of_offset(1),
         .divisor = max(term.length - 1, 1)});
    if (symbols_in(term.length).size() == 1)
      fit({.length = term.length * term.length, .cost = term.cost + cost::square});
    for (const double power : {1.0, -1.0}) {
      for (const int offset : {0, -1, 1})
        fit({.length = term.length + offset, .cost = term.cost + cost_of_offset(offset), .power = power});
      fit({.length = term.length, .cost = term.cost + cost::root, .power = power / 2});
      fit({.length = term.length, .cost = term.cost + cost::logarithm, .power = power, .is_logarithm = true});
    }
  }
  return ranked(std::move(found));
}

}  // namespace anysize::unfreezer
