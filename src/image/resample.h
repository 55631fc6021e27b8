// Resizing a picture. Each row of the result is a blend of source rows, which is then sampled along its
// length, so a large picture is read once, in whole vectors, and the two passes share only one row of floats.
#pragma once

#include "image/filters.h"
#include "image/pixel_source.h"
#include "lower/byte_fit.h"

namespace anysize::image {

/// Resizes `from` to `resized`, and writes into `to` the part of that which starts at `top` and `left`.
/// Both have one type and number of channels. Integers are rounded and clipped, and floats are not.
///
/// It reads at most `buffer_bytes` of `from` at a time, and works in as many again, unless a few lines of the pixels
/// under a single result are more. The results do not depend on that limit.
void resample(const PixelSource& from, ResampleFilter filter, Size resized, int64_t top, int64_t left, const Pixels& to,
              const ThreadPool& pool, int64_t buffer_bytes = unlimited_bytes);

/// The one or two passes with which `resample` draws `part` of a picture of bytes. The last one's canvas is that part.
std::vector<ByteFit::Pass> passes_to_resample(Size source, ResampleFilter filter, Size resized, Region part);

}  // namespace anysize::image
