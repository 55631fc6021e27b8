#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// `Width` vectors of channels of one output, or if `AlongRow` of outputs that have one channel. The first's taps in
/// each row are `taps` pixels from the offset `first` on.
template <bool IsMax, int Width, bool AlongRow = false>
HWY_INLINE void pool_pixel(const PoolRow& row, int64_t x, int64_t first, int64_t taps, int64_t channel, int64_t count) {
  const int64_t step = row.window.dilation * row.input_step;
  Vec totals[Width];
  ANYSIZE_UNROLL
  for (Vec& total : totals) total = splat(IsMax ? -std::numeric_limits<float>::infinity() : 0);
  for (int64_t r = 0; r < row.row_count; ++r) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float* pixel = row.rows[r] + first + tap * step + channel;
      ANYSIZE_UNROLL
      for (int v = 0; v < Width; ++v) {
        const Vec value = load_some(pixel + v * lanes, count);
        totals[v] = IsMax ? hn::Max(value, totals[v]) : totals[v] + value;
      }
    }
  }
  float* to = row.output + x * row.output_step + channel;
  ANYSIZE_UNROLL
  for (int v = 0; v < Width; ++v) {
    if constexpr (!IsMax) totals[v] *= AlongRow ? load(row.scales + x + v * lanes) : splat(row.scales[x]);
    store_some(totals[v], to + v * lanes, count);
  }
}

/// For a single channel, where neighbours cannot share a vector.
template <bool IsMax>
HWY_INLINE void pool_element(const PoolRow& row, int64_t x, int64_t first, int64_t taps) {
  const int64_t step = row.window.dilation * row.input_step;
  float total = IsMax ? -std::numeric_limits<float>::infinity() : 0;
  for (int64_t r = 0; r < row.row_count; ++r) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float value = row.rows[r][first + tap * step];
      total = IsMax ? std::max(total, value) : total + value;
    }
  }
  row.output[x * row.output_step] = IsMax ? total : total * row.scales[x];
}

template <bool IsMax>
void pool_row(const PoolRow& row) {
  constexpr int wide = 4;
  const auto [kernel, stride, dilation, pad] = row.window;
  for (int64_t x = 0; x < row.width; ++x) {
    int64_t column = x * stride - pad;
    int64_t taps = kernel;
    for (; taps > 0 && column < 0; column += dilation) --taps;
    while (taps > 0 && column + (taps - 1) * dilation >= row.input_width) --taps;
    const int64_t first = column * row.input_step;
    if (row.channels == 1) {
      // The outputs from here on whose windows lie inside, each one element after the other.
      const bool are_adjacent = taps == kernel && stride == 1 && row.input_step == 1 && row.output_step == 1;
      const int64_t inside =
          are_adjacent ? std::min(row.width - x, row.input_width - column - (kernel - 1) * dilation) : 0;
      if (inside >= wide * lanes) {
        pool_pixel<IsMax, wide, true>(row, x, first, taps, 0, lanes);
        x += wide * lanes - 1;
      } else if (inside >= lanes) {
        pool_pixel<IsMax, 1, true>(row, x, first, taps, 0, lanes);
        x += lanes - 1;
      } else {
        pool_element<IsMax>(row, x, first, taps);
      }
      continue;
    }
    int64_t channel = 0;
    for (; channel + wide * lanes <= row.channels; channel += wide * lanes)
      pool_pixel<IsMax, wide>(row, x, first, taps, channel, lanes);
    for (; channel < row.channels; channel += lanes)
      pool_pixel<IsMax, 1>(row, x, first, taps, channel, row.channels - channel);
  }
}

void pool(const PoolRow& row) { row.scales == nullptr ? pool_row<true>(row) : pool_row<false>(row); }

}  // namespace

void add_pool(Kernels& table) { table.pool = pool; }

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
