// Reshape, Flatten and Squeeze.
//
// A Reshape leaves the elements in order, so its output is the input's factors, grouped anew. [N, 64, H*W] has the
// factors N, 64, H, W; if those were 1, 64, 14, 14, the target [1, 8, 8, 14, 14] can only be [N, 8, 8, H, W].
#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "base/indexing.h"
#include "ops/reshape.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

struct GroupingStyle {
  /// Whether merged axes count as one factor.
  bool coarse = false;
  /// Where a free length is split in two: whether the outer part is the fixed one.
  bool fixed_outer = false;
  /// Where a free length of 1 lies between two axes of the target: whether it joins the earlier.
  bool ones_join_earlier = false;
};

/// Groups an input's factors, in order, into the axes of a target.
class FactorGrouper {
 public:
  FactorGrouper(const Walk& walk, const Shape& target, GroupingStyle style)
      : walk_(walk), target_(target), style_(style) {
    for (const Axis& axis : walk.axes(0)) {
      for (const Expr factor : style.coarse ? Dims{axis.length} : axis.all_factors()) push(queue_, factor);
    }
  }

  std::optional<Axes> group() {
    std::vector<std::deque<Expr>> groups(target_.size());
    for (std::size_t axis = 0; axis < target_.size(); ++axis) {
      if (target_[axis] == 1) {
        if (!queue_.empty() && front_value() == 1 && !belongs_later(axis)) take(groups[axis]);
        continue;
      }
      if (!fill(groups[axis], target_[axis])) return std::nullopt;
      const bool next_is_one = axis + 1 < target_.size() && target_[axis + 1] == 1;
      while (style_.ones_join_earlier && !next_is_one && !queue_.empty() && front_value() == 1) take(groups[axis]);
    }
    while (!queue_.empty() && !groups.empty()) take(groups.back());
    if (!queue_.empty()) return std::nullopt;
    Axes axes;
    for (const std::deque<Expr>& factors : groups) axes.push_back(axis_from({factors.begin(), factors.end()}));
    return axes;
  }

  /// Whether a free length was split, where either part could be the fixed one.
  bool has_split() const { return has_split_; }

 private:
  static void push(std::deque<Expr>& list, Expr factor) {
    if (factor.is_constant() && !list.empty() && list.back().is_constant()) {
      list.back() *= factor;
    } else if (factor != 1) {
      list.push_back(factor);
    }
  }

  int64_t front_value() const { return walk_.value_of(queue_.front()); }
  void take(std::deque<Expr>& factors) {
    push(factors, queue_.front());
    queue_.pop_front();
  }

  /// Among several target axes of length 1, the batch takes the first and the sides the last: [N, 1, H, W].
  bool belongs_later(std::size_t axis) const {
    if (role_of(queue_.front()) == AxisRole::batch) return false;
    std::size_t ones = 0;
    std::size_t room = 0;
    while (ones < queue_.size() && walk_.value_of(queue_[ones]) == 1) ++ones;
    while (axis + room < target_.size() && target_[axis + room] == 1) ++room;
    return room > ones;
  }

  bool fill(std::deque<Expr>& factors, int64_t wanted) {
    while (wanted > 1) {
      if (queue_.empty()) return false;
      const int64_t value = front_value();
      if (wanted % value == 0) {
        wanted /= value;
        take(factors);
        continue;
      }
      if (value % wanted != 0) return false;
      const Expr whole = queue_.front();
      has_split_ = has_split_ || !whole.is_constant();
      push(factors, style_.fixed_outer ? Expr(wanted) : floor_div(whole, value / wanted));
      queue_.front() = style_.fixed_outer ? floor_div(whole, wanted) : Expr(value / wanted);
      wanted = 1;
    }
    return true;
  }

  Axis axis_from(const Dims& factors) const {
    const Expr length = product(factors);
    for (const Axis& axis : walk_.axes(0)) {
      if (!length.is_constant() && axis.length == length && (factors.size() == 1 || axis.factors == factors))
        return axis;
    }
    if (factors.size() <= 1) return walk_.structure_of(length);
    return {length, factors};
  }

  const Walk& walk_;
  const Shape& target_;
  GroupingStyle style_;
  std::deque<Expr> queue_;
  bool has_split_ = false;
};

/// For a Reshape that ignores the order of the elements: each free factor goes where the target has its value.
std::optional<Axes> match_by_value(const Walk& walk, const Shape& target) {
  Dims free;
  for (const Axis& axis : walk.axes(0)) {
    for (const Expr factor : axis.all_factors()) {
      if (!factor.is_constant()) free.push_back(factor);
    }
  }
  Axes axes;
  for (const int64_t length : target) axes.push_back({length});
  for (auto factor = free.rbegin(); factor != free.rend(); ++factor) {
    const int64_t value = walk.value_of(*factor);
    auto place = std::find_if(axes.rbegin(), axes.rend(), [value](const Axis& axis) { return axis.length == value; });
    if (!axes.empty() && role_of(*factor) == AxisRole::batch && axes[0].length == value) place = axes.rend() - 1;
    if (place == axes.rend()) return std::nullopt;
    *place = {*factor};
  }
  return axes;
}

/// [..., 1, h, 1, w, ...] may be a map that was cut into windows, of which it was just one at the export size.
std::optional<Axes> as_single_window(const Walk& walk, Axes axes) {
  for (std::size_t at = 0; at + 4 <= axes.size(); ++at) {
    const auto is_side = [&](std::size_t offset, AxisRole role) {
      return axes[at + offset].length == 1 && role_of(axes[at + offset + 1].length) == role;
    };
    if (axes.size() < 5 || !is_side(0, AxisRole::height) || !is_side(2, AxisRole::width)) continue;
    for (const std::size_t place : {at, at + 2}) {
      const int64_t window = walk.value_of(axes[place + 1].length);
      axes[place] = {floor_div(axes[place + 1].length, window)};
      axes[place + 1] = {window};
    }
    return axes;
  }
  return std::nullopt;
}

/// The lengths that the file's own target gives, with -1 where it says so.
Dims written_target(const Walk& walk, Dims target) {
  if (dynamic_cast<const Reshape&>(*walk.node().op).allow_zero) return target;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis] == 0) target[axis] = walk.input(0).shape.at(axis);
  }
  return target;
}

void write_target(Walk& walk, Dims shape) {
  const Dims& input = walk.input(0).shape;
  // Where a length may not divide, a -1 would absorb the remainder in silence, and the Reshape must fail instead.
  const bool always_fits = product(shape) == product(input);
  for (std::size_t axis = 0; axis < std::min(shape.size(), input.size()); ++axis) {
    if (!shape[axis].is_constant() && shape[axis] == input[axis]) shape[axis] = 0;
  }
  const auto is_free = [](Expr length) { return !length.is_constant(); };
  if (always_fits && std::count_if(shape.begin(), shape.end(), is_free) == 1) {
    *std::find_if(shape.begin(), shape.end(), is_free) = -1;
  }
  erase_attribute(walk.editor.edited(), "allowzero");
  walk.editor.set_list(1, shape);
}

/// Returns whether there was any candidate. With `trusts_formulas`, each agrees with the lengths that the file
/// computes.
bool choose_target(Walk& walk, const Dims& given, bool trusts_formulas) {
  using Likelihood = Candidate::Likelihood;
  const Shape target = walk.traced_output();
  const Dims written = written_target(walk, given);
  // The file's own formulas leave out the padding that was added to whole windows, so only exact equality will do.
  const bool is_filled = walk.fillings.lower_bound(walk.node_index()) != walk.fillings.end();
  const auto is_as_written = [&](const Dims& shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const bool agrees =
          is_filled ? written[axis] == shape[axis] : walk.problem.grow_alike(written[axis], shape[axis]);
      if (written[axis] != -1 && !agrees) return false;
    }
    return true;
  };

  std::vector<Candidate> candidates;
  std::vector<Axes> structures;
  const auto offer = [&](const char* name, const std::optional<Axes>& axes, Likelihood likelihood) {
    if (!axes) return;
    const Dims shape = lengths_of(*axes);
    for (std::size_t axis = 0; axis < shape.size() && trusts_formulas; ++axis) {
      if (!written[axis].is_constant() && !walk.problem.grow_alike(written[axis], shape[axis])) return;
    }
    candidates.push_back(
        {is_as_written(shape) ? "keep" : name, "reshapes to " + in_brackets(shape), shape, {}, likelihood});
    structures.push_back(*axes);
  };

  GroupingStyle style;
  if (!FactorGrouper(walk, target, style).group()) style.coarse = true;
  FactorGrouper grouper(walk, target, style);
  std::optional<Axes> in_order = grouper.group();
  // A batch of one could join any axis. If the file's target has a -1 that can take it, it belongs there.
  const std::optional<Axes> batch_inside = FactorGrouper(walk, target, {style.coarse, false, true}).group();
  if (in_order && batch_inside && !is_as_written(lengths_of(*in_order)) && is_as_written(lengths_of(*batch_inside)))
    in_order = batch_inside;
  const std::optional<Axes> single = in_order ? as_single_window(walk, *in_order) : std::nullopt;
  std::vector<FilledWindows> ways;
  if (in_order && (to_shape(given) || !walk.fillings.empty()))
    ways = ways_to_fill_windows(walk, single.value_or(*in_order));
  for (const FilledWindows& way : ways) {
    candidates.push_back(way.candidate);
    structures.push_back(way.axes);
  }
  offer("windows", single, Likelihood::likely);
  const bool is_sole = in_order && !grouper.has_split() && candidates.empty();
  offer(grouper.has_split() ? "blocks" : "follow", in_order, Likelihood::likely);
  const bool is_proved = is_sole && trusts_formulas && !candidates.empty();
  offer("parts", FactorGrouper(walk, target, {style.coarse, true, false}).group(), Likelihood::likely);
  offer("batch-inside", batch_inside, Likelihood::fallback);
  offer("whole-axes", FactorGrouper(walk, target, {true, false, false}).group(), Likelihood::fallback);
  offer("by-value", match_by_value(walk, target), Likelihood::fallback);
  if (candidates.empty()) return false;

  Justification why;
  if (is_proved) why.proof = Proof::others_mix_pixels("the element count and the axes' origins force it");
  const Candidate taken = walk.choose(candidates, why);
  const auto same = [&taken](const Axes& axes) { return lengths_of(axes) == taken.shape; };
  Axes axes = *std::find_if(structures.begin(), structures.end(), same);
  for (const FilledWindows& way : ways) {
    if (way.candidate.name == taken.name) fill_windows(walk, way.filling);
  }
  if (taken.name != "keep") write_target(walk, taken.shape);
  for (std::size_t axis = 0; axis < axes.size() && taken.name == "keep"; ++axis) {
    if (written[axis] != -1 && written[axis] != axes[axis].length) axes[axis] = walk.structure_of(written[axis]);
  }
  walk.set_output(0, std::move(axes));
  return true;
}

}  // namespace

void repair_reshape(Walk& walk) {
  const auto given = walk.operands().ints(1);
  if (!given || element_count(walk.traced_output()) == 0 || to_shape(walk.input(0).shape)) return;
  undo_filling(walk);
  // A formula may itself hold a frozen number, as in H + 2 for a side that was padded.
  if (!choose_target(walk, *given, true)) choose_target(walk, *given, false);
}

bool become_reshape(Walk& walk) {
  const Shape target = walk.traced_output();
  FactorGrouper grouper(walk, target, {});
  const std::optional<Axes> axes = grouper.group();
  if (!axes || grouper.has_split()) return false;
  walk.editor.become("Reshape", {walk.name(0)});
  write_target(walk, lengths_of(*axes));
  walk.record("reshapes to " + in_brackets(lengths_of(*axes)),
              Proof::others_mix_pixels("it takes every element, in order"));
  walk.set_output(0, *axes);
  return true;
}

void repair_flatten(Walk& walk) {
  const Axes input = walk.axes(0);
  int64_t border = dynamic_cast<const Flatten&>(*walk.node().op).axis;
  if (border < 0) border += ssize(input);
  walk.infer();
  for (int64_t side = 0; side < 2; ++side) {
    Dims factors;
    for (int64_t axis = side == 0 ? 0 : border; axis < (side == 0 ? border : ssize(input)); ++axis) {
      for (const Expr factor : input[axis].all_factors()) factors.push_back(factor);
    }
    if (factors.size() > 1) walk.output_axes()[side].factors = factors;
  }
}

void repair_squeeze(Walk& walk) {
  if (walk.has_input(1) || to_shape(walk.input(0).shape)) return;
  // With no list of axes, it would drop a batch of one and keep a batch of two.
  Axes kept;
  Dims dropped;
  for (const Axis& axis : walk.axes(0)) {
    if (walk.value_of(axis.length) != 1) {
      kept.push_back(axis);
    } else if (axis.length.is_constant()) {
      dropped.emplace_back(&axis - walk.axes(0).data());
    } else {
      walk.give_up(fmt::format("drops an axis of length {}", to_string(axis.length)), "",
                   role_of(axis.length) == AxisRole::batch);
    }
  }
  if (dropped.empty()) {
    walk.editor.become("Identity", {walk.name(0)});
  } else {
    walk.editor.set_list(1, dropped, "axes", 13);
  }
  walk.record("drops the axes " + in_brackets(dropped) + " and no others",
              Proof::others_fail_at_other_sizes("the nodes after it need that rank"));
  walk.set_output(0, std::move(kept));
}

}  // namespace anysize::unfreezer
