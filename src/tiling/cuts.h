// Where to cut a model into parts, and which values to store between them.
//
// A level's end forces a cut. Within a level, a long part computes wide halos over and over, and a short one stores
// more, so each part goes as far as its work for each useful operation is least. A value that later nodes need is
// stored, unless computing it again from stored ones is cheaper.
#pragma once

#include <functional>

#include "tiling/regions.h"

namespace anysize::tiling {

/// Parts are chosen by an estimate of their tiles' memory. This may find that one does not fit, or only in tiles so
/// small that they take more than `most_work` in all, and refuse it.
using TakePart = std::function<bool(const Part& part, double most_work)>;

/// Offers the parts in order, for tiles of about `bytes`, and shorter ones after a refusal. False if a single node is
/// refused.
bool cut_into_parts(const SizedModel& model, int64_t bytes, const TakePart& take);

}  // namespace anysize::tiling
