#include "tiling/reach.h"

#include <algorithm>

#include "tiling/regions.h"

namespace anysize::tiling {
namespace {

/// The reach differs from pixel to pixel, with a period of the network's total stride.
constexpr int64_t longest_period = 64;

/// Whether it reads all of some side of a picture, or flattens that.
bool takes_a_whole_side(const SizedModel& model, int index) {
  const SizedNode& node = model.nodes[index];
  if (node.is_reduction) return true;
  // All that a convolution reads whole is channels, even where they were made from pixels.
  if (!node.locality.sides.empty()) return false;
  for (std::size_t i = 0; i < node.locality.inputs.size(); ++i) {
    const std::vector<Access>& axes = node.locality.inputs[i];
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].kind == Access::Kind::whole && model.values[model.node(index).inputs[i]].is_cuttable[axis])
        return true;
    }
  }
  return false;
}

/// What `output` is computed from, back to the inputs and to the nodes that take a whole side.
Part local_part_before(const SizedModel& model, ValueId output) {
  Part part{.results = {output}};
  std::vector<bool> is_needed(model.values.size());
  is_needed[output] = true;
  const auto needs = [&](ValueId value) { return value != absent && is_needed[value]; };
  for (int index = model.values[output].producer; index >= 0; --index) {
    if (std::ranges::none_of(model.node(index).outputs, needs) || takes_a_whole_side(model, index)) continue;
    part.nodes.push_back(index);
    for (const ValueId input : model.node(index).inputs) {
      if (input != absent) is_needed[input] = true;
    }
  }
  std::ranges::reverse(part.nodes);
  std::ranges::copy_if(model.module.graph.inputs, std::back_inserter(part.sources), needs);
  return part;
}

/// The lengths of a box along the axes that tiles cut.
Shape sides_of(const SizedValue& value, const Box* box = nullptr) {
  Shape sides;
  for (std::size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (value.is_cuttable[axis]) sides.push_back(box != nullptr ? (*box)[axis].size() : value.shape[axis]);
  }
  return sides;
}

}  // namespace

std::vector<std::optional<int64_t>> reach_of(const SizedModel& model, ValueId output) {
  const Shape sides = sides_of(model.values[output]);
  Part part = local_part_before(model, output);
  std::erase_if(part.sources, [&](ValueId input) { return sides_of(model.values[input]).size() != sides.size(); });
  if (part.sources.empty()) return {};

  // Tiles of one pixel, along the diagonal.
  Regions regions(model, part);
  const Grid grid(sides.rbegin(), sides.rend());
  std::vector<std::optional<int64_t>> reach(sides.size(), 0);
  for (int64_t step = 0; step < longest_period; ++step) {
    Shape tile = grid;
    for (int64_t& index : tile) index = std::min(index / 2 + step, index - 1);
    regions.move_to(grid, tile);
    for (const ValueId input : part.sources) {
      const Shape whole = sides_of(model.values[input]);
      const Shape read = sides_of(model.values[input], &regions.held(input));
      for (std::size_t side = 0; side < sides.size(); ++side) {
        const int64_t own = std::max<int64_t>(whole[side] / sides[side], 1);
        if (read[side] == whole[side]) reach[side].reset();
        if (auto& pixels = reach[side]) pixels = std::max(*pixels, ceil_div(read[side] - own, 2));
      }
    }
  }
  return reach;
}

std::vector<int> nodes_that_look_at_everything(const SizedModel& model) {
  std::vector<int> nodes;
  for (int index = 0; index < ssize(model.nodes); ++index) {
    if (!model.nodes[index].is_view && takes_a_whole_side(model, index)) nodes.push_back(index);
  }
  return nodes;
}

}  // namespace anysize::tiling
