// Choosing how many tiles a part is cut into, along each axis.
#pragma once

#include <functional>
#include <optional>

#include "tiling/regions.h"

namespace anysize::tiling {

struct TileCost {
  int64_t bytes = 0;
  /// As in SizedNode, with that of reading and writing its pieces.
  double work = 0;
};

/// Of the tile that `regions` is at, from the graph alone.
TileCost estimate_tile(const SizedModel& model, const Part& part, const Regions& regions);

/// A grid whose tiles take at most `bytes`, with little work in all. `cost_of` gives that of one tile of a grid.
std::optional<Grid> find_grid(const Grid& finest, int64_t bytes, const std::function<TileCost(const Grid&)>& cost_of);

}  // namespace anysize::tiling
