#include "tiling/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/indexing.h"
#include "base/text.h"
#include "tiling/cuts.h"
#include "tiling/store_places.h"
#include "tiling/tile_sizer.h"

namespace anysize::tiling {

bool ScheduleRequest::is_used_in_place(ValueId value, const Box& box) const {
  return tensors.contains(value) && model.bytes(value, box) == model.bytes(value);
}

std::variant<Schedule, Obstacle> make_schedule(const ScheduleRequest& request, int64_t limit) {
  Schedule schedule{&request.model};
  std::vector<int64_t> ceilings;
  Obstacle obstacle;
  const auto take = [&](const Part& part) {
    auto compiled = std::make_unique<CompiledPart>(request.model, part, request.backend);
    TileSizer sizer(request, *compiled);
    // Stores may have half of the memory. Tiles that need more than the other half have few pixels to spare, so a
    // shorter part is better, if there is one.
    std::optional<Tiles> tiles = sizer.fit_into(limit / 2);
    const bool is_lean = tiles.has_value();
    if (!is_lean && (part.is_whole || part.nodes.size() == 1)) tiles = sizer.fit_into(limit);
    if (!tiles) {
      obstacle = sizer.obstacle();
      return false;
    }
    const int64_t reserved = element_count(tiles->grid) == 1 ? tiles->bytes + tiles->bytes / 8
                             : is_lean                       ? limit / 2
                                                             : limit;
    ceilings.push_back(std::max<int64_t>(limit - reserved, 0));
    schedule.parts.push_back({std::move(compiled), *tiles});
    return true;
  };
  if (!cut_into_parts(request.model, limit / 4 * 3, take)) return obstacle;

  place_stores(ceilings, schedule);
  for (auto& [compiled, tiles, offset] : schedule.parts) {
    TileSizer sizer(request, *compiled);
    tiles = sizer.fit_into(limit - offset).value_or(tiles);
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
                        describe_list(tiles.grid), tiles.threads,
                        tiles.work * static_cast<double>(element_count(tiles.grid)));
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
