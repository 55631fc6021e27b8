// Fits the tiles of a compiled part into some room, by what its plan really needs.
#pragma once

#include <optional>

#include "tiling/grid.h"
#include "tiling/schedule.h"

namespace anysize::tiling {

class TileSizer {
 public:
  TileSizer(const ScheduleRequest& request, CompiledPart& compiled);

  /// For one thread, so that results do not depend on how many there are.
  std::optional<Tiles> fit_into(int64_t room, double most_work);
  /// Gives `tiles` as many threads as there is room for, since each needs scratch.
  void add_threads(Tiles& tiles, int64_t room);

  /// After `fit_into` has found nothing.
  Obstacle obstacle() const;

 private:
  int64_t bytes_of_tile(int threads);
  TileCost cost_of_sample(const Grid& grid);
  /// Of one tile of each size along this axis of the grid.
  Shape distinct_indices(const Grid& grid, std::size_t axis);
  /// Of the largest tile, or of the first that exceeds `room`.
  int64_t most_bytes(const Grid& grid, int threads, int64_t room);

  const ScheduleRequest& request_;
  const SizedModel& model_;
  CompiledPart& compiled_;
  Regions& regions_;
  /// Of a tile of the finest grid.
  int64_t least_ = 0;
};

}  // namespace anysize::tiling
