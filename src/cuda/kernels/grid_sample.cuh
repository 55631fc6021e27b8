// GridSample. A thread makes one piece of one pixel, so its channels share the work on the coordinates.
#pragma once

#include "cuda/kernels/pictures.cuh"

namespace anysize::cuda {

/// The taps of a point along one axis, with the very roundings of the operator's definition.
class GridAxis {
 public:
  ANYSIZE_INLINE GridAxis(const GridSampleArguments& arguments, float coordinate, int length)
      : arguments_(arguments), length_(length) {
    constexpr float far = 0x1p50F;
    const auto n = static_cast<float>(length);
    const float shifted = coordinate + 1;
    float place = arguments.aligns_corners ? __fmul_rn(shifted * 0.5F, n - 1) : (__fmul_rn(shifted, n) - 1) * 0.5F;
    place = place > -far ? fminf(place, far) : -far;
    const float whole = arguments.taps == 1 ? rintf(place) : floorf(place);
    const int before = arguments.taps == 4 ? 1 : 0;
    first_ = __float2ll_rz(whole) - before;
    distance_ = place - whole + before;
  }

  /// Negative for one that counts as zero.
  ANYSIZE_INLINE int element(int tap) const {
    using Outside = GridSampleArguments::Outside;
    const int64_t place = first_ + tap;
    if (place >= 0 && place < length_) return static_cast<int>(place);
    if (arguments_.outside == Outside::zeros || length_ == 0) return -1;
    if (arguments_.outside == Outside::border || length_ == 1) return place < 0 ? 0 : length_ - 1;
    const int edge = arguments_.outside == Outside::mirror_edge ? 1 : 0;
    const std::uint64_t period = 2 * static_cast<std::uint64_t>(length_ - 1 + edge);
    const std::uint64_t phase = static_cast<std::uint64_t>(place < 0 ? -place - edge : place) % period;
    return static_cast<int>(phase < length_ ? phase : period - phase - edge);
  }

  ANYSIZE_INLINE float weight(int tap) const {
    constexpr float a = -0.75F;
    const float d = fabsf(distance_ - tap);
    if (arguments_.taps < 4) return arguments_.taps == 1 ? 1 : 1 - d;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
  }

 private:
  const GridSampleArguments& arguments_;
  int length_;
  int64_t first_;
  /// Of the point from the first tap.
  float distance_;
};

ANYSIZE_KERNEL(block_threads, 3) grid_sample(ANYSIZE_ARGUMENTS GridSampleArguments arguments) {
  if (item_of_thread() >= arguments.pixels.items) return;
  const Piece piece = with_channels(locate(arguments.pixels, item_of_thread()), arguments.output.channels);
  const Picture& grid = arguments.grid;
  const int64_t point = offset_of(grid, {piece.image, piece.y, piece.x, 0, 1});
  const GridAxis across(arguments, load(grid.start, point), arguments.input.width);
  const GridAxis down(arguments, load(grid.start, point + grid.channel_stride), arguments.input.height);
  Pack sums = pack_of(0);
  Piece source = piece;
#pragma unroll 1
  for (int row = 0; row < arguments.taps; ++row) {
    source.y = down.element(row);
#pragma unroll 1
    for (int column = 0; column < arguments.taps && source.y >= 0; ++column) {
      source.x = across.element(column);
      if (source.x >= 0) add_scaled(sums, load(arguments.input, source), down.weight(row) * across.weight(column));
    }
  }
  store(arguments.output, piece, sums);
}

}  // namespace anysize::cuda
