// The register tile under every dense convolution and matrix product: inputs are broadcast, weights are vectors.
#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Walks through the next call's weights, a little with each step of the sum, so that they are in L2 when needed.
struct Prefetcher {
  const char* next;
  int64_t step;
};

template <int Rows, int Width>
HWY_INLINE void prefetch_rows(const float* const* rows, int64_t offset) {
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ANYSIZE_UNROLL
    for (int column = 0; column < Width * lanes; column += 16) __builtin_prefetch(rows[r] + offset + column);
  }
}

template <int Rows, int Width>
HWY_INLINE void multiply_tile(const GemmBlock& block, int64_t tile, Prefetcher& prefetcher) {
  float* const* outputs = block.outputs + tile * tile_rows;
  const int64_t offset = block.output_offset;
  const auto filled = [&](int v) HWY_ATTR { return v < Width - 1 ? lanes : block.columns - v * lanes; };

  Vec sums[Rows * Width];
  if (block.accumulate) {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] = load_some(outputs[i / Width] + offset + i % Width * lanes, filled(i % Width));
  } else {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) {
      sums[i] = i >= Width ? sums[i % Width] : block.bias != nullptr ? load(block.bias + i * lanes) : splat(0);
    }
  }

  // Rows of a panel are too far apart for the processor to see a stream, and the sums leave time to fetch them.
  if (block.fetches_outputs) {
    prefetch_rows<Rows, Width>(outputs, offset);
    if (block.residuals != nullptr) prefetch_rows<Rows, Width>(block.residuals + tile * tile_rows, offset);
  }

  const float* weights = block.weights;
  const float* const* inputs = block.inputs + tile * tile_rows;
  const int64_t end = block.input_offset + block.depth;
  for (int64_t tap = 0; tap < block.taps; ++tap, inputs += block.tap_stride) {
    const float* rows[Rows];
    ANYSIZE_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = inputs[r];
    for (int64_t k = block.input_offset; k < end; ++k, weights += Width * lanes) {
      __builtin_prefetch(prefetcher.next, 0, 2);
      prefetcher.next += prefetcher.step;
      Vec column[Width];
      ANYSIZE_UNROLL
      for (int v = 0; v < Width; ++v) column[v] = load(weights + v * lanes);
      ANYSIZE_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Vec input = splat(rows[r][k]);
        ANYSIZE_UNROLL
        for (int v = 0; v < Width; ++v) sums[r * Width + v] = hn::MulAdd(input, column[v], sums[r * Width + v]);
      }
    }
  }

  if (block.residuals != nullptr) {
    const float* const* residuals = block.residuals + tile * tile_rows;
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] += load_some(residuals[i / Width] + offset + i % Width * lanes, filled(i % Width));
  }
  if (block.curve != nullptr) apply_curve(*block.curve, sums);
  const int64_t last = filled(Width - 1);
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float* output = outputs[r] + offset;
    ANYSIZE_UNROLL
    for (int v = 0; v < Width; ++v) store_some(sums[r * Width + v], output + v * lanes, v < Width - 1 ? lanes : last);
  }
}

template <int Width>
HWY_NOINLINE void multiply_panel(const GemmBlock& block) {
  constexpr int64_t cache_line = 64;
  constexpr int64_t half = tile_rows / 2;
  const int64_t tiles = (block.rows + tile_rows - 1) / tile_rows;
  const bool prefetches = block.upcoming != nullptr;
  Prefetcher prefetcher = {reinterpret_cast<const char*>(prefetches ? block.upcoming : block.weights),
                           prefetches ? std::min(cache_line, (Width * lanes * 4 + tiles - 1) / tiles) : 0};
  int64_t tile = 0;
  for (; tile * tile_rows + half < block.rows; ++tile) multiply_tile<tile_rows, Width>(block, tile, prefetcher);
  if (tile < tiles) multiply_tile<half, Width>(block, tile, prefetcher);
}

template <int Width = widest_tile>
void gemm(const GemmBlock& block) {
  if constexpr (Width > 1) {
    if (block.columns <= (Width - 1) * lanes) return gemm<Width - 1>(block);
  }
  multiply_panel<Width>(block);
}

}  // namespace

void add_gemm(Kernels& table) {
  table.panel_width = widest_tile * lanes;
  table.gemm = gemm<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
