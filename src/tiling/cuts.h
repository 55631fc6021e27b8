// Where to cut a model into parts, and which values to store between them.
//
// A level's end forces a cut. Within a level, a long part computes wide halos over and over, and a short one stores
// more, so each part goes as far as its work for each useful operation is least. A value that later nodes need is
// stored, unless computing it again from stored ones is cheaper.
#pragma once

#include <functional>

#include "tiling/regions.h"

namespace anysize::tiling {

/// Offers the parts to `take`, in order. They are chosen by an estimate of their tiles' memory, for about `bytes`, so
/// `take` may find that one does not fit and refuse it. Shorter ones are then offered. False if it refuses one node.
bool cut_into_parts(const SizedModel& model, int64_t bytes, const std::function<bool(const Part&)>& take);

}  // namespace anysize::tiling
