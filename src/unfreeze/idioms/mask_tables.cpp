// Tables that are made of a few entries: each position looks its own up in a small table of those.
#include <algorithm>
#include <set>

#include "base/convert.h"
#include "base/indexing.h"
#include "unfreeze/idioms/table.h"

namespace anysize::unfreezer {
namespace {

constexpr int64_t widest_margin = 32;
constexpr int64_t longest_repeat = 8;

/// `value`, but no less than `least` and no more than `most`. Min, Max and Clip take integers only from opset 12.
std::string write_clamped(Editor& editor, std::string value, Expr least, Expr most) {
  value = editor.add("Where", {editor.add("Less", {value, editor.scalar(least)}), editor.scalar(least), value});
  return editor.add("Where", {editor.add("Less", {editor.scalar(most), value}), editor.scalar(most), value});
}

/// One axis: `head` entries, then `period` that repeat, then `tail`.
struct Margins {
  int64_t axis = 0;
  int64_t head = 0;
  int64_t period = 1;
  int64_t tail = 0;

  int64_t entries() const { return head + period + tail; }
  int64_t entry_of(int64_t position, int64_t length) const {
    if (position >= length - tail) return entries() - (length - position);
    return position < head ? position : head + (position - head) % period;
  }

  std::string write_entries(Editor& editor, Expr length) const {
    const std::string position = editor.ramp(length, 0, 1);
    const auto before = [&](Expr bound, const std::string& early, const std::string& late) {
      return editor.add("Where", {editor.add("Less", {position, editor.scalar(bound)}), early, late});
    };
    const std::string inside = editor.add("Sub", {position, editor.scalar(head)});
    const std::string repeats = editor.add("Div", {inside, editor.scalar(period)});
    const std::string inner = editor.add("Sub", {position, editor.add("Mul", {repeats, editor.scalar(period)})});
    return before(length - tail, before(head, position, inner),
                  editor.add("Add", {position, editor.scalar(entries() - length)}));
  }
};

/// The fewest entries that give the grid along one axis, with an inner part that shows at least twice.
std::optional<Margins> find_margins(const Grid& grid, int64_t axis) {
  const int64_t length = grid.traced[axis];
  const int64_t stride = dense_strides(grid.traced)[axis];
  std::optional<Margins> fewest;
  for (int64_t period = 1; period <= longest_repeat && 2 * period <= length; ++period) {
    // By position: whether some entry there differs from the one a period later.
    std::vector<bool> breaks(length - period);
    for (int64_t at = 0; at < ssize(grid.values); ++at) {
      const int64_t position = at / stride % length;
      if (position < length - period && grid.values[at] != grid.values[at + period * stride]) breaks[position] = true;
    }
    Margins margins{axis, 0, period, 0};
    for (int64_t position = 0; position < ssize(breaks); ++position) {
      if (breaks[position] && 2 * position + period < length - 1) margins.head = position + 1;
      if (breaks[position] && 2 * position + period >= length - 1 && margins.tail == 0)
        margins.tail = ssize(breaks) - position;
    }
    const bool is_shown =
        margins.entries() + period <= length && 4 * std::max(margins.head, margins.tail) <= length + 4;
    if (is_shown && std::max(margins.head, margins.tail) <= widest_margin &&
        (!fewest || margins.entries() < fewest->entries()))
      fewest = margins;
  }
  return fewest;
}

class Border final : public Pattern {
 public:
  Border(const Grid& grid, std::vector<Margins> margins)
      : shape_(grid.shape), margins_(std::move(margins)), kept_(grid.traced) {
    for (const Margins& each : margins_) kept_[each.axis] = each.entries();
    const Shape strides = dense_strides(grid.traced);
    for_each_index(kept_, [&](Shape index, int64_t) {
      for (const Margins& each : margins_) {
        if (index[each.axis] >= each.head + each.period) index[each.axis] += grid.traced[each.axis] - each.entries();
      }
      values_.push_back(grid.values[offset_of(index, strides)]);
    });
  }

  std::string write(Editor& editor) const override {
    std::string table = editor.constant(make_tensor(DType::float32, kept_, values_));
    for (const Margins& each : margins_)
      table =
          editor.add("Gather", {table, each.write_entries(editor, shape_[each.axis])}, {attribute("axis", each.axis)});
    return table;
  }

  std::vector<double> at(std::span<const int64_t> symbols) const override {
    const Shape shape = shape_at(shape_, symbols);
    const Shape strides = dense_strides(kept_);
    std::vector<double> values;
    for_each_index(shape, [&](Shape index, int64_t) {
      for (const Margins& each : margins_) index[each.axis] = each.entry_of(index[each.axis], shape[each.axis]);
      values.push_back(values_[offset_of(index, strides)]);
    });
    return values;
  }

 private:
  Dims shape_;
  std::vector<Margins> margins_;
  /// With just the entries that differ along each free axis.
  Shape kept_;
  std::vector<double> values_;
};

/// Over the last two axes.
class Diagonals final : public Pattern {
 public:
  Diagonals(const Grid& grid, int64_t reach) : shape_(grid.shape), reach_(reach) {
    for (int64_t above = -reach; above <= reach; ++above)
      values_.push_back(grid.values[above < 0 ? -above * grid.traced.back() : above]);
  }

  std::string write(Editor& editor) const override {
    const int64_t rank = ssize(shape_);
    const std::string above = editor.add(
        "Sub", {editor.ramp(shape_[rank - 1], rank - 1, rank), editor.ramp(shape_[rank - 2], rank - 2, rank)});
    const std::string entry = write_clamped(editor, editor.add("Add", {above, editor.scalar(reach_)}), 0, 2 * reach_);
    const std::string square =
        editor.add("Gather", {editor.constant(make_tensor(DType::float32, {ssize(values_)}, values_)), entry});
    return editor.add("Expand", {square, editor.list(shape_)});
  }

  std::vector<double> at(std::span<const int64_t> symbols) const override {
    std::vector<double> values;
    for_each_index(shape_at(shape_, symbols), [&](const Shape& index, int64_t) {
      values.push_back(values_[reach_ + std::clamp(index.back() - index[index.size() - 2], -reach_, reach_)]);
    });
    return values;
  }

 private:
  Dims shape_;
  /// Diagonals further from the main one are like this one.
  int64_t reach_;
  std::vector<double> values_;
};

}  // namespace

std::shared_ptr<const Pattern> fit_border(const Problem& problem, const Grid& grid) {
  const bool is_a_mask = std::set(grid.values.begin(), grid.values.end()).size() == 2;
  std::vector<Margins> margins;
  for (const int64_t axis : grid.free_axes()) {
    std::optional<Margins> found = problem.is_freed(grid.shape[axis]) ? find_margins(grid, axis) : Margins{axis};
    // Two windows a side are enough to show which of them the mask of shifted windows sets apart.
    if (!found && is_a_mask && grid.traced[axis] == 2) found = {axis, 0, 1, 1};
    if (!found) return nullptr;
    margins.push_back(*found);
  }
  const auto border = std::make_shared<const Border>(grid, std::move(margins));
  return border->gives(grid, problem.original.symbols, 0) ? border : nullptr;
}

std::shared_ptr<const Pattern> fit_diagonals(const Problem& problem, const Grid& grid) {
  const auto sides = std::span(grid.shape).last(std::min<std::size_t>(grid.shape.size(), 2));
  if (sides.size() < 2 || sides[0] != sides[1] || !problem.is_freed(sides[0])) return nullptr;
  for (int64_t reach = 1; reach <= widest_margin && 2 * reach <= grid.traced.back(); reach *= 2) {
    auto diagonals = std::make_shared<const Diagonals>(grid, reach);
    if (diagonals->gives(grid, problem.original.symbols, 0)) return diagonals;
  }
  return nullptr;
}

}  // namespace anysize::unfreezer
