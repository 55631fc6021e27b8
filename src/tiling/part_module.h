// A part as a module of its own, whose lengths, pads and offsets are symbols. One plan then serves all of its tiles,
// those at the picture's edges too, on any back end.
#pragma once

#include <functional>
#include <vector>

#include "shape/pool.h"
#include "tiling/regions.h"

namespace anysize::tiling {

/// One symbol of a part's module.
struct TileSymbol {
  /// At the tile that the regions are at.
  std::function<int64_t()> value;
  int64_t typical = 0;
  /// False for an offset, which changes no buffer's size.
  bool is_size = true;
};

struct PartModule {
  /// Its inputs are the boxes held of the sources, and its outputs the shares of the results, in their stored orders.
  Module module;
  std::vector<TileSymbol> symbols;
};

/// `pool` is empty. The symbols keep references into `regions`.
PartModule make_part_module(const SizedModel& model, const Part& part, const Regions& regions, SizePool& pool);

}  // namespace anysize::tiling
