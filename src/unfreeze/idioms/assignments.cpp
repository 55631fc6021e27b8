// `x[:, :, -2:] = 0`, once folded: a ScatterND whose constant indices list every position of a box.
#include <algorithm>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "unfreeze/solver/holes.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

/// Along each of the data's first axes.
struct IndexBox {
  Shape starts;
  Shape steps;
  Shape counts;
};

std::optional<IndexBox> box_of(const Tensor& indices) {
  if (!indices || indices.size() == 0 || ssize(indices.shape()) - 1 != indices.shape().back()) return std::nullopt;
  const Shape values = read_as<int64_t>(indices);
  const Shape strides = dense_strides(indices.shape());
  IndexBox box{.counts = {indices.shape().begin(), indices.shape().end() - 1}};
  for (std::size_t axis = 0; axis < box.counts.size(); ++axis) {
    box.starts.push_back(values[axis]);
    box.steps.push_back(box.counts[axis] > 1 ? values[strides[axis] + axis] - values[axis] : 1);
  }
  bool fits = std::ranges::min(box.starts) >= 0 && std::ranges::min(box.steps) > 0;
  for_each_index(indices.shape(), [&](const Shape& index, int64_t position) {
    const int64_t axis = index.back();
    fits = fits && values[position] == box.starts[axis] + box.steps[axis] * index[axis];
  });
  return fits ? std::optional(box) : std::nullopt;
}

class AssignmentRepair {
 public:
  AssignmentRepair(Walk& walk, IndexBox box)
      : walk_(walk), box_(std::move(box)), data_(walk.input(0).shape), starts_(to_dims(box_.starts)) {
    for (std::size_t axis = 0; axis < starts_.size(); ++axis) {
      const int64_t length = walk.value_of(data_[axis]);
      const int64_t end = box_.starts[axis] + box_.steps[axis] * box_.counts[axis];
      ends_.push_back(end >= length ? data_[axis] : Expr(end));
      // A map that is pasted brings its own length.
      if (box_.starts[axis] == 0 && !walk.input(2).shape[axis].is_constant()) continue;
      if (!data_[axis].is_constant() && (box_.starts[axis] >= box_.steps[axis] || end < length))
        partial_.push_back(axis);
    }
  }

  void repair() {
    std::vector<Hole> holes;
    std::vector<Expr*> bounds;
    for (Dims* list : {&starts_, &ends_}) {
      for (const std::size_t axis : partial_) {
        if (!(*list)[axis].is_constant()) continue;
        holes.push_back(hole_at(axis, list == &ends_));
        bounds.push_back(&(*list)[axis]);
      }
    }
    const std::size_t decided = walk_.decisions.size();
    const auto shape_with = [this](const Dims&) { return data_; };
    if (const auto values = fill_holes(
            walk_, {.all = holes, .bias = bias::position, .shape_with = shape_with, .joins_the_rule = false})) {
      for (std::size_t i = 0; i < bounds.size(); ++i) *bounds[i] = (*values)[i];
    }
    const std::string meaning = fmt::format("assigns to {} up to {}", in_brackets(starts_), in_brackets(ends_));
    if (partial_.empty()) {
      walk_.record(meaning, Proof::others_fail_at_other_sizes("it spans each free axis"));
    } else if (walk_.decisions.size() == decided) {
      walk_.record_guess(meaning, "its bounds are taken as written");
    }
    write();
  }

 private:
  Hole hole_at(std::size_t axis, bool is_end) const {
    if (role_of(data_[axis]) == AxisRole::batch) walk_.give_up("assigns to single items of the batch", "", true);
    const auto read = [&](const Export& file, const Node& node) -> std::optional<double> {
      const auto box = box_of(file.trace.facts[node.inputs[1]].constant);
      if (!box || axis >= box->starts.size()) return std::nullopt;
      return box->starts[axis] + (is_end ? box->steps[axis] * box->counts[axis] : 0);
    };
    return {observe(walk_, read), data_[axis], role_of(data_[axis])};
  }

  void write() {
    Editor& editor = walk_.editor;
    const Fact& updates = walk_.input(2);
    const int64_t rank = ssize(starts_);
    Dims counts;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const bool is_given = !updates.shape[axis].is_constant();
      counts.push_back(is_given ? updates.shape[axis] : ceil_div(ends_[axis] - starts_[axis], box_.steps[axis]));
    }
    Dims column = counts;
    column.emplace_back(1);
    std::vector<std::string> columns;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const std::string steps =
          editor.add("Mul", {editor.ramp(counts[axis], axis, rank + 1), editor.scalar(box_.steps[axis])});
      const std::string positions = editor.add("Add", {steps, editor.scalar(starts_[axis])});
      columns.push_back(editor.add("Expand", {positions, editor.list(column)}));
    }
    editor.set_input(1, editor.add("Concat", columns, {attribute("axis", rank)}));
    column.back() = rank;
    walk_.replace_input(1, {DType::int64, column}, plain_axes(column));
    if (!is_one_value(updates.constant)) return;
    counts.insert(counts.end(), data_.begin() + rank, data_.end());
    const std::string value = editor.real(read_as<double>(updates.constant)[0], updates.dtype);
    editor.set_input(2, editor.add("Expand", {value, editor.list(counts)}));
    walk_.replace_input(2, {updates.dtype, counts}, plain_axes(counts));
  }

  Walk& walk_;
  IndexBox box_;
  Dims data_;
  Dims starts_;
  Dims ends_;
  /// The free axes that the box does not span.
  std::vector<std::size_t> partial_;
};

}  // namespace

bool only_builds_indices(const Walk& walk) {
  const Problem& problem = walk.problem;
  for (ValueId value = walk.node().outputs[0]; problem.uses.sole_consumer(value) >= 0;) {
    const Node& reader = problem.graph().nodes[problem.uses.sole_consumer(value)];
    if (reader.type != "Unsqueeze" && reader.type != "Concat")
      return reader.type == "ScatterND" && reader.inputs[1] == value;
    value = reader.outputs[0];
  }
  return false;
}

void repair_canvas(Walk& walk) {
  const Tensor canvas = walk.input(0).constant;
  const Dims& pasted = walk.input(2).shape;
  if (!is_one_value(canvas) || canvas.shape().size() != pasted.size() || !box_of(walk.input(1).constant)) return;
  Dims shape = to_dims(canvas.shape());
  Holes holes{.bias = bias::size, .measured = walk.node().inputs[2]};
  std::vector<std::size_t> larger;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto read = [axis](const Export& file, const Node& node) -> std::optional<double> {
      return file.trace.facts[node.inputs[0]].shape.at(axis).constant();
    };
    Hole hole{observe(walk, read), 1, role_of(pasted[axis])};
    const auto is_filled = [&](const Observation& one) {
      return static_cast<double>(evaluate(pasted[axis], one.symbols)) == one.value;
    };
    if (!walk.problem.is_freed(pasted[axis])) {
      if (std::ranges::all_of(hole.seen, is_filled)) shape[axis] = pasted[axis];
      continue;
    }
    holes.all.push_back(std::move(hole));
    larger.push_back(axis);
  }
  holes.shape_with = [&](const Dims& lengths) {
    Dims result = shape;
    for (std::size_t i = 0; i < larger.size(); ++i) result[larger[i]] = lengths[i];
    return result;
  };
  if (const auto lengths = fill_holes(walk, holes)) shape = holes.shape_with(*lengths);
  if (to_shape(shape)) return;
  Editor& editor = walk.editor;
  editor.set_input(0,
                   editor.add("Expand", {editor.real(read_as<double>(canvas)[0], canvas.dtype()), editor.list(shape)}));
  walk.replace_input(0, {canvas.dtype(), shape}, plain_axes(shape));
}

bool repair_assignment(Walk& walk) {
  auto box = to_shape(walk.input(0).shape) ? std::nullopt : box_of(walk.input(1).constant);
  if (box) AssignmentRepair(walk, std::move(*box)).repair();
  return box.has_value();
}

}  // namespace anysize::unfreezer
