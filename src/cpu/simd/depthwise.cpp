// Depthwise convolution, a row at a time. Several neighbouring outputs are in registers, so each input vector is
// loaded once for all the taps of a kernel row that read it.
#include "cpu/simd/depthwise.h"

#include "base/range.h"
#include "cpu/simd/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// A bit for each column from `first` on that is no padding.
HWY_INLINE uint32_t columns_inside(const TapRun& run, int64_t first) {
  const auto below = [first](int64_t column) { return (1U << std::clamp<int64_t>(column - first, 0, 31)) - 1; };
  return below(run.end) & ~below(run.first);
}

/// The columns at each end of a regular block that may be padding. Seven taps leave no register for branches to use.
constexpr int margin_of(int taps) { return taps < 7 ? taps / 2 : 0; }

/// A block is `Outputs` neighbouring pixels. A regular one has all of them, and padding only where a centred window at
/// the end of a row has it, so it needs few tests.
template <int Taps, int Stride, int Outputs, bool IsRegular>
struct DepthwiseBlock {
  static constexpr int columns = (Outputs - 1) * Stride + Taps;
  static constexpr int margin = margin_of(Taps);

  /// `input` and `weights` are those of one vector of `count` channels.
  static HWY_INLINE void add_run(Vec (&sums)[Outputs], const float* input, int64_t step, int64_t count,
                                 const float* weights, uint32_t inside) {
    Vec taps[Taps];
    ANYSIZE_UNROLL
    for (int tap = 0; tap < Taps; ++tap) taps[tap] = load(weights + tap * lanes);
    ANYSIZE_UNROLL
    for (int column = 0; column < columns; ++column, input += step) {
      const bool may_be_padding = !IsRegular || column < margin || column >= columns - margin;
      if (may_be_padding && (inside >> column & 1) == 0) continue;
      const Vec value = load_some(input, count);
      ANYSIZE_UNROLL
      for (int output = 0; output < Outputs; ++output) {
        const int tap = column - output * Stride;
        if (tap >= 0 && tap < Taps) add_product(sums[output], value, taps[tap]);
      }
    }
  }

  static HWY_INLINE void write(Vec (&sums)[Outputs], const DepthwiseRow& row, int64_t x, int64_t channel,
                               int64_t count) {
    const int64_t present = IsRegular ? Outputs : row.width - x;
    finish<1>(row.epilogue, row.bias + channel, sums, [&]() ANYSIZE_INLINE_LAMBDA {
      if (row.residual == nullptr) return;
      ANYSIZE_UNROLL
      for (int output = 0; output < Outputs; ++output) {
        if (output < present)
          sums[output] += load_some(row.residual + (x + output) * row.residual_step + channel, count);
      }
    });
    float* to = row.output + x * row.output_step + channel;
    ANYSIZE_UNROLL
    for (int output = 0; output < Outputs; ++output, to += row.output_step) {
      if (output < present) store_some(sums[output], to, count);
    }
  }

  /// All channels of `blocks` blocks, from `x` on.
  static HWY_NOINLINE void convolve(const DepthwiseRow& given, int64_t x, int64_t blocks) {
    // Stores cannot change a copy, so its fields are not read again after each.
    const DepthwiseRow row = given;
    // With an instruction of its own for each pixel, each load walks along that pixel's channels, and the processor
    // fetches ahead of it. So the rows of a square kernel are unrolled.
    const bool is_square = IsRegular && Taps > 1 && row.run_count == Taps;
    TapRun square[Taps];
    if (is_square) std::copy_n(row.runs, Taps, square);

    for (const int64_t end = x + blocks * Outputs; x < end; x += Outputs) {
      // Runs of several taps are whole rows of the kernel, and so all have the same columns.
      const uint32_t inside = row.run_count > 0 ? columns_inside(row.runs[0], x * Stride) : 0;
      for (int64_t first = 0, vector = 0; first < row.channels; first += lanes, vector += row.weights_stride) {
        const int64_t channel = Taps == 1 ? first : std::min(first, row.channels - lanes);
        const int64_t count = Taps == 1 ? row.channels - first : lanes;
        if (row.ahead != 0 && first % 16 == 0)
          fetch_later_outputs<Outputs>(row, row.output + x * row.output_step + channel);
        Vec sums[Outputs];
        ANYSIZE_UNROLL
        for (Vec& sum : sums) sum = load(row.bias + channel);
        const auto add = [&](const TapRun& run) ANYSIZE_INLINE_LAMBDA {
          add_run(sums, run.row + (run.offset + x * Stride * row.column_step + channel), row.column_step, count,
                  run.weights + vector, Taps == 1 && !IsRegular ? columns_inside(run, x) : inside);
        };
        if (HWY_LIKELY(is_square)) {
          ANYSIZE_UNROLL
          for (const TapRun& run : square) add(run);
        } else {
          for (int64_t run = 0; run < row.run_count; ++run) add(row.runs[run]);
        }
        write(sums, row, x, channel, count);
      }
    }
  }
};

/// Blocks of one width that cover `outputs`. Where the row's last would stick out, it overlaps the one before it.
template <int Taps, int Stride, int Outputs>
void convolve_blocks(const DepthwiseRow& row, Range outputs, Range regular) {
  for (int64_t x = outputs.begin, blocks = 0; x < outputs.end; x += blocks * Outputs) {
    const int64_t start = std::min(x, row.width - Outputs);
    const bool is_regular = start >= regular.begin && start + Outputs <= regular.end;
    blocks = is_regular ? std::max<int64_t>((std::min(outputs.end, regular.end) - x) / Outputs, 1) : 1;
    if (is_regular) {
      DepthwiseBlock<Taps, Stride, Outputs, true>::convolve(row, start, blocks);
    } else {
      DepthwiseBlock<Taps, Stride, Outputs, false>::convolve(row, x, 1);
    }
  }
}

template <int Taps, int Stride>
void convolve_row(const DepthwiseRow& row) {
  int64_t first = 0;
  int64_t end = (row.width - 1) * Stride + Taps;
  for (const TapRun* run = row.runs; run != row.runs + row.run_count; ++run) {
    first = std::max(first, run->first);
    end = std::min(end, run->end);
  }
  // Regular blocks lie within these outputs.
  const Range regular = {ceil_div(std::max<int64_t>(first - margin_of(Taps), 0), Stride),
                         std::min(floor_div(end + margin_of(Taps) - Taps, Stride) + 1, row.width)};
  const int64_t joint = end_of_wide_blocks(row.width);
  convolve_blocks<Taps, Stride, wide_block>(row, {0, joint}, regular);
  convolve_blocks<Taps, Stride, narrow_block>(row, {joint, row.width}, regular);
}

void convolve_by_window(const DepthwiseRow& row) {
  switch (row.run_length) {
    case 3: return row.stride == 1 ? convolve_row<3, 1>(row) : convolve_row<3, 2>(row);
    case 5: return row.stride == 1 ? convolve_row<5, 1>(row) : convolve_row<5, 2>(row);
    case 7: return convolve_row<7, 1>(row);
    default: return convolve_row<1, 1>(row);
  }
}

/// Swish waits for the whole row. It is a long chain of dependent steps, and a block has too few vectors to hide that.
void convolve_then_swish(DepthwiseRow row) {
  static constexpr Epilogue nothing;
  row.epilogue = &nothing;
  row.totals = nullptr;
  if (!convolve_flat_row(row)) convolve_by_window(row);
  const int64_t pixels_in_a_run = row.output_step == row.channels ? row.width : 1;
  for (int64_t x = 0; x < row.width; x += pixels_in_a_run) {
    float* run = row.output + x * row.output_step;
    map_together<3>(run, run, pixels_in_a_run * row.channels,
                    [](auto& sums) ANYSIZE_INLINE_LAMBDA { swishes(sums, 1); });
  }
}

/// `Count` vectors, of which the last has `last` lanes.
template <int Count>
HWY_INLINE void add_vectors_in_turn(Source from, float* totals, int64_t rows, int64_t last) {
  const auto filled = [last](int i) { return i < Count - 1 ? lanes : last; };
  Vec sums[Count];
  ANYSIZE_EACH(i) sums[i] = load_some(totals + i * lanes, filled(i));
  for (int64_t row = 0; row < rows; ++row) {
    ANYSIZE_EACH(i) sums[i] += load_some(from[row] + i * lanes, filled(i));
  }
  ANYSIZE_EACH(i) store_some(sums[i], totals + i * lanes, filled(i));
}

void add_in_turn(Source from, float* totals, int64_t rows, int64_t columns) {
  // Each sum waits for its last addition, so several go side by side.
  int64_t x = 0;
  for (; x + 6 * lanes <= columns; x += 6 * lanes)
    add_vectors_in_turn<6>({from.data + x, from.stride}, totals + x, rows, lanes);
  for (; x + 2 * lanes <= columns; x += 2 * lanes)
    add_vectors_in_turn<2>({from.data + x, from.stride}, totals + x, rows, lanes);
  for (; x < columns; x += lanes) add_vectors_in_turn<1>({from.data + x, from.stride}, totals + x, rows, columns - x);
}

void depthwise(const DepthwiseRow& row) {
  if (convolve_flat_row(row)) return;
  const Epilogue& epilogue = *row.epilogue;
  const bool is_swish = epilogue.kind == Epilogue::Kind::swish && !epilogue.is_scaled && !epilogue.adds_residual_last;
  if (is_swish && row.channels >= 3 * lanes) {
    convolve_then_swish(row);
  } else {
    convolve_by_window(row);
  }
  if (row.totals != nullptr) add_in_turn({row.output, row.output_step}, row.totals, row.width, row.channels);
}

}  // namespace

void add_depthwise(Kernels& table) {
  table.depthwise = depthwise;
  table.add_in_turn = add_in_turn;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
