// Numbers that were lengths: a mean written as a sum over 196, boxes scaled by [640, 480, 640, 480] or clipped to
// 639, or the index of a maximum split into its row and column by 80.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "base/text.h"
#include "unfreeze/solver/grammar.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

// Smaller numbers are too common to be taken for lengths: the 6 of a hard swish, the 8 of attention, a variance of 0.1.
constexpr int64_t smallest_length = 13;
constexpr int64_t longest_list = 16;
constexpr std::size_t most_number_formulas = 4;

/// Each element is `scale` times its length to the power `power`, over `divisor`.
struct LengthPowers {
  Dims lengths;
  double power = 1;
  Expr divisor = 1;
  double scale = 1;

  bool operator==(const LengthPowers& other) const = default;

  bool gives(const Tensor& numbers, std::span<const int64_t> symbols) const {
    const std::vector<double> values = read_as<double>(numbers);
    return std::equal(values.begin(), values.end(), lengths.begin(), lengths.end(), [&](double value, Expr length) {
      const double exact = std::pow(evaluate(length, symbols), power) / static_cast<double>(evaluate(divisor, symbols));
      return rounds_to(scale * exact, value);
    });
  }

  std::string as_text() const {
    const std::string base = lengths.size() == 1 ? "(" + to_string(lengths[0]) + ")" : in_brackets(lengths);
    if (divisor != 1) return fmt::format("{}/({})", base, to_string(divisor));
    if (power == -0.25) return fmt::format("1/sqrt(sqrt{})", base);
    const std::string factor = power < 0 ? fmt::format("{}/", scale) : scale != 1 ? fmt::format("{}*", scale) : "";
    return fmt::format("{}{}{}", factor, std::abs(power) == 1 ? "" : "sqrt", base);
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

/// What the grammar offers for a single number. Unless it varies, only what is unlikely to fit by chance.
std::vector<SizeFormula> formulas_for_number(const Walk& walk, std::size_t input, const Dims& data) {
  const Tensor& number = walk.input(input).constant;
  std::vector<Observation> seen = {{walk.problem.original.symbols, read_as<double>(number)[0]}};
  for (const Export& other : walk.problem.others) {
    const Node* counterpart = other.counterparts[walk.node_index()];
    if (counterpart == nullptr || counterpart->input(input) == absent) continue;
    const Tensor& theirs = other.trace.facts[counterpart->inputs[input]].constant;
    if (theirs && theirs.size() == 1) seen.push_back({other.symbols, read_as<double>(theirs)[0]});
  }
  const double magnitude = std::max(seen[0].value, 1 / seen[0].value);
  const bool is_everyday = magnitude < smallest_length && rounds_to(std::round(4 * magnitude), 4 * magnitude);
  if (!varies(seen) && (seen[0].value <= 0 || is_everyday)) return {};

  const std::vector<Term> terms = terms_in_scope(walk, data);
  std::vector<SizeFormula> formulas = real_formulas(terms, seen);
  if (varies(seen)) {
    std::ranges::copy(integer_formulas(terms, seen), std::back_inserter(formulas));
    std::ranges::stable_sort(formulas, {}, &SizeFormula::cost);
    return formulas;
  }
  std::erase_if(formulas, [&](const SizeFormula& formula) {
    const int64_t length = walk.value_of(formula.length);
    return formula.cost > most_suspect_cost || length < smallest_length ||
           (std::abs(formula.power) != 1 && is_fixed_length(walk, length));
  });
  return formulas;
}

void write(Editor& editor, std::size_t input, const LengthPowers& formula, const Tensor& old) {
  std::string number = editor.cast(editor.list(formula.lengths), old.dtype());
  if (std::abs(formula.power) != 1) number = editor.add("Sqrt", {number});
  if (formula.power == -0.25) number = editor.add("Sqrt", {number});
  if (formula.power < 0) number = editor.add("Reciprocal", {number});
  if (formula.scale != 1) number = editor.add("Mul", {number, editor.real(formula.scale, old.dtype())});
  if (formula.divisor != 1)
    number = editor.add("Div", {number, editor.cast(editor.list({formula.divisor}), old.dtype())});
  editor.set_input(
      input, old.shape().size() == 1 ? number : editor.add("Reshape", {number, editor.list(to_dims(old.shape()))}));
}

}  // namespace

void repair_number(Walk& walk, std::size_t input) {
  const Tensor numbers = walk.input(input).constant;
  const std::size_t data = input == 0 ? 1 : 0;
  if (!numbers || numbers.size() > longest_list || !walk.has_input(data) || walk.input(data).is_known()) return;
  const bool scales = walk.node().type == "Mul" || walk.node().type == "Div";
  const std::vector<double> values = read_as<double>(numbers);
  std::vector<LengthPowers> formulas;
  const auto offer = [&](const std::optional<LengthPowers>& formula) {
    if (!formula || std::ranges::count(formulas, *formula) != 0) return;
    const bool is_whole = formula->power == 1 && formula->divisor == 1 && formula->scale == 1;
    if ((is_whole || is_float(numbers.dtype())) && formula->gives(numbers, walk.problem.original.symbols))
      formulas.push_back(*formula);
  };
  for (const Expr stride : strides_of_indices(walk, walk.node().inputs[data])) {
    for (const double power : {1.0, -1.0}) offer(LengthPowers{{stride}, power});
  }
  if (const auto count = count_summed_next(walk); count && scales && walk.value_of(*count) >= smallest_length) {
    for (const double power : {1.0, -1.0, 0.5, -0.5, -0.25}) offer(LengthPowers{{*count}, power});
  }
  if (const auto count = reduced_count(walk, walk.node().inputs[data]); count && scales) {
    for (const double power : {1.0, -1.0}) {
      for (const Expr length : {*count, *count - 1}) offer(LengthPowers{{length}, power});
    }
    offer(LengthPowers{{*count}, 1, *count - 1});
    for (const double power : {0.5, -0.5}) {
      if (walk.value_of(*count) >= smallest_length) offer(LengthPowers{{*count}, power});
    }
  }
  if (!values.empty() && values.size() % 2 == 0) {
    for (const bool x_first : {true, false}) {
      offer(as_sides(walk, values, 1, x_first));
      if (scales) offer(as_sides(walk, values, -1, x_first));
    }
  }
  const bool is_likely = !formulas.empty();
  if (values.size() == 1) {
    const std::size_t most = formulas.size() + most_number_formulas;
    for (const SizeFormula& formula : formulas_for_number(walk, input, walk.input(data).shape)) {
      if (formulas.size() < most) offer(LengthPowers{{formula.length}, formula.power, formula.divisor, formula.scale});
    }
  }
  if (formulas.empty()) return;

  const auto theirs = [input](const Export& other, const Node& counterpart) {
    return other.trace.facts[counterpart.inputs.at(input)].constant;
  };
  const std::string number = values.size() == 1 ? fmt::format("{:.6g}", values[0]) : "'" + walk.name(input) + "'";
  std::vector<Candidate> candidates;
  for (const LengthPowers& formula : formulas) {
    Candidate& candidate = candidates.emplace_back(
        Candidate{candidates.empty() ? "follow" : fmt::format("follow-{}", candidates.size() + 1),
                  fmt::format("uses {} in place of {}", formula.as_text(), number),
                  {},
                  {ssize(candidates)}});
    if (!is_likely) candidate.likelihood = Candidate::Likelihood::unlikely;
    candidate.fits = [theirs, formula](const Export& other, const Node& counterpart) {
      return !theirs(other, counterpart) || formula.gives(theirs(other, counterpart), other.symbols);
    };
  }
  Candidate keep{"keep", "keeps the number " + number};
  keep.fits = [theirs, values](const Export& other, const Node& counterpart) {
    return !theirs(other, counterpart) || read_as<double>(theirs(other, counterpart)) == values;
  };
  candidates.insert(is_likely ? candidates.end() : candidates.begin(), keep);
  const Candidate taken = walk.choose(std::move(candidates), {.doubt = Doubt::strong});
  if (taken.name != "keep") write(walk.editor, input, formulas[walk.value_of(taken.numbers[0])], numbers);
}

void repair_numbers(Walk& walk) {
  if (walk.node().inputs.size() != 2 || walk.node().type == "Pow") return;
  for (const std::size_t input : {0, 1}) repair_number(walk, input);
}

}  // namespace anysize::unfreezer
