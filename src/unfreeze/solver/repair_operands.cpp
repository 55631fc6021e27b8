// The lists of integers that operators take, and that may hold sizes: bounds, counts, pads and output shapes.
#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "base/dtype.h"
#include "base/fail.h"
#include "unfreeze/solver/holes.h"
#include "unfreeze/solver/repair_rules.h"
#include "unfreeze/solver/spans.h"

namespace anysize::unfreezer {
namespace {

// A longer list of indices is a table.
constexpr std::size_t most_single_indices = 8;

/// Which axis of the node's first input each element of an operand is about.
enum class Layout { listed_axes, one_axis, output_shape, new_sides };

struct SizeOperands {
  Layout layout;
  std::vector<std::size_t> inputs;
  int bias = bias::count;
  int64_t default_axis = 0;
};

constexpr double smallest_suspect_count = 2;

const SizeOperands* size_operands_of(const Node& node) {
  static const std::map<std::string, SizeOperands> table = {
      {"Slice", {Layout::listed_axes, {1, 2, 4}}},
      {"TopK", {Layout::one_axis, {1}, bias::count, -1}},
      {"Split", {Layout::one_axis, {1}}},
      {"Gather", {Layout::one_axis, {1}, bias::position}},
      {"DFT", {Layout::one_axis, {1}, bias::size, 1}},
      {"Pad", {Layout::listed_axes, {1}}},
      {"Tile", {Layout::listed_axes, {1}}},
      {"Expand", {Layout::output_shape, {1}}},
      {"Resize", {Layout::output_shape, {3}}},
      {"MaxUnpool", {Layout::output_shape, {2}, bias::size}},
      {"Col2Im", {Layout::new_sides, {1}, bias::size}},
      {"AffineGrid", {Layout::new_sides, {1}, bias::size}},
      {"OneHot", {Layout::new_sides, {1}}},
      {"NonMaxSuppression", {Layout::new_sides, {2}}},
  };
  const auto found = table.find(node.type);
  return found != table.end() ? &found->second : nullptr;
}

class OperandRepair {
 public:
  OperandRepair(Walk& walk, const SizeOperands& operands)
      : walk_(walk), operands_(operands), proto_(walk.problem.subject().proto_of(walk.node())) {}

  void repair() {
    if (!find_holes()) return;
    const auto shape_with = [this](const Dims& values) { return this->shape_with(values); };
    Holes holes{holes_, operands_.bias, shape_with};
    // An unpool goes back to the size of what was pooled.
    const int pool = walk_.node().type == "MaxUnpool" ? walk_.problem.uses.producer(walk_.node().inputs[1]) : -1;
    if (pool >= 0) holes.measured = walk_.problem.graph().nodes[pool].input(0);
    const bool is_a_count = walk_.node().type == "TopK";
    if (is_a_count) holes.smallest_suspect = smallest_suspect_count;
    const std::optional<Dims> values = fill_spans(walk_, holes, spans());
    if (!values) return is_a_count ? doubt_the_count() : void();
    for (auto& [input, fact] : operands_with(*values)) {
      const Dims list = Operands({&fact}).ints(0).value();
      const std::string made = fact.shape.empty() ? walk_.editor.scalar(list[0]) : walk_.editor.list(list);
      walk_.editor.set_input(input, fact.dtype == DType::int64 ? made : walk_.editor.cast(made, fact.dtype));
      walk_.replace_input(input, std::move(fact), walk_.axes(input));
    }
    if (const auto sliced = slice_shape(*values)) {
      Axes axes = walk_.axes(0);
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis].length != (*sliced)[axis]) axes[axis] = walk_.structure_of((*sliced)[axis]);
      }
      walk_.set_output(0, std::move(axes));
    } else {
      walk_.infer();
    }
    walk_.mark_new_lengths_as_chosen();
  }

 private:
  /// A share of the pixels may be any share, so no formula need fit.
  void doubt_the_count() {
    const Hole& count = holes_[0];
    if (walk_.own_decision() == nullptr && count.seen.size() == 1 && walk_.problem.is_freed(count.along) &&
        count.seen[0].value >= smallest_suspect_count)
      walk_.choose({{"keep", fmt::format("keeps its count of {}", count.seen[0].value)}});
  }

  /// The pairs of holes that bound a cut, or that pad one axis.
  std::vector<Span> spans() const {
    const bool is_pad = walk_.node().type == "Pad";
    std::vector<Span> spans;
    for (std::size_t first = 0; first < places_.size() && (is_pad || walk_.node().type == "Slice"); ++first) {
      const auto [input, element] = places_[first];
      const auto partner = is_pad ? std::pair(input, element + lists_.at(1).size() / 2) : std::pair(input + 1, element);
      const auto second = static_cast<std::size_t>(std::ranges::find(places_, partner) - places_.begin());
      if (input == 1 && second < places_.size()) spans.push_back({first, second, is_pad});
    }
    return spans;
  }

  bool find_holes() {
    for (const std::size_t input : operands_.inputs) {
      // In an old opset the operand is an attribute, which cannot be computed.
      if (!walk_.has_input(input) || input >= proto_.inputs.size()) continue;
      const auto list = is_float(walk_.input(input).dtype) ? std::nullopt : walk_.operands().ints(input);
      if (!list || walk_.input(input).rank() > 1) return false;
      if (walk_.node().type == "Gather" && list->size() > most_single_indices) return false;
      lists_[input] = *list;
      // The last part of a Split is what the others leave.
      const std::size_t derived = walk_.node().type == "Split" ? 1 : 0;
      for (std::size_t element = 0; element + derived < list->size(); ++element) {
        if ((*list)[element].is_constant()) add_hole(input, element);
      }
    }
    return !holes_.empty();
  }

  void add_hole(std::size_t input, std::size_t element) {
    Dims& list = lists_[input];
    const std::optional<int64_t> axis = axis_of(element, list.size());
    Hole hole{.along = axis ? walk_.input(0).shape[*axis] : 1};
    hole.seen = observe(walk_, [&](const Export& file, const Node& node) -> std::optional<double> {
      if (&node == &walk_.node()) return walk_.value_of(list[element]);
      const auto values = node.input(input) != absent ? file.trace.operands(node).constant_ints(input) : std::nullopt;
      return values && values->size() == list.size() ? std::optional<double>((*values)[element]) : std::nullopt;
    });
    // An end that no axis reaches stands for the end of any.
    if (std::abs(hole.seen[0].value) >= std::numeric_limits<int32_t>::max()) return;
    const bool is_resized = is_resize(walk_.node()) && walk_.problem.is_freed(hole.along);
    const auto is_that_length = [&hole](const Observation& one) {
      return static_cast<double>(evaluate(hole.along, one.symbols)) == one.value;
    };
    if (operands_.layout == Layout::output_shape && !is_resized && std::ranges::all_of(hole.seen, is_that_length)) {
      list[element] = hole.along;
      return;
    }
    const AxisRole by_place = element + 1 == list.size() ? AxisRole::width : AxisRole::height;
    hole.side = hole.along.is_constant() && list.size() > 1 ? by_place : role_of(hole.along);
    holes_.push_back(std::move(hole));
    places_.emplace_back(input, element);
  }

  /// The axis of the first input that an element of a list is about; none for one that the node makes.
  std::optional<int64_t> axis_of(std::size_t element, std::size_t count) const {
    const int64_t rank = walk_.input(0).rank();
    const auto listed = [this](std::size_t input) {
      return walk_.has_input(input) ? walk_.traced_inputs().constant_ints(input) : std::nullopt;
    };
    const auto place = static_cast<int64_t>(element);
    switch (operands_.layout) {
      case Layout::one_axis: {
        if (const onnx::AttributeProto* axis = proto_.attribute("axis"))
          return normalize_axis(axis->integers.at(0), rank);
        const bool takes_axis = walk_.node().type == "DFT" && walk_.problem.subject().opset() >= 20;
        return normalize_axis(takes_axis ? listed(2).value_or(Shape{-2}).at(0) : operands_.default_axis, rank);
      }
      case Layout::listed_axes: {
        const auto axes = listed(3);
        return axes ? normalize_axis((*axes)[element % axes->size()], rank) : place % rank;
      }
      case Layout::output_shape: {
        const int64_t axis = rank + place - static_cast<int64_t>(count);
        return axis >= 0 ? std::optional(axis) : std::nullopt;
      }
      case Layout::new_sides: break;
    }
    return std::nullopt;
  }

  /// By input: the lists with these values in their holes.
  std::map<std::size_t, Dims> lists_with(const Dims& values) const {
    std::map<std::size_t, Dims> lists = lists_;
    for (std::size_t i = 0; i < places_.size(); ++i) lists[places_[i].first][places_[i].second] = values[i];
    if (walk_.node().type == "Split") {
      Dims& parts = lists[1];
      parts.back() = std::accumulate(parts.begin(), parts.end() - 1, holes_[0].along, std::minus());
    }
    return lists;
  }

  /// The shape rule would clamp each bound, and so hide that the two parts of a roll add up to the side again.
  std::optional<Dims> slice_shape(const Dims& values) const {
    if (walk_.node().type != "Slice") return std::nullopt;
    std::map<std::size_t, Dims> lists = lists_with(values);
    Dims shape = walk_.input(0).shape;
    for (std::size_t i = 0; i < lists[1].size(); ++i) {
      Expr& length = shape[axis_of(i, lists[1].size()).value()];
      const Expr step = lists.contains(4) ? lists[4][i] : 1;
      if (walk_.value_of(step) < 1) return std::nullopt;
      const auto position = [&](Expr bound) {
        const int64_t traced = walk_.value_of(bound);
        const bool is_beyond = std::abs(traced) > walk_.value_of(length);
        return traced < 0 ? (is_beyond ? 0 : length + bound) : is_beyond ? length : bound;
      };
      length = ceil_div(position(lists[2][i]) - position(lists[1][i]), max(step, 1));
    }
    return shape_at(shape, walk_.problem.original.symbols) == walk_.traced_output() ? std::optional(shape)
                                                                                    : std::nullopt;
  }

  Dims shape_with(const Dims& values) const {
    const std::optional<Dims> sliced = slice_shape(values);
    return sliced ? *sliced : walk_.shape_with(operands_with(values));
  }

  std::map<std::size_t, Fact> operands_with(const Dims& values) const {
    std::map<std::size_t, Fact> facts;
    for (const auto& [input, list] : lists_with(values)) {
      const Fact& old = walk_.input(input);
      Fact& fact = facts[input] = {old.dtype, old.shape, {}, std::vector<Scalar>(list.begin(), list.end())};
      fact.constant = to_constant(old.dtype, to_shape(old.shape).value(), *fact.elements);
    }
    return facts;
  }

  Walk& walk_;
  const SizeOperands& operands_;
  const onnx::NodeProto& proto_;
  /// By input.
  std::map<std::size_t, Dims> lists_;
  std::vector<Hole> holes_;
  /// Of each hole: its input, and its place in that list.
  std::vector<std::pair<std::size_t, std::size_t>> places_;
};

}  // namespace

bool takes_sizes(const Node& node) { return size_operands_of(node) != nullptr || node.type.ends_with("Pool"); }

void repair_size_operands(Walk& walk) {
  const SizeOperands* operands = size_operands_of(walk.node());
  if (operands == nullptr) return;
  // Arithmetic on shapes picks and joins lengths, and holds none of its own.
  const bool is_on_shapes = walk.input(0).is_known() && walk.node().type != "Expand" && walk.node().type != "Tile";
  if (!is_on_shapes) OperandRepair(walk, *operands).repair();
}

}  // namespace anysize::unfreezer
