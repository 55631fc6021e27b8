// Attention's running softmax, and its weighted sums. Queries lie across the lanes, so nothing is reduced within a
// vector.
#include "base/arithmetic.h"
#include "cpu/simd/math.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// A peak stays while no score is this far above it, which spares most steps the rescaling of their results.
constexpr float slack = 4;

void add_mask(const RunningSoftmax& step, RunningSoftmax::Mask mask) {
  for (int64_t key = 0; key < step.keys; ++key) {
    const float* from = mask.data + key * mask.key_stride;
    float* scores = step.scores + key * step.width;
    for_each_vector(step.queries, [=](int64_t i, int64_t count) HWY_ATTR {
      store(load(scores + i) + (mask.varies_by_query ? load_some(from + i, count) : splat(*from)), scores + i);
    });
  }
}

/// Turns rows of scores into weights, `Count` at a time, and returns their sum.
template <int Count>
HWY_INLINE Vec weigh(float* scores, int64_t rows, int64_t width, Vec peak) {
  Vec sum = splat(0);
  for (const float* end = scores + rows * width; scores != end; scores += Count * width) {
    Vec weights[Count];
    ANYSIZE_EACH(i) weights[i] = load(scores + i * width);
    exponentials(weights, peak);
    ANYSIZE_EACH(i) store(weights[i], scores + i * width);
    ANYSIZE_UNROLL
    for (int i = 1; i < Count; ++i) weights[0] += weights[i];
    sum += weights[0];
  }
  return sum;
}

void running_softmax(const RunningSoftmax& given) {
  const RunningSoftmax step = given;
  for (int64_t i = 0; i < step.mask_count; ++i) add_mask(step, step.masks[i]);
  constexpr int Count = 3;
  const int64_t width = step.width;
  const int64_t whole = step.keys - step.keys % Count;
  for (int64_t query = 0; query < width; query += lanes) {
    float* scores = step.scores + query;
    const Vec earlier = load(step.peaks + query);
    Vec peaks[Count];
    ANYSIZE_EACH(i) peaks[i] = earlier;
    for (int64_t key = 0; key < whole; key += Count) {
      ANYSIZE_EACH(i) peaks[i] = larger(load(scores + (key + i) * width), peaks[i]);
    }
    Vec peak = larger(larger(peaks[0], peaks[1]), peaks[2]);
    for (int64_t key = whole; key < step.keys; ++key) peak = larger(load(scores + key * width), peak);
    peak = hn::IfThenElse(peak > earlier + splat(slack), peak, earlier);
    store(peak, step.peaks + query);

    Vec sum = weigh<Count>(scores, whole, width, peak);
    if (whole < step.keys) sum += weigh<1>(scores + whole * width, step.keys - whole, width, peak);

    const Vec decay = exponential(earlier, peak);
    store(hn::MulAdd(load(step.sums + query), decay, sum), step.sums + query);
    if (hn::AllTrue(floats, peak == earlier)) continue;
    float* results = step.results + query;
    for (int64_t row = 0; row < step.result_rows; ++row)
      store(load(results + row * width) * decay, results + row * width);
  }
}

/// A tile's rows are channels, so it reads the values across their rows.
template <int Rows, int Width>
HWY_NOINLINE void add_values_of(const RunningSoftmax& step, Source values, int64_t first, int64_t end) {
  // The tallest tiles come first, and do the fetching.
  int64_t fetched = 0;
  const int64_t fetched_by_a_tile = first == 0 && end > 0 ? ceil_div(step.upcoming_row_count * Rows, end) : 0;
  for (int64_t channel = first; channel < end; channel += Rows) {
    for (const int64_t stop = std::min(fetched + fetched_by_a_tile, step.upcoming_row_count); fetched < stop;
         ++fetched) {
      for (int64_t i = 0; i < step.result_rows; i += 16) __builtin_prefetch(step.upcoming_rows[fetched] + i, 0, 2);
    }
    float* results = step.results + channel * Width * lanes;
    Vec sums[Rows * Width];
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) sums[i] = load(results + i * lanes);
    const float* value = values.data + channel;
    const float* weights = step.scores;
    const float* const last = weights + step.keys * Width * lanes;
    _Pragma("GCC unroll 4") for (; weights != last; weights += Width * lanes, value += values.stride) {
      add_outer_product<Rows, Width>(
          sums, [&](int r) { return value[r]; },
          [&](int v) ANYSIZE_INLINE_LAMBDA { return load(weights + v * lanes); });
    }
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) store(sums[i], results + i * lanes);
  }
}

template <int Width = std::max(widest_tile, 3)>
void add_values(const RunningSoftmax& step, Source values) {
  if constexpr (Width > 1) {
    if (step.width < Width * lanes) return add_values<Width - 1>(step, values);
  }
  // Tiles of six rows and of four make up any even number but two.
  const int64_t channels = step.result_rows;
  int64_t in_sixes = 0;
  if constexpr (Width <= widest_tile) {
    in_sixes = channels / 6 * 6;
    if (in_sixes > 0 && (channels - in_sixes) / 2 == 1) in_sixes -= 6;
    add_values_of<6, Width>(step, values, 0, in_sixes);
  }
  const int64_t in_fours = channels - (channels - in_sixes) % 4;
  add_values_of<4, Width>(step, values, in_sixes, in_fours);
  add_values_of<1, Width>(step, values, in_fours, channels);
}

}  // namespace

void add_attention(Kernels& table) {
  table.running_softmax = running_softmax;
  table.add_values = add_values<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
