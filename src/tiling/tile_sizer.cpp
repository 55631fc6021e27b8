#include "tiling/tile_sizer.h"

#include <algorithm>
#include <set>

#include "base/indexing.h"
#include "base/resource_limits.h"
#include "base/thread_pool.h"
#include "tiling/accumulator.h"

namespace anysize::tiling {
namespace {

/// Tiles leave this part of their room for the scratch of further threads.
constexpr int64_t share_for_threads = 16;

}  // namespace

TileSizer::TileSizer(const ScheduleRequest& request, CompiledPart& compiled)
    : request_(request), model_(request.model), compiled_(compiled), regions_(compiled.regions()) {}

std::optional<Tiles> TileSizer::fit_into(int64_t room, double most_work) {
  const auto cost_of = [&](const Grid& grid) { return cost_of_sample(grid); };
  const Grid& finest = regions_.finest();
  least_ = cost_of(finest).bytes;
  // The sample is usually the largest tile. Where another is, the search aims lower, but at the least only at last:
  // the last bytes cost the most work.
  for (int64_t aim = room - std::min(room / share_for_threads, (room - least_) / 4);; aim -= (aim - least_) / 4 + 1) {
    const Grid grid = find_grid(finest, std::min(aim, room), cost_of).value_or(finest);
    const double work = cost_of(grid).work * static_cast<double>(element_count(grid));
    if (work > most_work) return std::nullopt;
    const int64_t most = most_bytes(grid, 1, room);
    if (most <= room) return Tiles{.grid = grid, .bytes = most, .work = work};
    if (grid != finest && aim > least_) continue;
    least_ = most;
    return std::nullopt;
  }
}

void TileSizer::add_threads(Tiles& tiles, int64_t room) {
  for (int threads = request_.threads; threads > 1; threads -= ceil_div(threads, 4)) {
    const int64_t bytes = most_bytes(tiles.grid, threads, room);
    if (bytes > room) continue;
    tiles.threads = threads;
    tiles.bytes = bytes;
    return;
  }
}

Obstacle TileSizer::obstacle() const {
  const int node = compiled_.part().nodes.back();
  return {describe(model_.node(node)), least_,
          model_.nodes[node].is_global ? Obstacle::Reason::global : Obstacle::Reason::tile};
}

int64_t TileSizer::bytes_of_tile(int threads) {
  const ThreadLimit limit(threads);
  compiled_.bind();
  int64_t total = compiled_.working_bytes();
  int64_t for_calls = 0;
  const auto add_piece = [&](ValueId value, const Box& box) {
    // A device needs a copy in any case.
    if (request_.backend.device() != nullptr || !request_.is_used_in_place(value, box))
      total += round_up(model_.bytes(value, box), block_alignment);
    const bool is_callers = model_.values[value].producer < 0 || model_.values[value].is_output;
    if (is_callers && !request_.tensors.contains(value)) for_calls = std::max(for_calls, model_.bytes(value, box));
  };
  const Part& part = compiled_.part();
  for (const ValueId source : part.sources) add_piece(source, regions_.held(source));
  for (const ValueId result : part.results) {
    add_piece(result, regions_.share(result));
    if (!part.is_whole && model_.nodes[model_.values[result].producer].is_reduction)
      total += Accumulator::bytes_for(element_count(model_.values[result].shape));
  }
  return total + for_calls;
}

TileCost TileSizer::cost_of_sample(const Grid& grid) {
  regions_.move_to(grid, sample_tile(grid));
  return {bytes_of_tile(1), estimate_tile(model_, compiled_.part(), regions_).work};
}

Shape TileSizer::distinct_indices(const Grid& grid, std::size_t axis) {
  Shape indices;
  std::set<Shape> seen;
  Shape tile = sample_tile(grid);
  for (tile[axis] = 0; tile[axis] < grid[axis]; ++tile[axis]) {
    checkpoint(1000 * ssize(compiled_.part().nodes));
    regions_.move_to(grid, tile);
    if (seen.insert(compiled_.sizes()).second || tile[axis] + 1 == grid[axis]) indices.push_back(tile[axis]);
  }
  return indices;
}

int64_t TileSizer::most_bytes(const Grid& grid, int threads, int64_t room) {
  regions_.move_to(grid, sample_tile(grid));
  int64_t most = bytes_of_tile(threads);
  if (most > room) return most;
  // A tile's size along one axis seldom depends on its place along another. Where it does, all places are distinct.
  std::vector<Shape> indices;
  Shape counts;
  for (std::size_t axis = 0; axis < grid.size(); ++axis)
    counts.push_back(ssize(indices.emplace_back(distinct_indices(grid, axis))));
  Shape choice(grid.size());
  for (bool has_tile = true; has_tile && most <= room; has_tile = next_index(choice, counts)) {
    checkpoint(10'000 * ssize(compiled_.part().nodes));
    Shape tile;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) tile.push_back(indices[axis][choice[axis]]);
    regions_.move_to(grid, tile);
    most = std::max(most, bytes_of_tile(threads));
  }
  return most;
}

}  // namespace anysize::tiling
