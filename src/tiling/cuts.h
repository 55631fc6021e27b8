// Where to cut a model into parts, and which values to store between them.
//
// A level's end forces a cut. Within a level, a long part computes wide halos over and over, and a short one stores
// more, so each part goes as far as its work for each useful operation is least. A value that later nodes need is
// stored, unless computing it again from stored ones is cheaper.
#pragma once

#include <vector>

#include "tiling/regions.h"

namespace anysize::tiling {

/// `bytes` is about what a tile may take. A node that needs more is a part by itself, as all are if it is 0.
std::vector<Part> cut_into_parts(const SizedModel& model, int64_t bytes);

}  // namespace anysize::tiling
