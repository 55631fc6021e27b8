// Pictures whose pixels are fetched or computed a region at a time.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>

#include "image/pixels.h"

namespace anysize::image {

struct Region {
  int64_t top = 0;
  int64_t left = 0;
  Size size;
};

/// A region's pixels, and the memory that they are in, unless that is someone else's.
struct Patch {
  Pixels pixels;
  Tensor memory;

  /// `memory` is height x width x channels.
  static Patch of(const Tensor& memory) { return {pixels_of(memory), memory}; }
};

struct PixelSource {
  Size size;
  int64_t channels = 0;
  DType dtype = DType::uint8;
  std::function<Patch(Region)> read;

  int64_t pixel_bytes() const { return channels * static_cast<int64_t>(size_of(dtype)); }
};

/// For a picture that is in memory. Reading it copies nothing.
inline PixelSource source_of(const Patch& whole) {
  const auto read = [whole](Region region) {
    return Patch{whole.pixels.window(region.top, region.left, region.size), whole.memory};
  };
  return {whole.pixels.size, whole.pixels.channels, whole.pixels.dtype, read};
}

/// As a limit on the bytes of a buffer.
inline constexpr int64_t unlimited_bytes = std::numeric_limits<int64_t>::max();

/// Blocks are kept about this many times as wide as they are tall, since files are mostly stored by rows.
inline constexpr int64_t block_aspect = 4;

/// Cuts a picture of `size` into blocks of at most `block_pixels`, or of one, and visits them row by row.
template <class Visit>
void for_each_block(Size size, int64_t block_pixels, const Visit& visit) {
  Size block = size;
  while (block.height * block.width > std::max<int64_t>(block_pixels, 1)) {
    int64_t& side = block.height == 1 || block.width > block_aspect * block.height ? block.width : block.height;
    side = ceil_div(side, 2);
  }
  for (int64_t top = 0; top < size.height; top += block.height) {
    for (int64_t left = 0; left < size.width; left += block.width)
      visit(Region{top, left, {std::min(block.height, size.height - top), std::min(block.width, size.width - left)}});
  }
}

}  // namespace anysize::image
