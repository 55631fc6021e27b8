// Depthwise rows of a 3x3 or 5x5 window at stride 1, on AVX2. A block at either end of the row has code of its
// own, so none tests for padding. As in flat_gemm.cpp, fields are read where they are needed.
#include "cpu/simd/depthwise.h"
#include "cpu/simd/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2
namespace {

/// The side of a block that has half a window of padding.
enum class Padding { none, left, right };

/// One row of the window, for one vector of channels. `input` is the first column that is no padding.
template <int Taps, Padding Side, int Count>
HWY_INLINE void add_window_row(Vec (&sums)[Count], const float* input, int64_t step, const float* weights) {
  constexpr int first = Side == Padding::left ? Taps / 2 : 0;
  constexpr int end = Count + Taps - 1 - (Side == Padding::right ? Taps / 2 : 0);
  Vec taps[Taps];
  ANYSIZE_UNROLL
  for (int tap = 0; tap < Taps; ++tap) taps[tap] = load(weights + tap * lanes);
  ANYSIZE_UNROLL
  for (int column = first; column < end; ++column, input = opaque(input + step)) {
    const Vec value = load(input);
    ANYSIZE_EACH(i) {
      if (column < i || column - i >= Taps) continue;
      add_product(sums[i], value, taps[column - i]);
      sums[i] = settled(sums[i]);
    }
  }
}

/// For one vector of channels. The first `repeated` outputs are in the totals already.
template <int Count>
HWY_INLINE void write_block(Vec (&sums)[Count], const DepthwiseRow* row, float* output, int64_t output_step,
                            int64_t channel, int64_t repeated) {
  float* to = opaque(output + channel);
  const auto store_next = [&](int /*i*/, Vec value) ANYSIZE_INLINE_LAMBDA {
    store(value, to);
    to = opaque(to + output_step);
  };
  if (row->totals == nullptr) return store_activated(row->epilogue->kind, row->epilogue, sums, store_next);
  Vec total = load(row->totals + channel);
  store_activated(row->epilogue->kind, row->epilogue, sums, [&](int i, Vec value) ANYSIZE_INLINE_LAMBDA {
    store_next(i, value);
    if (i >= repeated) total = settled(total + value);
  });
  store(total, opaque(row)->totals + channel);
}

template <int Taps, int Count, Padding Side>
HWY_NOINLINE void convolve_flat_blocks(const DepthwiseRow* row, int64_t x, int64_t blocks, int64_t repeated = 0) {
  const int64_t step = row->column_step;
  const int64_t output_step = row->output_step;
  for (const int64_t end = x + blocks * Count; x < end; x = opaque(x + Count)) {
    const int64_t start = row->runs[0].offset + (x + (Side == Padding::left ? Taps / 2 : 0)) * step;
    float* const output = row->output + x * output_step;
    const float* weights = row->runs[0].weights;
    for (int64_t channel = 0; channel < row->channels; channel = opaque(channel + lanes)) {
      row = opaque(row);
      if (row->ahead != 0 && channel % 16 == 0) fetch_later_outputs<Count>(*row, output + channel);
      Vec sums[Count];
      ANYSIZE_EACH(i) sums[i] = load(row->bias + channel);
      // The first and last rows of a picture have fewer runs, whose weights are still neighbours.
      ANYSIZE_UNROLL
      for (int y = 0; y < Taps; ++y) {
        if (y > Taps / 2 && y == row->run_count) break;
        add_window_row<Taps, Side>(sums, row->runs[y].row + (start + channel), step, weights + y * Taps * lanes);
      }
      weights += Taps * Taps * lanes;

      write_block(sums, opaque(row), output, output_step, channel, Side == Padding::right ? repeated : 0);
    }
  }
}

/// Where the row's last block would stick out, it overlaps the one before it.
template <int Taps, int Count>
void convolve_flat_stretch(const DepthwiseRow& row, int64_t x, int64_t end) {
  if (x == end) return;
  if (x == 0) {
    convolve_flat_blocks<Taps, Count, Padding::left>(&row, 0, 1);
    x = Count;
  }
  const bool is_last = end == row.width;
  const int64_t blocks = ceil_div(end - x, Count) - (is_last ? 1 : 0);
  if (blocks > 0) convolve_flat_blocks<Taps, Count, Padding::none>(&row, x, blocks);
  if (is_last)
    convolve_flat_blocks<Taps, Count, Padding::right>(&row, end - Count, 1, round_up(end - x, Count) - (end - x));
}

template <int Taps>
bool convolve_flat_row_of(const DepthwiseRow& row) {
  const bool is_square = row.run_length == Taps && row.weights_stride == lanes * Taps * Taps;
  if (!is_square || row.run_count <= Taps / 2) return false;
  if (row.runs[0].first != Taps / 2 || row.runs[0].end != row.width + Taps / 2) return false;
  const int64_t joint = end_of_wide_blocks(row.width);
  convolve_flat_stretch<Taps, wide_block>(row, 0, joint);
  convolve_flat_stretch<Taps, narrow_block>(row, joint, row.width);
  return true;
}

}  // namespace

bool convolve_flat_row(const DepthwiseRow& row) {
  // No block may touch both ends.
  const bool is_regular = row.stride == 1 && row.width > wide_block && row.channels % lanes == 0;
  return is_regular && row.residual == nullptr && fits_among_stores(*row.epilogue) &&
         (convolve_flat_row_of<3>(row) || convolve_flat_row_of<5>(row));
}
#else
bool convolve_flat_row(const DepthwiseRow& /*row*/) { return false; }
#endif

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
