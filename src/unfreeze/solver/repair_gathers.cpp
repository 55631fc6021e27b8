// Gather with constant indices, along an axis that has been freed.
#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "ops/gather.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

/// Indices that are floor((`first` + each of their own positions times its step) / `divisor`).
struct Progression {
  Dims counts;
  Expr first = 0;
  Dims steps;
  Expr divisor = 1;

  Shape at(std::span<const int64_t> symbols) const {
    const int64_t start = evaluate(first, symbols);
    const int64_t whole = std::max<int64_t>(evaluate(divisor, symbols), 1);
    const Shape strides = shape_at(steps, symbols);
    Shape values;
    for_each_index(shape_at(counts, symbols),
                   [&](const Shape& index, int64_t) { values.push_back((start + offset_of(index, strides)) / whole); });
    return values;
  }

  std::string write(Editor& editor) const {
    std::string sum = editor.scalar(first);
    for (int64_t axis = 0; axis < ssize(counts); ++axis) {
      const std::string ramp = editor.ramp(counts[axis], axis, ssize(counts));
      sum = editor.add("Add", {sum, editor.add("Mul", {ramp, editor.scalar(steps[axis])})});
    }
    return divisor == 1 ? sum : editor.add("Div", {sum, editor.scalar(divisor)});
  }
};

class GatherRepair {
 public:
  explicit GatherRepair(Walk& walk)
      : walk_(walk),
        along_(normalize_axis(dynamic_cast<const Gather&>(*walk.node().op).axis, walk.input(0).rank())),
        axis_(walk.axes(0)[along_]),
        length_(walk.value_of(axis_.length)),
        shape_(walk.input(1).constant.shape()),
        values_(read_as<int64_t>(walk.input(1).constant)) {}

  void repair() {
    if (values_.empty() || axis_.length.is_constant()) return;
    Shape in_order(values_.size());
    std::iota(in_order.begin(), in_order.end(), 0);
    if (length_ > 1 && ssize(values_) == length_ && values_ == in_order && become_reshape(walk_)) return;
    if (role_of(axis_.length) == AxisRole::batch) walk_.give_up("picks single items of the batch", "", true);
    if (values_.size() == 1) return repair_single_index();

    walk_.infer();
    offer_even_steps();
    if (shape_.size() == 1) offer_resamplings();
    if (candidates_.empty() && 2 * ssize(values_) > length_)
      walk_.give_up_on_indices("picks positions from a table that follows no pattern which anysize knows");
    Candidate keep{"keep", "keeps its indices", lengths_of(walk_.output_axes()), {-1}};
    keep.fits = [values = values_](const Export& other, const Node& counterpart) {
      return indices_in(other, counterpart).value_or(values) == values;
    };
    candidates_.insert(2 * std::ranges::max(values_) >= length_ ? candidates_.end() : candidates_.begin(), keep);
    // A list of indices may have been worked out in any way.
    const Candidate taken = walk_.choose(std::move(candidates_), {.has_unlisted_rival = true});
    if (taken.name == "keep") return;
    walk_.editor.set_input(1, progressions_[walk_.value_of(taken.numbers[0])].write(walk_.editor));
    Axes axes = walk_.output_axes();
    for (std::size_t axis = along_; axis < along_ + shape_.size(); ++axis) axes[axis] = {taken.shape[axis]};
    walk_.set_output(0, std::move(axes));
  }

 private:
  static std::optional<Shape> indices_in(const Export& file, const Node& node) {
    const Tensor& indices = file.trace.facts[node.inputs[1]].constant;
    return indices ? std::optional(read_as<int64_t>(indices)) : std::nullopt;
  }

  void repair_single_index() {
    const int64_t index = values_[0];
    if (index <= 0 || boundary_at(walk_, axis_, index).value_or(axis_.length) == index) return;
    walk_.infer();
    const Candidate keep{"keep", "keeps its indices", lengths_of(walk_.output_axes()), {0}};
    const Candidate from_end{"from-end", fmt::format("takes element {}", index - length_), keep.shape, {1}};
    const auto candidates = index == length_ - 1 ? std::vector{from_end, keep} : std::vector{keep, from_end};
    if (walk_.choose(candidates, {.doubt = Doubt::strong}).name == "keep") return;
    walk_.editor.set_input(1, walk_.editor.constant(make_tensor(DType::int64, shape_, Shape{index - length_})));
  }

  void offer(const char* name, std::string_view how, const Progression& progression) {
    if (progression.at(walk_.problem.original.symbols) != values_) return;
    Candidate candidate{name,
                        fmt::format("takes {} elements, {}", in_brackets(progression.counts), how),
                        lengths_of(walk_.output_axes()),
                        {ssize(progressions_)}};
    std::ranges::copy(progression.counts, candidate.shape.begin() + along_);
    candidate.fits = [progression](const Export& other, const Node& counterpart) {
      const std::optional<Shape> theirs = indices_in(other, counterpart);
      return !theirs || theirs == progression.at(other.symbols);
    };
    candidates_.push_back(std::move(candidate));
    progressions_.push_back(progression);
  }

  /// Fixed steps along each axis of the indices, as those of an unfold have. The one that spans most grows.
  void offer_even_steps() {
    const Shape strides = dense_strides(shape_);
    Shape steps;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis)
      steps.push_back(shape_[axis] > 1 ? values_[strides[axis]] - values_[0] : 0);
    std::size_t runs = 0;
    const auto reach = [&](std::size_t axis) { return std::abs(steps[axis]) * (shape_[axis] - 1); };
    for (std::size_t axis = 1; axis < shape_.size(); ++axis) runs = reach(axis) > reach(runs) ? axis : runs;
    const int64_t step = std::abs(steps[runs]);
    if (step == 0 || values_[0] < 0) return;
    // Indices that run backwards start at the same distance from the end, and go on towards the start.
    const bool is_reversed = steps[runs] < 0;
    const Expr first = is_reversed ? axis_.length - (length_ - values_[0]) : Expr(values_[0]);
    const int64_t left_over = is_reversed ? std::ranges::min(values_) : length_ - 1 - std::ranges::max(values_);
    Dims counts = to_dims(shape_);
    counts[runs] += floor_div(axis_.length - length_ + std::min(left_over, step - 1), step);
    offer("follow", "evenly spaced", {counts, first, to_dims(steps)});
  }

  /// Steps that are fractions: each element is repeated, or a fixed count is spread over the axis.
  void offer_resamplings() {
    const int64_t count = shape_[0];
    const Expr length = axis_.length;
    if (count > length_ && count % length_ == 0)
      offer("repeated", "each of its own repeated", {{length * (count / length_)}, 0, {1}, count / length_});
    offer("corners", "spread from end to end", {{count}, 0, {length - 1}, count - 1});
    offer("cells", "the first of equal cells", {{count}, 0, {length}, count});
    offer("centres", "the centres of equal cells", {{count}, length, {2 * length}, 2 * count});
  }

  Walk& walk_;
  int64_t along_;
  Axis axis_;
  /// At the export size.
  int64_t length_;
  /// Of the indices.
  Shape shape_;
  Shape values_;
  std::vector<Candidate> candidates_;
  std::vector<Progression> progressions_;
};

}  // namespace

void repair_gather_nd(Walk& walk) {
  const Tensor indices = walk.input(1).constant;
  if (!indices || indices.shape().empty()) return;
  const onnx::AttributeProto* shared = walk.problem.subject().proto_of(walk.node()).attribute("batch_dims");
  const int64_t first = shared != nullptr ? shared->integers.at(0) : 0;
  for (int64_t axis = first; axis < first + indices.shape().back(); ++axis) {
    const Expr length = walk.input(0).shape[axis];
    if (length.is_constant()) continue;
    walk.give_up("picks positions from a table that was worked out for the export size",
                 "export the model again with dynamic axes", !walk.problem.is_freed(length));
  }
}

void repair_gather(Walk& walk) {
  if (walk.input(0).constant) return repair_lone_table(walk, 0);
  if (walk.input(1).constant) GatherRepair(walk).repair();
}

}  // namespace anysize::unfreezer
