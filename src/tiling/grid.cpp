#include "tiling/grid.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/indexing.h"

namespace anysize::tiling {
namespace {

// In floating-point operations that would take as long.
constexpr double work_per_launch = 2e5;
constexpr double work_per_copied_byte = 10;
/// For each stretch of a piece that is adjacent in its store, which may be a call to the system.
constexpr double work_per_stretch = 2e4;

double work_of_copying(const SizedModel& model, ValueId id, const Box& box) {
  const SizedValue& value = model.values[id];
  double stretches = 1;
  bool is_adjacent = true;
  for (auto axis = value.stored_order.rbegin(); axis != value.stored_order.rend(); ++axis) {
    if (!is_adjacent) stretches *= static_cast<double>(box[*axis].size());
    is_adjacent &= box[*axis].size() == value.shape[*axis];
  }
  return work_per_copied_byte * static_cast<double>(model.bytes(id, box)) + work_per_stretch * stretches;
}

/// The most bytes that the values inside a part take at once.
int64_t peak_bytes(const SizedModel& model, const Part& part, const Regions& regions) {
  // Backwards, a value comes to life at its last reader.
  std::vector<bool> is_live(model.values.size());
  for (const auto* ends : {&part.sources, &part.results}) {
    for (const ValueId value : *ends) is_live[value] = true;
  }
  const auto owner_of = [&](ValueId value) {
    while (!is_live[value] && model.values[value].producer >= 0 && model.nodes[model.values[value].producer].is_view)
      value = model.node(model.values[value].producer).inputs[0];
    return value;
  };
  std::vector<int64_t> taken(model.values.size());
  int64_t live = 0;
  int64_t peak = 0;
  for (auto index = part.nodes.rbegin(); index != part.nodes.rend(); ++index) {
    for (const ValueId input : model.node(*index).inputs) {
      if (input == absent) continue;
      const ValueId owner = owner_of(input);
      if (is_live[owner] || !model.is_data(owner)) continue;
      is_live[owner] = true;
      live += taken[owner] = model.bytes(owner, regions.held(owner));
    }
    peak = std::max(peak, live);
    for (const ValueId output : model.node(*index).outputs) live -= output == absent ? 0 : taken[output];
  }
  return peak;
}

}  // namespace

TileCost estimate_tile(const SizedModel& model, const Part& part, const Regions& regions) {
  TileCost cost{peak_bytes(model, part, regions)};
  const auto add_piece = [&](ValueId value, const Box& box) {
    cost.bytes += model.bytes(value, box);
    cost.work += work_of_copying(model, value, box);
  };
  for (const ValueId source : part.sources) add_piece(source, regions.held(source));
  for (const ValueId result : part.results) add_piece(result, regions.share(result));
  for (const int index : part.nodes) {
    const SizedNode& node = model.nodes[index];
    double share = 1;
    for (const int64_t axis : node.grid_axes) {
      share *= static_cast<double>(regions.held(model.node(index).outputs[0])[axis].size()) /
               static_cast<double>(node.locality.space[axis]);
    }
    if (!node.is_view) cost.work += share * node.work + work_per_launch;
  }
  return cost;
}

std::optional<Grid> find_grid(const Grid& finest, int64_t bytes, const std::function<TileCost(const Grid&)>& cost_of) {
  Grid grid(finest.size(), 1);
  for (TileCost cost = cost_of(grid); cost.bytes > bytes;) {
    if (grid == finest) return std::nullopt;
    // Each step cuts along the axis that saves memory for the least work. Where none does yet, as while a halo still
    // covers the picture, it cuts along the longest.
    Grid best;
    TileCost best_cost;
    double lowest = std::numeric_limits<double>::infinity();
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
      if (grid[axis] == finest[axis]) continue;
      Grid finer = grid;
      const int64_t added = cost.bytes / 4 > bytes ? grid[axis] : ceil_div(grid[axis], 16);
      finer[axis] = std::min(grid[axis] + added, finest[axis]);
      const TileCost tried = cost_of(finer);
      const double growth = static_cast<double>(finer[axis]) / static_cast<double>(grid[axis]);
      const double saving = std::log(static_cast<double>(cost.bytes) / static_cast<double>(tried.bytes));
      const double price = saving > 0 ? std::max(std::log(growth * tried.work / cost.work), 0.0) / saving
                                      : 1e9 * (1 + static_cast<double>(grid[axis]) / static_cast<double>(finest[axis]));
      if (!best.empty() && price >= lowest) continue;
      lowest = price;
      best = finer;
      best_cost = tried;
    }
    grid = best;
    cost = best_cost;
  }
  return grid;
}

}  // namespace anysize::tiling
