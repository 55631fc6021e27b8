#include "tiling/regions.h"

#include <algorithm>

namespace anysize::tiling {
namespace {

/// For one part. It keeps planning short where only tiles of a few pixels would fit.
constexpr double most_tiles = 1 << 20;

}  // namespace

Shape sample_tile(const Grid& grid) {
  // Not the very middle, which alone would hide that a flip or a transpose makes a tile need two far places.
  Shape tile;
  for (const int64_t count : grid)
    tile.push_back(count < 3 ? 0 : std::clamp<int64_t>(count * (ssize(tile) % 2 == 0 ? 1 : 3) / 4, 1, count - 2));
  return tile;
}

Regions::Regions(const SizedModel& model, const Part& part)
    : model_(model),
      part_(part),
      is_computed_(model.values.size()),
      owned_(model.values.size()),
      shares_(model.values.size()),
      held_(model.values.size()),
      reads_(model.nodes.size()) {
  for (const int index : part.nodes) {
    const Node& node = model.node(index);
    for (const std::vector<Access>& axes : model.nodes[index].locality.inputs) reads_[index].emplace_back(axes.size());
    for (const ValueId output : node.outputs) {
      if (output != absent) is_computed_[output] = true;
    }
    for (const auto* values : {&node.inputs, &node.outputs})
      std::ranges::copy_if(*values, std::back_inserter(touched_), [](ValueId value) { return value != absent; });
  }
  std::ranges::sort(touched_);
  touched_.erase(std::unique(touched_.begin(), touched_.end()), touched_.end());
  for (const ValueId value : touched_) held_[value].resize(space_of(value).size());

  for (const ValueId result : part.results) {
    shares_[result].resize(space_of(result).size());
    const auto axes = grid_axes(result);
    finest_.resize(std::max(finest_.size(), axes.size()), 1);
    for (std::size_t i = 0; i < axes.size(); ++i) finest_[i] = std::max(finest_[i], space_of(result)[axes[i]]);
  }
  const auto tile_count = [&] {
    double count = 1;
    for (const int64_t along : finest_) count *= static_cast<double>(along);
    return count;
  };
  while (tile_count() > most_tiles) *std::ranges::max_element(finest_) /= 2;
  move_to(Grid(finest_.size(), 1), Shape(finest_.size()));
}

const Shape& Regions::space_of(ValueId value) const {
  const int producer = model_.values[value].producer;
  const bool is_first_output = is_computed(value) && model_.node(producer).outputs[0] == value;
  return is_first_output ? model_.nodes[producer].locality.space : model_.values[value].shape;
}

std::span<const int64_t> Regions::grid_axes(ValueId result) const {
  if (part_.is_whole) return {};
  return model_.nodes[model_.values[result].producer].grid_axes;
}

bool Regions::is_cut(ValueId value, std::size_t axis) const {
  if (part_.is_whole) return false;
  const SizedValue& sized = model_.values[value];
  if (!is_computed(value)) return sized.is_cuttable[axis];
  return model_.node(sized.producer).outputs[0] == value && model_.nodes[sized.producer].locality.splits[axis];
}

void Regions::move_to(const Grid& grid, const Shape& tile) {
  for (const ValueId value : touched_) {
    for (std::size_t axis = 0; axis < held_[value].size(); ++axis)
      held_[value][axis] = {0, is_cut(value, axis) ? 0 : space_of(value)[axis]};
  }
  for (const ValueId result : part_.results) {
    place_share(result, grid, tile);
    hold(result, shares_[result]);
  }
  std::for_each(part_.nodes.rbegin(), part_.nodes.rend(), [&](int node) { infer_inputs(node); });
}

void Regions::place_share(ValueId result, const Grid& grid, const Shape& tile) {
  Box& share = shares_[result];
  for (std::size_t axis = 0; axis < share.size(); ++axis) share[axis] = {0, space_of(result)[axis]};
  const auto axes = grid_axes(result);
  bool is_owned = std::all_of(tile.begin() + ssize(axes), tile.end(), [](int64_t index) { return index == 0; });
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Range& range = share[axes[i]];
    range = range.part(tile[i], grid[i]);
    // Nodes cannot compute nothing, so it gets its neighbour's last element.
    is_owned &= range.size() > 0;
    if (range.size() == 0) --range.begin;
  }
  owned_[result] = is_owned;
}

void Regions::hold(ValueId value, const Box& needed) {
  for (std::size_t axis = 0; axis < needed.size(); ++axis) {
    Range& range = held_[value][axis];
    if (needed[axis].size() == 0) continue;
    range = range.size() == 0 ? needed[axis]
                              : Range{std::min(range.begin, needed[axis].begin), std::max(range.end, needed[axis].end)};
  }
}

void Regions::infer_inputs(int index) {
  const Node& node = model_.node(index);
  const auto& inputs = model_.nodes[index].locality.inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (std::size_t axis = 0; axis < inputs[i].size(); ++axis) {
      const Access& access = inputs[i][axis];
      Range& read = reads_[index][i][axis];
      read = {0, access.length};
      if (part_.is_whole || access.kind == Access::Kind::whole) continue;
      // Only a node's first input widens its output, so the others see the final range.
      Range& computed = held_[node.outputs[0]][access.output_axis];
      if (computed.size() > 0) computed = access.widened(computed);
      read = computed.size() > 0 ? access.input_for(computed) : Range();
    }
    if (node.inputs[i] != absent) hold(node.inputs[i], reads_[index][i]);
  }
}

}  // namespace anysize::tiling
