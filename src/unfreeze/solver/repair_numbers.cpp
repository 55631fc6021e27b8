// Numbers that were lengths: a mean written as a sum over 196, boxes scaled by [640, 480, 640, 480] or clipped to
// 639, or the index of a maximum split into its row and column by 80.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "base/text.h"
#include "unfreeze/solver/holes.h"
#include "unfreeze/solver/literals.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

// Smaller numbers are too common to be taken for lengths: the 6 of a hard swish, the 8 of attention, a variance of 0.1.
constexpr int64_t smallest_length = 13;
// But one of those may be the root of a length at hand.
constexpr int64_t smallest_root = 7;
constexpr int cost_of_a_root = 2;
constexpr int64_t longest_list = 16;
constexpr std::size_t most_number_formulas = 4;
constexpr int rounding_a_real = 1;

/// A SizeFormula with a length for each element of a list.
struct LengthPowers {
  Dims lengths;
  double power = 1;
  Expr divisor = 1;
  double scale = 1;
  bool is_logarithm = false;
  int cost = 0;

  static LengthPowers of(const SizeFormula& one) {
    return {{one.length}, one.power, one.divisor, one.scale, one.is_logarithm, one.cost};
  }

  bool is_whole() const { return power == 1 && divisor == 1 && scale == 1 && !is_logarithm; }

  std::vector<double> at(std::span<const int64_t> symbols) const {
    std::vector<double> values;
    for (const Expr length : lengths)
      values.push_back(value_at({length, 0, scale, power, divisor, is_logarithm}, symbols));
    return values;
  }

  bool gives(const std::vector<double>& values, std::span<const int64_t> symbols) const {
    return std::ranges::equal(at(symbols), values, rounds_to);
  }

  std::string as_text() const {
    const std::string base = lengths.size() == 1 ? "(" + to_string(lengths[0]) + ")" : in_brackets(lengths);
    if (power == -0.25) return fmt::format("1/sqrt(sqrt{})", base);
    const std::string factor = power < 0    ? fmt::format("{:.7g}/", scale)
                               : scale != 1 ? fmt::format("{:.7g}*", scale)
                                            : "";
    const char* function = is_logarithm ? "log" : std::abs(power) == 1 ? "" : "sqrt";
    return factor + function + base + (divisor != 1 ? fmt::format("/({})", to_string(divisor)) : "");
  }
};

/// How many elements went into each of a value's, if it is a sum or a mean over free axes, or one step from one.
std::optional<Expr> reduced_count(const Walk& walk, ValueId value, int steps = 2) {
  const int producer = walk.problem.uses.producer(value);
  if (producer < 0 || steps == 0) return std::nullopt;
  const Node& node = walk.problem.graph().nodes[producer];
  if (node.type == "Mul" || node.type == "Div") return reduced_count(walk, node.inputs[0], steps - 1);
  if (node.type != "ReduceSum" && node.type != "ReduceMean" && node.type != "MatMul") return std::nullopt;
  const Dims& summed = walk.fact_of(node.inputs[0]).shape;
  const auto count =
      node.type == "MatMul" ? summed.back() : exact_quotient(product(summed), product(walk.fact_of(value).shape));
  return count && walk.problem.is_freed(*count) ? count : std::nullopt;
}

/// The free length that a matrix product is about to sum over, as attention across channels does.
std::optional<Expr> count_summed_next(const Walk& walk) {
  const int reader = walk.problem.uses.sole_consumer(walk.node().outputs[0]);
  const Node* node = reader >= 0 ? &walk.problem.graph().nodes[reader] : nullptr;
  const Dims& shape = walk.input(walk.input(0).constant ? 1 : 0).shape;
  if (node == nullptr || node->type != "MatMul" || shape.size() < 2) return std::nullopt;
  const Expr count = shape[shape.size() - (node->inputs[0] == walk.node().outputs[0] ? 1 : 2)];
  return walk.problem.is_freed(count) ? std::optional(count) : std::nullopt;
}

/// If the value comes from the indices of an ArgMax or TopK along merged axes: the strides of the axes that were
/// merged.
Dims strides_of_indices(const Walk& walk, ValueId value) {
  constexpr int most_steps = 8;
  for (int step = 0; step < most_steps && value != absent && walk.problem.uses.producer(value) >= 0; ++step) {
    const Node& node = walk.problem.graph().nodes[walk.problem.uses.producer(value)];
    const bool gives_indices = node.type == "TopK" ? value != node.outputs[0] : node.type.starts_with("ArgM");
    value = node.input(0);
    if (!gives_indices) continue;
    Dims strides;
    for (const Axis& axis : walk.axes_of(value)) {
      for (std::size_t first = axis.factors.size(); first-- > 0;)
        strides.push_back(product(std::span(axis.factors).subspan(first)));
    }
    std::erase_if(strides, [&walk](Expr stride) { return !walk.problem.is_freed(stride); });
    return strides;
  }
  return {};
}

/// For [w, h, w, h] or [[w1, h1], [w2, h2]]; with `x_first` false, for [h, w].
std::optional<LengthPowers> as_sides(const Walk& walk, const std::vector<double>& values, double power, bool x_first) {
  LengthPowers formula{{}, power};
  for (const double value : values) {
    const double length = std::round(std::pow(value, power));
    const AxisRole role = (formula.lengths.size() % 2 == 0) == x_first ? AxisRole::width : AxisRole::height;
    const Dims known =
        length > 2 && length < longest_image_side ? walk.known_lengths(static_cast<int64_t>(length), role) : Dims();
    if (known.empty()) return std::nullopt;
    formula.lengths.push_back(known[0]);
  }
  return formula;
}

/// Whether some tensor has a fixed axis of this length, as the heads of attention have under their root.
bool is_fixed_length(const Walk& walk, int64_t length) {
  const std::vector<Node>& nodes = walk.problem.graph().nodes;
  return std::any_of(nodes.begin(), nodes.begin() + walk.node_index(), [&](const Node& node) {
    return node.input(0) != absent && std::ranges::count(walk.fact_of(node.inputs[0]).shape, Expr(length)) != 0;
  });
}

/// What the grammar offers for one number. Unless it varies, only what is unlikely to fit by chance.
std::vector<SizeFormula> formulas_for_number(const Walk& walk, std::span<const Observation> seen,
                                             std::span<const Term> terms, bool is_real) {
  const double magnitude = std::max(std::abs(seen[0].value), std::abs(1 / seen[0].value));
  const bool is_everyday = magnitude < smallest_length && rounds_to(std::round(4 * magnitude), 4 * magnitude);
  if (!varies(seen) && ((magnitude < smallest_root && is_everyday) || !std::isfinite(magnitude))) return {};

  const int most_cost = is_everyday && !varies(seen) ? cost_of_a_root : most_suspect_cost(seen);
  std::vector<SizeFormula> formulas = real_formulas(terms, seen, most_cost);
  for (SizeFormula formula : integer_formulas(terms, seen, most_cost)) {
    // Among real numbers, W / 2 is likelier than W // 2.
    if (is_real && std::ranges::count(terms, formula.length, &Term::length) == 0) formula.cost += rounding_a_real;
    formulas.push_back(formula);
  }
  std::vector<Observation> inverses(seen.begin(), seen.end());
  for (Observation& one : inverses) one.value = as_literal(1 / one.value).value;
  for (SizeFormula formula : integer_formulas(terms, inverses, most_cost - 1)) {
    formula.power = -1;
    formula.cost += rounding_a_real;
    formulas.push_back(formula);
  }
  std::ranges::stable_sort(formulas, {}, &SizeFormula::cost);
  if (varies(seen)) return formulas;
  const double square = magnitude * magnitude;
  const bool is_root = magnitude != std::round(magnitude) && square < longest_image_side &&
                       rounds_to(std::sqrt(std::round(square)), magnitude);
  if (!formulas.empty() && is_root && is_fixed_length(walk, std::llround(square))) return {};
  std::erase_if(formulas, [&](const SizeFormula& formula) {
    const int64_t length = std::abs(walk.value_of(formula.length));
    const bool takes_a_root = std::abs(formula.power) != 1;
    return length < smallest_length || (takes_a_root ? is_fixed_length(walk, length) : is_everyday);
  });
  return formulas;
}

/// Formulas that do the same to each element of a list, as in [W - 1, H - 1]. `seen` is by element.
std::vector<LengthPowers> formulas_for_list(const Walk& walk, const std::vector<std::vector<Observation>>& seen,
                                            const Dims& data, bool x_first, bool is_real) {
  std::vector<LengthPowers> lists;
  for (std::size_t element = 0; element < seen.size() && (element == 0 || !lists.empty()); ++element) {
    const AxisRole side = seen.size() == 1                ? AxisRole::other
                          : (element % 2 == 0) == x_first ? AxisRole::width
                                                          : AxisRole::height;
    const std::vector<SizeFormula> formulas =
        formulas_for_number(walk, seen[element], terms_in_scope(walk, data, side), is_real);
    if (element == 0) {
      std::ranges::transform(formulas, std::back_inserter(lists), LengthPowers::of);
      continue;
    }
    for (LengthPowers& list : lists) {
      const auto alike = std::ranges::find_if(formulas, [&list](const SizeFormula& one) {
        return one.power == list.power && one.divisor == list.divisor && rounds_to(one.scale, list.scale) &&
               one.is_logarithm == list.is_logarithm;
      });
      if (alike == formulas.end()) continue;
      list.lengths.push_back(alike->length);
      list.cost = std::max(list.cost, alike->cost);
    }
    std::erase_if(lists, [element](const LengthPowers& list) { return list.lengths.size() <= element; });
  }
  return lists;
}

std::string write(Editor& editor, const LengthPowers& formula, const Tensor& old) {
  std::string number = editor.cast(editor.list(formula.lengths), old.dtype());
  if (formula.is_logarithm) number = editor.add("Log", {number});
  if (std::abs(formula.power) != 1) number = editor.add("Sqrt", {number});
  if (formula.power == -0.25) number = editor.add("Sqrt", {number});
  if (formula.power < 0) number = editor.add("Reciprocal", {number});
  if (formula.scale != 1) number = editor.add("Mul", {number, editor.real(formula.scale, old.dtype())});
  if (formula.divisor != 1)
    number = editor.add("Div", {number, editor.cast(editor.list({formula.divisor}), old.dtype())});
  return old.shape().size() == 1 ? number : editor.add("Reshape", {number, editor.list(to_dims(old.shape()))});
}

class NumberRepair {
 public:
  /// `data` is what the numbers are applied to, if anything. `numbers` are the input's first ones: all, or of a table
  /// that is the same everywhere, one.
  NumberRepair(Walk& walk, std::size_t input, ValueId data, Tensor numbers)
      : walk_(walk), input_(input), data_(data), numbers_(std::move(numbers)), values_(read_as<double>(numbers_)) {}

  /// Gives the name of what computes the numbers; or nothing, if they stay.
  std::optional<std::string> repair() {
    offer_what_the_graph_suggests();
    const bool is_suggested = !formulas_.empty();
    std::vector<std::vector<Observation>> seen;
    int literal = 0;
    for (std::size_t element = 0; element < values_.size(); ++element) {
      seen.push_back(observe(walk_, [&](const Export& file, const Node& node) -> std::optional<double> {
        const std::vector<double> theirs = numbers_in(file, node, input_, values_.size());
        return theirs.size() == values_.size() ? std::optional(theirs[element]) : std::nullopt;
      }));
      if (std::ranges::find(values_, values_[element]) == values_.begin() + element)
        literal += literal_cost(seen.back());
    }
    offer_the_grammar(seen);
    if (formulas_.empty()) {
      doubt_a_computed_number();
      return std::nullopt;
    }
    const int cost = formulas_[0].cost;
    // 80 classes are a quarter of a side of 320.
    const bool counts_an_axis = cost > 0 && values_.size() == 1 && !is_float(numbers_.dtype()) &&
                                is_fixed_length(walk_, std::llround(values_[0]));
    // The root of any short number is a multiple of other roots: 1/sqrt(1.12) is 5/sqrt(28).
    const bool is_a_scaled_root = std::abs(formulas_[0].power) != 1 && formulas_[0].scale != 1 && !varies(seen[0]);
    const Doubt doubt = is_suggested                         ? Doubt::strong
                        : counts_an_axis || is_a_scaled_root ? Doubt::slight
                                                             : doubt_from(cost, literal);
    const bool is_cheaper = beats_literal(cost, literal, values_.size() == 1 ? bias::count : bias::position);
    return decide(is_suggested || (is_cheaper && !is_a_scaled_root),
                  {.doubt = doubt, .has_unlisted_rival = !is_beyond_chance(cost, literal)});
  }

 private:
  /// None if the input is no constant there.
  static std::vector<double> numbers_in(const Export& file, const Node& node, std::size_t input, std::size_t count) {
    const Tensor constant = node.input(input) != absent ? file.trace.facts[node.inputs[input]].constant : Tensor();
    std::vector<double> numbers = constant ? read_as<double>(constant) : std::vector<double>();
    if (count == 1 && is_one_value(constant)) numbers.resize(1);
    return numbers;
  }

  /// A trace stores a Python number with no axis, and nobody types one with all its digits.
  void doubt_a_computed_number() {
    const Problem& problem = walk_.problem;
    if (!problem.has_export_size() || !problem.others.empty() || !problem.subject().is_from_pytorch() ||
        !numbers_.shape().empty() || numbers_.dtype() != DType::float32 || as_literal(values_[0]).cost < unwritable)
      return;
    walk_.choose({{"keep", fmt::format("keeps the number {:.6g}, which was learned or computed", values_[0])}});
  }

  void offer(const std::optional<LengthPowers>& formula) {
    if (!formula || !(formula->is_whole() || is_float(numbers_.dtype()))) return;
    const auto is_the_same = [&](const LengthPowers& known) {
      return std::ranges::all_of(walk_.problem.spread_of_sizes(),
                                 [&](const Shape& size) { return known.gives(formula->at(size), size); });
    };
    if (formula->gives(values_, walk_.problem.original.symbols) && std::ranges::none_of(formulas_, is_the_same))
      formulas_.push_back(*formula);
  }

  void offer_what_the_graph_suggests() {
    const bool scales = walk_.node().type == "Mul" || walk_.node().type == "Div";
    for (const Expr stride : strides_of_indices(walk_, data_)) {
      for (const double power : {1.0, -1.0}) offer(LengthPowers{{stride}, power});
    }
    if (const auto count = scales ? count_summed_next(walk_) : std::nullopt;
        count && walk_.value_of(*count) >= smallest_length) {
      for (const double power : {1.0, -1.0, 0.5, -0.5, -0.25}) offer(LengthPowers{{*count}, power});
    }
    if (const auto count = scales ? reduced_count(walk_, data_) : std::nullopt) {
      for (const double power : {1.0, -1.0}) {
        for (const Expr length : {*count, *count - 1}) offer(LengthPowers{{length}, power});
      }
      offer(LengthPowers{{*count}, 1, *count - 1});
      for (const double power : {0.5, -0.5}) {
        if (walk_.value_of(*count) >= smallest_length) offer(LengthPowers{{*count}, power});
      }
    }
    if (values_.size() % 2 != 0) return;
    // Boxes and points have x first, and a size by itself the height.
    for (const bool x_first : {data_ != absent, data_ == absent}) {
      offer(as_sides(walk_, values_, 1, x_first));
      if (scales) offer(as_sides(walk_, values_, -1, x_first));
    }
  }

  void offer_the_grammar(const std::vector<std::vector<Observation>>& seen) {
    const Dims data = lengths_at_hand(walk_, data_);
    const bool is_real = is_float(numbers_.dtype());
    std::vector<LengthPowers> found = formulas_for_list(walk_, seen, data, true, is_real);
    if (seen.size() > 1)
      std::ranges::copy(formulas_for_list(walk_, seen, data, false, is_real), std::back_inserter(found));
    std::ranges::stable_sort(found, {}, &LengthPowers::cost);
    const std::size_t most = formulas_.size() + most_number_formulas;
    for (std::size_t i = 0; i < found.size() && formulas_.size() < most; ++i) offer(found[i]);
  }

  std::optional<std::string> decide(bool is_likely, const Justification& why) {
    const std::string number = values_.size() == 1 ? fmt::format("{:.6g}", values_[0]) : "'" + walk_.name(input_) + "'";
    std::vector<Candidate> candidates;
    for (const LengthPowers& formula : formulas_) {
      Candidate& candidate = candidates.emplace_back(
          Candidate{candidates.empty() ? "follow" : fmt::format("follow-{}", candidates.size() + 1),
                    fmt::format("uses {} in place of {}", formula.as_text(), number),
                    {},
                    {ssize(candidates)},
                    Candidate::Likelihood::unlikely});
      candidate.values_at = [formula](std::span<const int64_t> symbols) { return formula.at(symbols); };
    }
    Candidate keep{"keep", "keeps the number " + number};
    keep.values_at = [values = values_](std::span<const int64_t>) { return values; };
    candidates.insert(is_likely ? candidates.end() : candidates.begin(), keep);
    for (Candidate& candidate : candidates) {
      candidate.fits = [input = input_, count = values_.size(), values_at = candidate.values_at](
                           const Export& other, const Node& counterpart) {
        const std::vector<double> theirs = numbers_in(other, counterpart, input, count);
        return theirs.empty() || std::ranges::equal(values_at(other.symbols), theirs, rounds_to);
      };
    }
    const Candidate taken = walk_.choose(std::move(candidates), why);
    if (taken.name == "keep") return std::nullopt;
    return write(walk_.editor, formulas_[walk_.value_of(taken.numbers[0])], numbers_);
  }

  Walk& walk_;
  std::size_t input_;
  ValueId data_;
  Tensor numbers_;
  std::vector<double> values_;
  /// Likeliest first.
  std::vector<LengthPowers> formulas_;
};

}  // namespace

void repair_number(Walk& walk, std::size_t input) {
  const Tensor numbers = walk.input(input).constant;
  if (!numbers || numbers.size() == 0 || numbers.size() > longest_list || numbers.dtype() == DType::boolean) return;
  const ValueId other = walk.node().input(input == 0 ? 1 : 0);
  if (other != absent && walk.fact_of(other).is_known()) return;
  // What is concatenated or given out stands by itself.
  const ValueId data = walk.node().type == "Concat" ? absent : other;
  const std::optional<std::string> computed = NumberRepair(walk, input, data, numbers).repair();
  if (!computed) return;
  walk.editor.set_input(input, *computed);
  if (data == absent) walk.replace_input(input, {numbers.dtype(), walk.input(input).shape}, walk.axes(input));
}

bool is_one_value(const Tensor& constant) {
  const std::vector<double> values = constant ? read_as<double>(constant) : std::vector<double>();
  return !values.empty() && std::ranges::count(values, values[0]) == ssize(values);
}

bool repair_fill_value(Walk& walk, std::size_t input, const Axes& wanted) {
  const Tensor table = walk.input(input).constant;
  if (table.size() <= longest_list || table.dtype() == DType::boolean || !is_one_value(table)) return false;
  const Tensor value = make_tensor(table.dtype(), {1}, std::vector{read_as<double>(table)[0]});
  const std::optional<std::string> computed = NumberRepair(walk, input, absent, value).repair();
  if (!computed) return false;
  walk.editor.need_opset(8);
  walk.editor.set_input(input, walk.editor.add("Expand", {*computed, walk.editor.list(lengths_of(wanted))}));
  walk.replace_input(input, {table.dtype(), lengths_of(wanted)}, wanted);
  return true;
}

void repair_numbers(Walk& walk) {
  // Their constants are scales and zero points.
  if (walk.node().type.starts_with("QLinear")) return;
  for (std::size_t input = 0; input < walk.node().inputs.size(); ++input) repair_number(walk, input);
}

}  // namespace anysize::unfreezer
