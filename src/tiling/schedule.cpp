#include "tiling/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/indexing.h"
#include "base/resource_limits.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "tiling/accumulator.h"
#include "tiling/cuts.h"
#include "tiling/grid.h"

namespace anysize::tiling {
namespace {

/// Tiles leave this part of their memory for the scratch of further threads.
constexpr int64_t share_for_threads = 16;

/// Finds the grid of one part, from what its plan really needs.
class TileSizer {
 public:
  TileSizer(const ScheduleRequest& request, CompiledPart& compiled)
      : request_(request), model_(request.model), compiled_(compiled), regions_(compiled.regions()) {}

  int64_t bytes_of_smallest_tile() { return cost_of_middle(regions_.finest()).bytes; }
  int64_t bytes_of_one_tile() { return cost_of_middle(Grid(regions_.finest().size(), 1)).bytes; }
  Obstacle obstacle(int64_t bytes) const {
    const auto is_global = [&](int node) { return model_.nodes[node].is_global; };
    const std::vector<int>& nodes = compiled_.part().nodes;
    if (const auto global = std::ranges::find_if(nodes, is_global); global != nodes.end())
      return {describe(model_.node(*global)), bytes, Obstacle::Reason::global};
    return {describe(model_.node(std::ranges::max(nodes, {}, [&](int node) { return model_.nodes[node].work; }))),
            bytes};
  }

  /// Returns what the largest tile needs. That is more than `room` if no grid will do.
  int64_t choose_grid(int64_t room, ScheduledPart& scheduled) {
    std::vector<Shape> tiles;
    int64_t most = 0;
    // The middle tile is usually the largest. Where another is, the search aims lower.
    for (int64_t aim = room - room / share_for_threads;; aim -= std::max(most - room, aim / 16) + 1) {
      const auto cost_of = [&](const Grid& grid) { return cost_of_middle(grid); };
      scheduled.grid = find_grid(regions_.finest(), aim, cost_of).value_or(regions_.finest());
      tiles = distinct_tiles(scheduled.grid);
      most = most_bytes(scheduled.grid, tiles, 1);
      if (most <= room || scheduled.grid == regions_.finest()) break;
    }
    scheduled.work = cost_of_middle(scheduled.grid).work;
    for (int threads = request_.threads; threads > 1; threads -= ceil_div(threads, 4)) {
      const int64_t bytes = most_bytes(scheduled.grid, tiles, threads);
      if (bytes > room) continue;
      scheduled.threads = threads;
      return bytes;
    }
    return most;
  }

 private:
  int64_t bytes_of_tile(int threads) {
    const ThreadLimit limit(threads);
    compiled_.bind();
    int64_t total = compiled_.working_bytes();
    int64_t for_calls = 0;
    const auto add_piece = [&](ValueId value, const Box& box) {
      const bool is_callers = model_.values[value].producer < 0 || model_.values[value].is_output;
      // A device needs a copy in any case.
      if (request_.backend.device() != nullptr || !request_.is_used_in_place(value, box))
        total += round_up(model_.bytes(value, box), block_alignment);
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

  TileCost cost_of_middle(const Grid& grid) {
    regions_.move_to_middle_of(grid);
    return {bytes_of_tile(1), estimate_tile(model_, compiled_.part(), regions_).work};
  }

  /// One of each size.
  std::vector<Shape> distinct_tiles(const Grid& grid) {
    std::set<Shape> seen;
    std::vector<Shape> tiles;
    for_each_index(grid, [&](const Shape& tile, int64_t /*position*/) {
      checkpoint(100 * ssize(compiled_.part().nodes));
      regions_.move_to(grid, tile);
      if (seen.insert(compiled_.sizes()).second) tiles.push_back(tile);
    });
    return tiles;
  }

  int64_t most_bytes(const Grid& grid, std::span<const Shape> tiles, int threads) {
    int64_t most = 0;
    for (const Shape& tile : tiles) {
      checkpoint(1000 * ssize(compiled_.part().nodes));
      regions_.move_to(grid, tile);
      most = std::max(most, bytes_of_tile(threads));
    }
    return most;
  }

  const ScheduleRequest& request_;
  const SizedModel& model_;
  CompiledPart& compiled_;
  Regions& regions_;
};

/// A stored value, and the parts from the one that writes it to the last that reads it.
struct Lifetime {
  ValueId value = absent;
  int64_t bytes = 0;
  Range parts;
  int64_t offset = 0;
};

std::vector<Lifetime> lifetimes_of(const Schedule& schedule) {
  const SizedModel& model = *schedule.model;
  std::vector<Lifetime> all;
  for (int64_t index = 0; index < ssize(schedule.parts); ++index) {
    const Part& part = schedule.parts[index].compiled->part();
    for (Lifetime& lifetime : all) {
      if (std::ranges::count(part.sources, lifetime.value) > 0) lifetime.parts.end = index + 1;
    }
    for (const ValueId result : part.results) {
      if (!model.values[result].is_output)
        all.push_back({result, round_up(model.bytes(result), block_alignment), {index, index + 1}});
    }
  }
  return all;
}

/// The lowest offset at which `next` meets none of those that live when it does. `placed` is in order of offsets.
int64_t first_gap(const std::vector<Lifetime>& placed, const Lifetime& next) {
  int64_t offset = 0;
  for (const Lifetime& other : placed) {
    if (other.parts.end <= next.parts.begin || next.parts.end <= other.parts.begin) continue;
    if (offset + next.bytes <= other.offset) break;
    offset = std::max(offset, other.offset + other.bytes);
  }
  return offset;
}

/// `ceilings` tells, by part, how high in the block stores may reach. The smallest get the memory.
void place_stores(std::span<const int64_t> ceilings, Schedule& schedule) {
  std::vector<Lifetime> lifetimes = lifetimes_of(schedule);
  std::ranges::stable_sort(lifetimes, {}, &Lifetime::bytes);
  std::vector<Lifetime> in_memory;
  std::vector<Lifetime> on_disk;
  for (Lifetime& next : lifetimes) {
    const int64_t ceiling = std::ranges::min(ceilings.subspan(next.parts.begin, next.parts.size()));
    const bool fits = first_gap(in_memory, next) + next.bytes <= ceiling;
    std::vector<Lifetime>& placed = fits ? in_memory : on_disk;
    next.offset = first_gap(placed, next);
    placed.insert(std::ranges::upper_bound(placed, next.offset, {}, &Lifetime::offset), next);
    schedule.places[next.value] = {!fits, next.offset};
    if (!fits) schedule.scratch_bytes = std::max(schedule.scratch_bytes, checked_add(next.offset, next.bytes));
    for (int64_t part = next.parts.begin; fits && part < next.parts.end; ++part)
      schedule.parts[part].offset = std::max(schedule.parts[part].offset, next.offset + next.bytes);
  }
}

std::variant<Schedule, Obstacle> schedule_parts(const ScheduleRequest& request, std::vector<Part> parts,
                                                int64_t limit) {
  Schedule schedule{&request.model};
  std::vector<int64_t> ceilings;
  for (Part& part : parts) {
    schedule.parts.push_back({std::make_unique<CompiledPart>(request.model, std::move(part), request.backend)});
    TileSizer sizer(request, *schedule.parts.back().compiled);
    const int64_t least = sizer.bytes_of_smallest_tile();
    if (least > limit) return sizer.obstacle(least);
    // Tiles get half of the memory if they can use it, and in any case some room to spare.
    ceilings.push_back(std::max<int64_t>(
        limit - std::max(least + least / 2, std::min(limit / 2, sizer.bytes_of_one_tile() / 8 * 9)), 0));
  }
  place_stores(ceilings, schedule);
  for (ScheduledPart& scheduled : schedule.parts) {
    TileSizer sizer(request, *scheduled.compiled);
    const int64_t top = scheduled.offset + sizer.choose_grid(limit - scheduled.offset, scheduled);
    if (top > limit) return sizer.obstacle(top);
    schedule.block_bytes = std::max(schedule.block_bytes, top);
  }
  return schedule;
}

}  // namespace

std::string to_text(const Schedule& schedule) {
  const SizedModel& model = *schedule.model;
  std::string text = fmt::format("{} of memory, {} of scratch\n", describe_bytes(schedule.block_bytes),
                                 describe_bytes(schedule.scratch_bytes));
  for (const auto& [compiled, grid, threads, offset, work] : schedule.parts) {
    const Part& part = compiled->part();
    text += fmt::format("\n{} nodes, from {} to {}\n  tiles {} on {} threads, work {:.3g}\n", part.nodes.size(),
                        describe(model.node(part.nodes.front())), describe(model.node(part.nodes.back())),
                        describe_list(grid), threads, work * static_cast<double>(element_count(grid)));
    for (const ValueId result : part.results) {
      const auto place = schedule.places.find(result);
      text += fmt::format("  {}: {}, {}, {}\n", model.module.graph.values[result].name,
                          describe_shape(model.values[result].shape), describe_bytes(model.bytes(result)),
                          place == schedule.places.end() ? "an output"
                          : place->second.is_on_disk     ? "on disk"
                                                         : "in memory");
    }
  }
  return text;
}

bool ScheduleRequest::is_used_in_place(ValueId value, const Box& box) const {
  return tensors.contains(value) && model.bytes(value, box) == model.bytes(value);
}

std::variant<Schedule, Obstacle> make_schedule(const ScheduleRequest& request, int64_t limit) {
  // Cuts go by an estimate of the memory. If a part's plan needs far more, shorter parts may still do.
  std::variant<Schedule, Obstacle> result;
  for (const int64_t bytes : {limit / 4 * 3, limit / 4, int64_t{0}}) {
    result = schedule_parts(request, cut_into_parts(request.model, bytes), limit);
    if (std::holds_alternative<Schedule>(result)) break;
  }
  return result;
}

}  // namespace anysize::tiling
