// Holes: the integers of a node that could have come from a size. Where the operator's own repair rule has nothing to
// say of them, or nothing that fits the other exports, their candidates come from the grammar.
#include <algorithm>
#include <map>

#include "base/fail.h"
#include "unfreeze/solver/grammar.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

// Programs are full of smaller margins, shifts and counts, and some formula fits every one of them.
constexpr double smallest_suspect = 5;
constexpr int64_t smallest_suspect_kernel = 4;
constexpr std::size_t most_formulas_offered = 3;

/// Which axis of the node's first input each element of an operand is about.
enum class Layout { listed_axes, axis_attribute, every_axis, output_shape, new_sides };

struct SizeOperands {
  Layout layout;
  std::vector<std::size_t> inputs;
  int64_t default_axis = 0;
};

const SizeOperands* size_operands_of(const Node& node) {
  static const std::map<std::string, SizeOperands> table = {
      {"Slice", {Layout::listed_axes, {1, 2, 4}}}, {"TopK", {Layout::axis_attribute, {1}, -1}},
      {"Split", {Layout::axis_attribute, {1}}},    {"Gather", {Layout::axis_attribute, {1}}},
      {"Pad", {Layout::every_axis, {1}}},          {"Tile", {Layout::every_axis, {1}}},
      {"Expand", {Layout::output_shape, {1}}},     {"Resize", {Layout::output_shape, {3}}},
      {"MaxUnpool", {Layout::output_shape, {2}}},  {"Col2Im", {Layout::new_sides, {1}}},
  };
  const auto found = table.find(node.type);
  return found != table.end() ? &found->second : nullptr;
}

struct Hole {
  std::size_t input = 0;
  std::size_t element = 0;
  std::vector<SizeFormula> formulas;
  bool varies = false;
};

class HoleFiller {
 public:
  HoleFiller(Walk& walk, const SizeOperands& operands)
      : walk_(walk), operands_(operands), proto_(walk.problem.subject().proto_of(walk.node())) {}

  /// False if there is no hole, or one that varies and that no formula explains.
  bool find_holes() {
    for (const std::size_t input : operands_.inputs) {
      // In an old opset the operand is an attribute, which cannot be computed.
      if (!walk_.has_input(input) || input >= proto_.inputs.size()) continue;
      const auto list = walk_.operands().ints(input);
      if (!list || walk_.input(input).dtype != DType::int64 || walk_.input(input).rank() > 1) return false;
      // A list of indices is a table.
      if (walk_.node().type == "Gather" && list->size() != 1) return false;
      lists_[input] = *list;
      for (std::size_t element = 0; element < list->size(); ++element) {
        if ((*list)[element].is_constant() && !examine(input, element)) return false;
      }
    }
    return !holes_.empty();
  }

  bool some_vary() const { return some_vary_; }

  void fill() {
    prefer_shared_forms();
    Dims written;
    std::size_t count = 0;
    for (const Hole& hole : holes_) {
      written.push_back(lists_[hole.input][hole.element]);
      count = std::clamp(hole.formulas.size(), count, most_formulas_offered);
    }
    std::vector<Candidate> candidates = {{"keep", "keeps " + in_brackets(written), {}, written}};
    candidates[0].fits = [is_fixed = !some_vary_](const Export&, const Node&) { return is_fixed; };
    for (std::size_t nth = 0; nth < count; ++nth) {
      Dims lengths;
      for (const Hole& hole : holes_) lengths.push_back(hole.formulas[std::min(nth, hole.formulas.size() - 1)].length);
      candidates.push_back({nth == 0 ? "formula" : fmt::format("formula-{}", nth + 1),
                            fmt::format("uses {} in place of {}", in_brackets(lengths), in_brackets(written)),
                            {},
                            lengths,
                            Candidate::Likelihood::fallback});
    }
    const Candidate taken = walk_.choose(std::move(candidates), {.doubt = Doubt::strong});
    if (taken.name != "keep") write(taken.numbers);
  }

 private:
  /// The length of the axis that an element is about; 1 for an axis that the node makes.
  Expr axis_length(std::size_t element, std::size_t count) const {
    const Dims& shape = walk_.input(0).shape;
    const auto at = [&shape](int64_t axis) { return shape[normalize_axis(axis, ssize(shape))]; };
    const auto axes = walk_.has_input(3) ? walk_.traced_inputs().constant_ints(3) : std::nullopt;
    const onnx::AttributeProto* axis = proto_.attribute("axis");
    switch (operands_.layout) {
      case Layout::axis_attribute: return at(axis != nullptr ? axis->integers.at(0) : operands_.default_axis);
      case Layout::listed_axes:
      case Layout::every_axis: return axes ? at((*axes)[element % axes->size()]) : shape[element % shape.size()];
      case Layout::output_shape: return count - element <= shape.size() ? shape[shape.size() + element - count] : 1;
      case Layout::new_sides: break;
    }
    return 1;
  }

  bool examine(std::size_t input, std::size_t element) {
    Dims& list = lists_[input];
    const int64_t value = walk_.value_of(list[element]);
    std::vector<Observation> seen = {{walk_.problem.original.symbols, static_cast<double>(value)}};
    for (const Export& other : walk_.problem.others) {
      const Node* counterpart = other.counterparts[walk_.node_index()];
      if (counterpart == nullptr || counterpart->input(input) == absent) continue;
      const auto theirs = other.trace.operands(*counterpart).constant_ints(input);
      if (theirs && theirs->size() == list.size())
        seen.push_back({other.symbols, static_cast<double>((*theirs)[element])});
    }
    const Expr length = axis_length(element, list.size());
    const auto is_that_length = [length](const Observation& one) {
      return static_cast<double>(evaluate(length, one.symbols)) == one.value;
    };
    if (operands_.layout == Layout::output_shape && std::ranges::all_of(seen, is_that_length)) {
      list[element] = length;
      return true;
    }
    const bool is_suspect =
        std::abs(seen[0].value) >= smallest_suspect && (length == 1 || walk_.problem.is_freed(length));
    if (!is_suspect && !varies(seen)) return true;

    const AxisRole by_place = element + 1 == list.size() ? AxisRole::width : AxisRole::height;
    const AxisRole role = length.is_constant() ? by_place : role_of(length);
    std::vector<SizeFormula> formulas = integer_formulas(terms_in_scope(walk_, walk_.input(0).shape, role), seen);
    if (varies(seen)) {
      if (formulas.empty()) return false;
      some_vary_ = true;
    } else {
      std::erase_if(formulas, [](const SizeFormula& formula) { return formula.cost > most_suspect_cost; });
    }
    if (!formulas.empty()) holes_.push_back({input, element, std::move(formulas), varies(seen)});
    // Beside a number that does follow the size, one that stayed the same most likely does not.
    if (some_vary_) std::erase_if(holes_, [](const Hole& hole) { return !hole.varies; });
    return true;
  }

  /// A program treats the height as it does the width, so a form that fits every hole comes first.
  void prefer_shared_forms() {
    const std::vector<Hole> all = holes_;
    const auto is_shared = [&all](const SizeFormula& formula) {
      return formula.cost <= most_suspect_cost && std::ranges::all_of(all, [&formula](const Hole& hole) {
               return std::ranges::count(hole.formulas, formula.form, &SizeFormula::form) != 0;
             });
    };
    for (Hole& hole : holes_) std::stable_partition(hole.formulas.begin(), hole.formulas.end(), is_shared);
  }

  void write(const Dims& lengths) {
    for (std::size_t i = 0; i < holes_.size(); ++i) lists_[holes_[i].input][holes_[i].element] = lengths[i];
    for (const auto& [input, list] : lists_) {
      Fact fact = Fact::of(list);
      fact.shape = walk_.input(input).shape;
      walk_.editor.set_input(input, fact.shape.empty() ? walk_.editor.scalar(list[0]) : walk_.editor.list(list));
      walk_.replace_input(input, std::move(fact), walk_.axes(input));
    }
    walk_.infer();
  }

  Walk& walk_;
  const SizeOperands& operands_;
  const onnx::NodeProto& proto_;
  /// By input.
  std::map<std::size_t, Dims> lists_;
  std::vector<Hole> holes_;
  bool some_vary_ = false;
};

/// A kernel is an attribute, so it cannot be made to follow the size. It can only be pointed out.
void flag_pool_kernel(Walk& walk) {
  const auto window = window_of(walk.problem, walk.node());
  if (!window || !has_freed_side(walk)) return;
  for (std::size_t side = 0; side < 2; ++side) {
    if (window->kernel[side] < smallest_suspect_kernel || window->strides[side] == 1) continue;
    std::vector<Observation> seen = {{walk.problem.original.symbols, static_cast<double>(window->kernel[side])}};
    // If another export has another kernel, the repair is refused in any case.
    for (const Export& other : walk.problem.others) seen.push_back({other.symbols, seen[0].value});
    const std::vector<SizeFormula> formulas = integer_formulas(std::vector{Term{walk.input(0).shape[side + 2]}}, seen);
    if (formulas.empty() || formulas[0].cost > most_suspect_cost) continue;
    walk.choose(
        {{"keep", fmt::format("keeps its kernel {}, though {} may have been {}", in_brackets(to_dims(window->kernel)),
                              window->kernel[side], to_string(formulas[0].length))}},
        {.doubt = Doubt::strong});
    return;
  }
}

}  // namespace

void fill_holes(Walk& walk) {
  const bool is_decided = !walk.decisions.empty() && walk.decisions.back().node == walk.node_index();
  if (!is_decided && walk.node().type.ends_with("Pool")) flag_pool_kernel(walk);
  const SizeOperands* operands = size_operands_of(walk.node());
  if (operands == nullptr || walk.input(0).is_known()) return;
  if (is_decided &&
      (walk.decisions.back().is_stated || !(walk.decisions.back().keeps() || walk.decisions.back().is_contradicted)))
    return;
  HoleFiller filler(walk, *operands);
  if (!filler.find_holes()) return;
  if (is_decided) {
    const Decision& decision = walk.decisions.back();
    if (!filler.some_vary() && decision.is_reported()) return;
    walk.decisions.pop_back();
  }
  filler.fill();
}

bool has_rival_formula(const Walk& walk, const Candidate& candidate) {
  if (size_operands_of(walk.node()) == nullptr) return false;
  const Problem& problem = walk.problem;
  const Dims& input = walk.input(0).shape;
  const Shape output = walk.traced_output();
  const bool is_square = output.size() > 2 && std::adjacent_find(output.begin() + 1, output.end()) != output.end();
  const auto has_rival = [&](Expr length) {
    if (!problem.is_freed(length)) return false;
    std::vector<Observation> seen = {{problem.original.symbols, static_cast<double>(problem.value_of(length))}};
    for (const Export& other : problem.others)
      seen.push_back({other.symbols, static_cast<double>(evaluate(length, other.symbols))});
    return std::ranges::any_of(integer_formulas(terms_in_scope(walk, input), seen), [&](const SizeFormula& rival) {
      // The longer side in place of the height makes sense only where it stands for the width too.
      const bool swaps_sides = is_height_or_width(role_of(length)) && role_of(rival.length) == AxisRole::other;
      return (is_square || !swaps_sides) && problem.differ_somewhere(rival.length, length);
    });
  };
  // A length that only passes through is no choice. But one that a Resize asks for is, even if it changes nothing.
  const auto is_chosen_and_has_rival = [&](Expr length) {
    return (is_resize(walk.node()) || std::ranges::count(input, length) == 0) && has_rival(length);
  };
  return std::ranges::any_of(candidate.shape, is_chosen_and_has_rival) ||
         std::ranges::any_of(candidate.numbers, has_rival);
}

}  // namespace anysize::unfreezer
