// Joins, which require lengths of their inputs to be equal: elementwise operators, Concat and ScatterND. Also Expand
// and Tile, which prepare a tensor for a join.
#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "ops/concat.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

/// An axis of one of the node's inputs.
struct Member {
  std::size_t input;
  std::size_t axis;
};

void insert_sorted(std::vector<OutputAxis>& axes, const OutputAxis& axis) {
  const auto at = std::ranges::lower_bound(axes, axis);
  if (at == axes.end() || *at != axis) axes.insert(at, axis);
}

/// Makes axes that must be equal agree, by constraining the lengths that were chosen and by rebuilding constants.
class Join {
 public:
  explicit Join(Walk& walk) : walk_(walk) {}

  /// The most trusted member leads. Returns the axis that all of them now share.
  Axis unite(const std::vector<Member>& members) {
    const auto less_trusted = [this](const Member& a, const Member& b) { return trust_in(a) < trust_in(b); };
    const Member leader = *std::max_element(members.begin(), members.end(), less_trusted);
    const std::vector<OutputAxis>& leaders_choosers = axis_of(leader).chosen_by;
    Axis united = axis_of(leader);
    const int producer = walk_.problem.uses.producer(walk_.node().inputs[leader.input]);
    for (const Member& member : members) {
      const Axis& axis = axis_of(member);
      bool is_newly_constrained = false;
      for (const OutputAxis& chooser : axis.chosen_by) {
        if (std::ranges::count(leaders_choosers, chooser) != 0) continue;
        // If the leader was computed from the chooser's output, its length is no evidence for that choice.
        if (walk_.problem.depends_on(producer, chooser.first) && leaders_choosers.empty()) continue;
        const LearnedConstraint constraint{united.length, walk_.node_index(),
                                           trust_in(leader) >= Trust::fixed_by_the_graph};
        const auto [known, is_new] = walk_.constraints.emplace(chooser, constraint);
        if (!known->second.is_certain) known->second = constraint;
        if (!constraint.is_certain) insert_sorted(united.chosen_by, chooser);
        const auto hinted = walk_.hints.constraints.find(chooser);
        is_newly_constrained = hinted == walk_.hints.constraints.end() || hinted->second.length != united.length;
      }
      if (axis.length == united.length) continue;
      if (is_newly_constrained || walk_.problem.grow_alike(axis.length, united.length)) {
        wanted(agreed_, member) = united;
      } else if (axis.length.is_constant() &&
                 (walk_.input(member.input).constant || axis.length == 1 || resized_neighbour() != nullptr)) {
        wanted(rebuilt_, member) = united;
      }
    }
    return united;
  }

  /// Runs the node's shape rule on the inputs as they now are.
  void finish() {
    for (const auto& [input, axes] : rebuilt_) {
      if (walk_.input(input).constant) {
        repair_table(walk_, input, axes);
      } else if (const Node* neighbour = resized_neighbour();
                 neighbour != nullptr && !only_repeats(walk_.input(input).shape, axes)) {
        resize_like(*neighbour, input, axes);
      } else {
        repeat_input(walk_, input, axes);
      }
    }
    for (const auto& [input, axes] : agreed_) {
      Axes all = walk_.axes(input);
      for (std::size_t axis = 0; axis < all.size(); ++axis) {
        if (!rebuilt_.contains(input) || !axes[axis].length.is_constant()) all[axis] = axes[axis];
      }
      walk_.replace_input(input, {walk_.input(input).dtype, lengths_of(all)}, all);
    }
    walk_.infer();
  }

 private:
  /// How far a length can be relied on at other sizes, from least to most.
  enum class Trust { frozen_number, chosen_formula, fixed_by_the_graph, derived_formula };

  const Axis& axis_of(const Member& member) const { return walk_.axes(member.input)[member.axis]; }

  Trust trust_in(const Member& member) const {
    const Axis& axis = axis_of(member);
    if (!axis.length.is_constant()) return axis.chosen_by.empty() ? Trust::derived_formula : Trust::chosen_formula;
    return axis.chosen_by.empty() && !walk_.input(member.input).constant ? Trust::fixed_by_the_graph
                                                                         : Trust::frozen_number;
  }

  /// A Resize that makes one input of this Concat. The others may have had one too, dropped because it changed nothing.
  const Node* resized_neighbour() const {
    if (walk_.node().type != "Concat" || walk_.problem.subject().opset() < 11) return nullptr;
    for (const ValueId input : walk_.node().inputs) {
      const int producer = walk_.problem.uses.producer(input);
      if (producer >= 0 && is_resize(walk_.problem.graph().nodes[producer]))
        return &walk_.problem.graph().nodes[producer];
    }
    return nullptr;
  }

  void resize_like(const Node& neighbour, std::size_t input, const Axes& axes) {
    Editor& editor = walk_.editor;
    onnx::NodeProto model = walk_.problem.subject().proto_of(neighbour);
    erase_attribute(model, "axes");
    const Dims shape = lengths_of(axes);
    editor.set_input(input,
                     editor.add("Resize", {walk_.name(input), editor.nothing(), editor.nothing(), editor.list(shape)},
                                model.attributes));
    walk_.record_guess(
        fmt::format("resizes '{}' to {}", walk_.name(input), in_brackets(shape)),
        fmt::format("{} does so beside it, and at the export size it changes nothing", describe(neighbour)));
    walk_.replace_input(input, {walk_.input(input).dtype, shape}, axes);
  }

  Axis& wanted(std::map<std::size_t, Axes>& changes, const Member& member) const {
    return changes.try_emplace(member.input, walk_.axes(member.input)).first->second[member.axis];
  }

  Walk& walk_;
  /// By input: the axes that it can be assumed to have, and those that it must be rebuilt to have.
  std::map<std::size_t, Axes> agreed_;
  std::map<std::size_t, Axes> rebuilt_;
};

/// Whether `axis`, one of those that are `spread` from length 1, is a height or a width. A height precedes its width.
std::optional<AxisRole> side_at(const Walk& walk, const std::vector<std::size_t>& spread, std::size_t axis) {
  const Shape traced = walk.traced_output();
  const auto is_spread_over = [&](std::size_t place, AxisRole role) {
    return std::count(spread.begin(), spread.end(), place) != 0 && !walk.known_lengths(traced[place], role).empty();
  };
  for (std::size_t width = traced.size(); width-- > 1;) {
    if (!is_spread_over(width - 1, AxisRole::height) || !is_spread_over(width, AxisRole::width)) continue;
    return axis == width       ? std::optional(AxisRole::width)
           : axis + 1 == width ? std::optional(AxisRole::height)
                               : std::nullopt;
  }
  if (traced.size() != 4 || axis < 2) return std::nullopt;
  return axis == 2 ? AxisRole::height : AxisRole::width;
}

}  // namespace

bool only_repeats(const Dims& shape, const Axes& wanted) {
  return std::equal(shape.begin(), shape.end(), wanted.begin(),
                    [](Expr length, const Axis& axis) { return length == 1 || length == axis.length; });
}

void repeat_input(Walk& walk, std::size_t input, const Axes& axes) {
  Editor& editor = walk.editor;
  editor.need_opset(8);
  // The input may have been replaced by a formula already.
  const std::string source = editor.edited().inputs[input];
  editor.set_input(input, editor.add("Expand", {source, editor.list(lengths_of(axes))}));
  walk.record(fmt::format("repeats '{}' to {}", walk.name(input), in_brackets(lengths_of(axes))),
              Proof::others_fail_at_other_sizes("its other inputs have that size"));
  walk.replace_input(input, {walk.input(input).dtype, lengths_of(axes)}, axes);
}

void repair_elementwise(Walk& walk) {
  const std::size_t rank = walk.traced_output().size();
  const std::size_t count = walk.node().inputs.size();
  repair_numbers(walk);
  Join join(walk);
  std::map<std::size_t, Axis> united;
  const Shape traced = walk.traced_output();
  for (std::size_t back = 1; back <= rank; ++back) {
    std::vector<Member> members;
    for (std::size_t input = 0; input < count; ++input) {
      if (!walk.has_input(input) || walk.axes(input).size() < back) continue;
      const std::size_t axis = walk.axes(input).size() - back;
      const Expr length = walk.axes(input)[axis].length;
      if (length != 1 && walk.value_of(length) == traced[rank - back]) members.push_back({input, axis});
    }
    if (members.size() > 1) united[rank - back] = join.unite(members);
  }
  join.finish();
  for (auto& [axis, structure] : united) {
    if (walk.output_axes()[axis].length == structure.length) walk.output_axes()[axis] = std::move(structure);
  }
}

void repair_concat(Walk& walk) {
  const int64_t rank = walk.input(0).rank();
  const int64_t along = normalize_axis(dynamic_cast<const Concat&>(*walk.node().op).axis, rank);
  repair_numbers(walk);
  Join join(walk);
  Axes axes(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    std::vector<Member> members;
    for (std::size_t input = 0; input < walk.node().inputs.size(); ++input) {
      members.push_back({input, static_cast<std::size_t>(axis)});
    }
    if (axis != along) axes[axis] = join.unite(members);
  }
  join.finish();
  axes[along] = {walk.output_axes()[along].length};
  for (std::size_t input = 0; input < walk.node().inputs.size() && !axes[along].length.is_constant(); ++input) {
    const Axis& piece = walk.axes(input)[along];
    if (piece.pieces.empty()) axes[along].pieces.push_back({piece.length, piece.factors});
    axes[along].pieces.insert(axes[along].pieces.end(), piece.pieces.begin(), piece.pieces.end());
  }
  if (lengths_of(axes) == lengths_of(walk.output_axes())) walk.output_axes() = std::move(axes);
}

void repair_scatter(Walk& walk) {
  repair_canvas(walk);
  if (repair_assignment(walk)) return;
  Join join(walk);
  for (std::size_t axis = 0; axis + 1 < walk.axes(1).size(); ++axis) join.unite({{1, axis}, {2, axis}});
  // An assignment to a slice of a tensor of zeros, say: the axes that the slice spans whole are the tensor's own.
  if (walk.input(0).constant && walk.axes(0).size() == walk.axes(2).size()) {
    for (std::size_t axis = 0; axis < walk.axes(0).size(); ++axis) {
      if (walk.axes(0)[axis].length == walk.value_of(walk.axes(2)[axis].length)) join.unite({{0, axis}, {2, axis}});
    }
  }
  join.finish();
}

void repair_scatter_elements(Walk& walk) {
  repair_lone_table(walk, 0);
  Join join(walk);
  if (walk.input(0).shape[0] == walk.value_of(walk.input(1).shape[0])) join.unite({{0, 0}, {1, 0}});
  join.finish();
}

void repair_layer_norm(Walk& walk) {
  const std::size_t rank = walk.axes(0).size();
  Join join(walk);
  for (const std::size_t input : {1, 2}) {
    for (std::size_t back = 1; walk.has_input(input) && back <= std::min(rank, walk.axes(input).size()); ++back) {
      const std::size_t axis = walk.axes(input).size() - back;
      if (walk.axes(input)[axis].length != 1) join.unite({{0, rank - back}, {input, axis}});
    }
  }
  join.finish();
}

void repair_recurrent(Walk& walk) {
  const onnx::AttributeProto* layout = walk.problem.subject().proto_of(walk.node()).attribute("layout");
  const std::size_t batch = layout != nullptr && layout->integers == Shape{1} ? 0 : 1;
  Join join(walk);
  for (const std::size_t initial_state : {5, 6}) {
    if (walk.has_input(initial_state)) join.unite({{0, batch}, {initial_state, batch}});
  }
  join.finish();
}

void repair_expand(Walk& walk) {
  repair_lone_table(walk, 0);
  const auto written = walk.operands().ints(1);
  if (!written) return;
  const bool is_tile = walk.node().type == "Tile";
  const Shape traced = walk.traced_output();
  const std::size_t rank = traced.size();
  Axes input = walk.axes(0);
  input.insert(input.begin(), rank - input.size(), Axis{1});
  Dims argument = *written;
  argument.insert(argument.begin(), rank - argument.size(), 1);

  // An axis that is free in the input needs no target. One that is spread from 1 may be spread over a side.
  Dims kept = argument;
  Dims shape;
  std::vector<std::size_t> spread;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Expr length = input[axis].length;
    if (!is_tile && !length.is_constant() && argument[axis] == walk.value_of(length)) kept[axis] = 1;
    if (length == 1 && argument[axis].is_constant() && traced[axis] > 1) spread.push_back(axis);
    shape.push_back(is_tile || length == 1 ? length * kept[axis] : length);
  }
  if (kept == argument && spread.empty()) return;

  std::vector<Candidate> candidates;
  Justification why;
  if (spread.empty()) why.proof = Proof::others_fail_at_other_sizes("its input has those axes already");
  const auto offer = [&](const char* name, auto length_of) {
    Candidate candidate{name, "", shape, kept};
    for (const std::size_t axis : spread)
      candidate.numbers[axis] = candidate.shape[axis] = length_of(axis).value_or(shape[axis]);
    candidate.meaning = "repeats its input to " + in_brackets(candidate.shape);
    if (candidate.numbers == argument) candidate.name = "keep";
    candidates.push_back(std::move(candidate));
  };
  const auto earlier = [&](std::optional<AxisRole> role, std::size_t axis) {
    const Dims known = walk.known_lengths(traced[axis], role);
    return known.empty() ? std::nullopt : std::optional(known.back());
  };
  const auto is_constrained = [&walk](std::size_t axis) {
    return walk.constraint(static_cast<int64_t>(axis)) != nullptr;
  };
  offer("follow", [&](std::size_t axis) -> std::optional<Expr> {
    if (is_constrained(axis)) return walk.constraint(static_cast<int64_t>(axis))->length;
    const std::optional<AxisRole> side = side_at(walk, spread, axis);
    return side ? earlier(side, axis) : std::nullopt;
  });
  offer("fixed", [](std::size_t) { return std::optional<Expr>(); });
  offer("earlier", [&](std::size_t axis) { return earlier(std::nullopt, axis); });
  if (!spread.empty() && std::all_of(spread.begin(), spread.end(), is_constrained)) {
    const LearnedConstraint& constraint = *walk.constraint(static_cast<int64_t>(spread[0]));
    if (constraint.is_certain) why.proof = walk.proof_by(constraint);
  }
  const auto is_first = [&candidates](const Candidate& candidate) { return candidate.shape == candidates[0].shape; };
  if (std::ranges::all_of(candidates, is_first)) why.doubt = Doubt::none;
  const Candidate taken = walk.choose(std::move(candidates), why);
  if (taken.name != "keep") walk.editor.set_list(1, taken.numbers);
  // A constant that stays one can still be rebuilt as a table where it is joined.
  if (taken.name == "keep" && walk.input(0).constant) return;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (taken.shape[axis] != input[axis].length) input[axis] = walk.structure_of(taken.shape[axis]);
  }
  for (const std::size_t axis : spread) input[axis].chosen_by = {{walk.node_index(), static_cast<int64_t>(axis)}};
  walk.set_output(0, std::move(input));
}

}  // namespace anysize::unfreezer
