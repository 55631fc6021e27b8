// What the GEMMs' register tiles share.
#pragma once

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

/// Walks through the next call's weights, a little with each turn of a tile's loop, so that they are in L2 when needed.
class Prefetcher {
 public:
  /// It passes `floats` in `turns`, but never more than a cache line in one.
  Prefetcher(const float* first, int64_t floats, int64_t turns)
      : next_(reinterpret_cast<const char*>(first)), step_(std::min<int64_t>(64, (4 * floats + turns - 1) / turns)) {}

  HWY_INLINE void advance() {
    __builtin_prefetch(next_, 0, 2);
    next_ += step_;
  }

 private:
  const char* next_;
  int64_t step_;
};

/// Of a tile this many vectors wide. Three fit into 16 registers with four rows, and lists of whole tiles are long
/// enough for those too.
constexpr int rows_for(int width) { return width > widest_tile ? 4 : tile_rows; }

/// Of the depth, in a dense tile's loop. A small tile feels the loop, above all beside another hardware thread.
inline constexpr int steps_in_a_turn = widest_tile == 2 ? 4 : 1;

HWY_INLINE Prefetcher prefetcher_for(const GemmBlock& block, int width) {
  const int64_t tiles = (block.rows + rows_for(width) - 1) / rows_for(width);
  if (block.upcoming == nullptr) return {block.weights, 0, tiles};
  return {block.upcoming, steps_in_a_turn * width * lanes, tiles};
}

template <int Count, class Element>
HWY_INLINE void prefetch_vectors(Element* first) {
  ANYSIZE_UNROLL
  for (int i = 0; i < Count * lanes; i += 16)
    std::is_const_v<Element> ? __builtin_prefetch(first + i) : prefetch_to_write(first + i);
}

/// Rows of a panel are too far apart for the processor to see a stream, and a tile's sums leave time to fetch them.
/// Those that are not const are fetched for writing.
template <int Rows, int Width, int Step = 1, class Element>
HWY_INLINE void prefetch_rows(Element* const* rows, int64_t offset) {
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) prefetch_vectors<Width>(rows[r * Step] + offset);
}

/// Takes over the waiting of a kernel that has too little arithmetic to hide its own.
template <int Rows, int Width>
HWY_INLINE void prefetch_later_outputs(Target later, int64_t first_row, int64_t offset) {
  if (later.data == nullptr) return;
  float* row = later[first_row] + offset;
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r, row = opaque(row + later.stride)) prefetch_vectors<Width>(row);
}

/// One step of a tile's sums: `input_of(row)` times the vectors `weights_at(0)` and on.
template <int Rows, int Width, class InputOf, class WeightsAt>
HWY_INLINE void add_outer_product(Vec (&sums)[Rows * Width], const InputOf& input_of, const WeightsAt& weights_at) {
  Vec columns[Width];
  ANYSIZE_UNROLL
  for (int v = 0; v < Width; ++v) columns[v] = weights_at(v);
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Vec input = splat(input_of(r));
    ANYSIZE_UNROLL
    for (int v = 0; v < Width; ++v) add_product(sums[r * Width + v], input, columns[v]);
  }
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
