// The register tile under every dense convolution and GEMM: inputs are broadcast, weights are vectors.
#include "cpu/simd/epilogue.h"
#include "cpu/simd/flat_gemm.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// With `IsWhole`, the columns fill their vectors.
template <int Rows, int Width, bool IsWhole>
HWY_INLINE void multiply_tile(const GemmBlock& block, int64_t first_row, Prefetcher& prefetcher) {
  float* const* outputs = block.outputs + first_row;
  const int64_t offset = block.output_offset;
  const int64_t last = IsWhole ? lanes : block.columns - (Width - 1) * lanes;
  const auto filled = [&](int v) HWY_ATTR { return v < Width - 1 ? lanes : last; };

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

  if (block.fetches_outputs) {
    prefetch_rows<Rows, Width>(outputs, offset);
    if (block.residuals != nullptr) prefetch_rows<Rows, Width>(block.residuals + first_row, offset);
  }
  prefetch_later_outputs<Rows, Width>(block.later_outputs, first_row, offset);

  const float* weights = block.weights;
  const float* const* inputs = block.inputs + first_row;
  const int64_t end = block.input_offset + block.depth;
  for (int64_t tap = 0; tap < block.taps; ++tap, inputs += block.tap_stride) {
    const float* rows[Rows];
    ANYSIZE_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = inputs[r];
    const auto step = [&](int64_t k) HWY_ATTR {
      add_outer_product<Rows, Width>(
          sums, [&](int r) { return rows[r][k]; },
          [&](int v) ANYSIZE_INLINE_LAMBDA { return load(weights + v * lanes); });
      weights += Width * lanes;
    };
    int64_t k = block.input_offset;
    for (; k + steps_in_a_turn <= end; k += steps_in_a_turn) {
      prefetcher.advance();
      ANYSIZE_UNROLL
      for (int i = 0; i < steps_in_a_turn; ++i) step(k + i);
    }
    for (; k < end; ++k) step(k);
  }

  finish<Width>(block.epilogue, block.bias, sums, [&]() ANYSIZE_INLINE_LAMBDA {
    if (block.residuals == nullptr) return;
    const float* const* residuals = block.residuals + first_row;
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] += load_some(residuals[i / Width] + offset + i % Width * lanes, filled(i % Width));
  });
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float* output = outputs[r] + offset;
    ANYSIZE_UNROLL
    for (int v = 0; v < Width; ++v) store_some(sums[r * Width + v], output + v * lanes, filled(v));
  }
}

template <int Width, bool IsWhole>
HWY_NOINLINE void multiply_panel(const GemmBlock& given) {
  // Stores cannot change a copy, so its fields are not read again after each.
  const GemmBlock block = given;
  constexpr int rows = rows_for(Width);
  Prefetcher prefetcher = prefetcher_for(block, Width);
  int64_t row = 0;
  for (; row + rows / 2 < block.rows; row += rows) multiply_tile<rows, Width, IsWhole>(block, row, prefetcher);
  if (row < block.rows) multiply_tile<rows / 2, Width, IsWhole>(block, row, prefetcher);
}

template <int Width = std::max(widest_tile, 3)>
void multiply_any(const GemmBlock& block) {
  if constexpr (Width > 1) {
    if (block.columns <= (Width - 1) * lanes) return multiply_any<Width - 1>(block);
  }
  // AVX-512's masks cost nothing.
  if constexpr (lanes < 16) {
    if (block.columns == Width * lanes) return multiply_panel<Width, true>(block);
  }
  multiply_panel<Width, false>(block);
}

void gemm(const GemmBlock& block) {
  GemmFunction* flat = flat_gemm_for(block);
  flat != nullptr ? flat(block) : multiply_any(block);
}

template <int Width = std::max(widest_tile, 3)>
void scale_panel(const float* weights, const float* scales, float* to, int64_t depth, int64_t width) {
  if constexpr (Width > 1) {
    if (width < Width * lanes) return scale_panel<Width - 1>(weights, scales, to, depth, width);
  }
  for (int64_t k = 0; k < depth; ++k) {
    const Vec scale = splat(scales[k]);
    ANYSIZE_UNROLL
    for (int v = 0; v < Width; ++v, weights += lanes, to += lanes) store(load(weights) * scale, to);
  }
}

}  // namespace

void add_gemm(Kernels& table) {
  table.panel_width = widest_tile * lanes;
  table.gemm = gemm;
  table.scale_panel = scale_panel<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
