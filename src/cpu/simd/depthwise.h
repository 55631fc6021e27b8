// What the depthwise kernels share. They compute a row in blocks of neighbouring outputs, which are in registers.
#pragma once

#include "base/arithmetic.h"
#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

inline constexpr int wide_block = 8;
/// With fewer sums, each would wait for its last multiplication.
inline constexpr int narrow_block = 6;

/// Where a row's wide blocks end. Up to three narrow ones bring them to any even width.
HWY_INLINE int64_t end_of_wide_blocks(int64_t width) {
  const int64_t even_width = round_up(width, 2);
  const int64_t narrow_blocks = (round_up(even_width, wide_block) - even_width) / (wide_block - narrow_block);
  return std::clamp<int64_t>(even_width - narrow_blocks * narrow_block, 0, width);
}

/// A slab's pixels lie too far apart for the processor to see a stream.
template <int Outputs>
HWY_INLINE void fetch_later_outputs(const DepthwiseRow& row, const float* output) {
  ANYSIZE_UNROLL
  for (int i = 0; i < Outputs; ++i) prefetch_to_write(output + row.ahead + i * row.output_step);
}

/// A faster way with the commonest rows, which gives the same bits. False, with nothing done, for any other.
bool convolve_flat_row(const DepthwiseRow& row);

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
