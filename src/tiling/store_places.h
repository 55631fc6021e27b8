#pragma once

#include <span>

#include "tiling/schedule.h"

namespace anysize::tiling {

/// Puts each stored value in the block or else in the scratch file, and each part's tiles above those in the block.
/// `ceilings` tells, by part, how high in the block stores may reach. The smallest get the memory.
void place_stores(std::span<const int64_t> ceilings, Schedule& schedule);

}  // namespace anysize::tiling
