// Reductions, and the two operators that are mostly reduction: softmax and layer norm.
#include <cmath>

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

template <Reduction Kind>
struct Reducer {
  static constexpr bool is_extreme = Kind == Reduction::max || Kind == Reduction::min;

  static HWY_INLINE Vec start() {
    return splat(Kind == Reduction::max ? -infinity : Kind == Reduction::min ? infinity : 0);
  }

  static HWY_INLINE Vec add(Vec total, Vec x) {
    if constexpr (is_extreme) {
      return hn::IfThenElse(hn::IsNaN(total), total, Kind == Reduction::max ? larger(total, x) : smaller(total, x));
    }
    return Kind == Reduction::sum ? total + x : hn::MulAdd(x, x, total);
  }

  static HWY_INLINE float across(Vec total) {
    if (!is_extreme) return total_of(total);
    if (!hn::AllFalse(floats, hn::IsNaN(total))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(Kind == Reduction::max ? hn::MaxOfLanes(floats, total) : hn::MinOfLanes(floats, total));
  }

  /// Over `value(start, count)` for each vector of a row.
  template <class Value>
  static HWY_INLINE float row(int64_t length, const Value& value) {
    Vec total = start();
    for_each_vector(length, [&](int64_t i, int64_t count) HWY_ATTR {
      const Vec x = value(i, count);
      total = add(total, count >= lanes ? x : hn::IfThenElse(hn::FirstN(floats, count), x, start()));
    });
    return across(total);
  }

  static HWY_INLINE float row(const float* from, int64_t length) {
    return row(length, [from](int64_t i, int64_t count) HWY_ATTR { return load_some(from + i, count); });
  }

  static void rows(Source from, float scale, float* to, int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; ++r) to[r] = row(from[r], columns) * scale;
  }

  /// Rows `top` to `bottom` of `Count` vectors, of which the last has `last` lanes.
  template <int Count>
  static HWY_INLINE void add_band(Source from, int64_t top, int64_t bottom, float scale, float* to, int64_t last) {
    const auto filled = [last](int i) { return i < Count - 1 ? lanes : last; };
    Vec totals[Count];
    ANYSIZE_EACH(i) totals[i] = start();
    for (int64_t y = top; y < bottom; ++y) {
      ANYSIZE_EACH(i) totals[i] = add(totals[i], load_some(from[y] + i * lanes, filled(i)));
    }
    ANYSIZE_EACH(i) {
      const Vec earlier = top > 0 ? load_some(to + i * lanes, filled(i)) : start();
      store_some((is_extreme ? add(totals[i], earlier) : totals[i] + earlier) * splat(scale), to + i * lanes,
                 filled(i));
    }
  }

  static void columns(Source from, float scale, float* to, int64_t rows, int64_t columns) {
    // A few rows at a time keep the reads near each other, and the totals of few rows round less than one long sum.
    constexpr int64_t band = 16;
    // Each sum waits for its last addition, so several go side by side.
    constexpr int together = 4;
    for (int64_t top = 0; top < rows; top += band) {
      const int64_t bottom = std::min(top + band, rows);
      const float factor = bottom == rows ? scale : 1;
      int64_t x = 0;
      for (; x + together * lanes <= columns; x += together * lanes)
        add_band<together>({from.data + x, from.stride}, top, bottom, factor, to + x, lanes);
      for (; x < columns; x += lanes)
        add_band<1>({from.data + x, from.stride}, top, bottom, factor, to + x, columns - x);
    }
  }
};

template <bool Rows>
void reduce(Reduction kind, Source from, float scale, float* to, int64_t rows, int64_t columns) {
  const auto with = [&]<class R>(R) HWY_ATTR { (Rows ? R::rows : R::columns)(from, scale, to, rows, columns); };
  switch (kind) {
    case Reduction::sum: return with(Reducer<Reduction::sum>());
    case Reduction::sum_of_squares: return with(Reducer<Reduction::sum_of_squares>());
    case Reduction::max: return with(Reducer<Reduction::max>());
    case Reduction::min: return with(Reducer<Reduction::min>());
  }
}

void softmax_rows(Source from, Target to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* x = from[row];
    float* y = to[row];
    const Vec peak = splat(Reducer<Reduction::max>::row(x, columns));
    const float sum = Reducer<Reduction::sum>::row(columns, [=](int64_t i, int64_t count) HWY_ATTR {
      const Vec power = exponential(load_some(x + i, count), peak);
      store_some(power, y + i, count);
      return power;
    });
    const Vec scale = splat(1 / sum);
    for_each_vector(
        columns, [=](int64_t i, int64_t count) HWY_ATTR { store_some(load_some(y + i, count) * scale, y + i, count); });
  }
}

void softmax_columns(Source from, Target to, int64_t rows, int64_t columns) {
  for (int64_t x = 0; x < columns; x += lanes) {
    const int64_t count = columns - x;
    Vec peak = splat(-infinity);
    for (int64_t y = 0; y < rows; ++y) peak = hn::Max(peak, load_some(from[y] + x, count));
    Vec sum = splat(0);
    for (int64_t y = 0; y < rows; ++y) {
      const Vec power = exponential(load_some(from[y] + x, count), peak);
      store_some(power, to[y] + x, count);
      sum += power;
    }
    const Vec scale = splat(1) / sum;
    for (int64_t y = 0; y < rows; ++y) store_some(load_some(to[y] + x, count) * scale, to[y] + x, count);
  }
}

/// A short row is one chain of dependent steps, so several go through each step together.
template <int Count>
HWY_INLINE void normalize_rows(Source from, bool centre, float epsilon, const float* scales, const float* shifts,
                               Target to, int64_t length) {
  const Vec share = splat(1 / static_cast<float>(length));
  const auto mean_of = [&](Vec(&means)[Count], const auto& add) ANYSIZE_INLINE_LAMBDA {
    ANYSIZE_EACH(row) means[row] = splat(0);
    for_each_vector(length, [&](int64_t i, int64_t count) ANYSIZE_INLINE_LAMBDA {
      ANYSIZE_EACH(row) means[row] = add(means[row], row, load_some(from[row] + i, count), count);
    });
    ANYSIZE_EACH(row) means[row] = hn::SumOfLanes(floats, means[row]) * share;
  };
  Vec means[Count];
  ANYSIZE_EACH(row) means[row] = splat(0);
  if (centre) mean_of(means, [](Vec sum, int /*row*/, Vec x, int64_t /*count*/) HWY_ATTR { return sum + x; });
  Vec variances[Count];
  mean_of(variances, [&](Vec sum, int row, Vec x, int64_t count) ANYSIZE_INLINE_LAMBDA {
    const Vec gap = count >= lanes ? x - means[row] : hn::IfThenElseZero(hn::FirstN(floats, count), x - means[row]);
    return hn::MulAdd(gap, gap, sum);
  });
  Vec factors[Count];
  ANYSIZE_EACH(row) factors[row] = splat(1 / std::sqrt(hn::GetLane(variances[row]) + epsilon));
  for_each_vector(length, [&](int64_t i, int64_t count) ANYSIZE_INLINE_LAMBDA {
    const Vec scale = load_some(scales + i, count);
    const Vec shift = load_some(shifts + i, count);
    ANYSIZE_EACH(row)
    store_some(hn::MulAdd((load_some(from[row] + i, count) - means[row]) * factors[row], scale, shift), to[row] + i,
               count);
  });
}

void normalize(Source from, bool centre, float epsilon, const float* scales, const float* shifts, Target to,
               int64_t rows, int64_t columns) {
  constexpr int together = 4;
  for (int64_t row = 0; row < rows;) {
    const Source rest = {from[row], from.stride};
    const bool is_whole = row + together <= rows;
    (is_whole ? normalize_rows<together>(rest, centre, epsilon, scales, shifts, {to[row], to.stride}, columns)
              : normalize_rows<1>(rest, centre, epsilon, scales, shifts, {to[row], to.stride}, columns));
    row += is_whole ? together : 1;
  }
}

}  // namespace

void add_reduce(Kernels& table) {
  table.reduce_rows = reduce<true>;
  table.reduce_columns = reduce<false>;
  table.softmax_rows = softmax_rows;
  table.softmax_columns = softmax_columns;
  table.normalize = normalize;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
