#include "tiling/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/indexing.h"
#include "base/text.h"
#include "tiling/cuts.h"
#include "tiling/store_places.h"
#include "tiling/tile_sizer.h"

namespace anysize::tiling {
namespace {

constexpr double work_for_half_the_memory = 1.25;

}  // namespace

bool ScheduleRequest::is_used_in_place(ValueId value, const Box& box) const {
  return tensors.contains(value) && model.bytes(value, box) == model.bytes(value);
}

std::variant<Schedule, Obstacle> make_schedule(const ScheduleRequest& request, int64_t limit) {
  Schedule schedule{&request.model};
  std::vector<int64_t> ceilings;
  Obstacle obstacle;
  const auto take = [&](const Part& part, double most_work) {
    auto compiled = std::make_unique<CompiledPart>(request.model, part, request.backend);
    TileSizer sizer(request, *compiled);
    std::optional<Tiles> tiles = sizer.fit_into(limit, most_work);
    if (!tiles) {
      obstacle = sizer.obstacle();
      return false;
    }
    // Stores may have half of the memory, if that costs the tiles little.
    if (auto smaller = sizer.fit_into(limit / 2, work_for_half_the_memory * tiles->work)) tiles = std::move(smaller);
    const int64_t least_room = element_count(tiles->grid) > 1 ? limit / 2 : 0;
    ceilings.push_back(std::max<int64_t>(limit - std::max(least_room, tiles->bytes + tiles->bytes / 16), 0));
    schedule.parts.push_back({std::move(compiled), *tiles});
    return true;
  };
  if (!cut_into_parts(request.model, limit / 4 * 3, take)) return obstacle;

  place_stores(ceilings, schedule);
  for (auto& [compiled, tiles, offset] : schedule.parts) {
    TileSizer sizer(request, *compiled);
    tiles = sizer.fit_into(limit - offset, tiles.work).value_or(tiles);
    sizer.add_threads(tiles, limit - offset);
    schedule.block_bytes = std::max(schedule.block_bytes, offset + tiles.bytes);
  }
  return schedule;
}

std::string to_text(const Schedule& schedule) {
  const SizedModel& model = *schedule.model;
  std::string text = fmt::format("{} of memory, {} of scratch\n", describe_bytes(schedule.block_bytes),
                                 describe_bytes(schedule.scratch_bytes));
  for (const auto& [compiled, tiles, offset] : schedule.parts) {
    const Part& part = compiled->part();
    text += fmt::format("\n{} nodes, from {} to {}\n  tiles {} on {} threads, work {:.3g}\n", part.nodes.size(),
                        describe(model.node(part.nodes.front())), describe(model.node(part.nodes.back())),
                        describe_list(tiles.grid), tiles.threads, tiles.work);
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

}  // namespace anysize::tiling
