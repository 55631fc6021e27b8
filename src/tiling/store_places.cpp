#include "tiling/store_places.h"

#include <algorithm>

namespace anysize::tiling {
namespace {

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

}  // namespace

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

}  // namespace anysize::tiling
