#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void move_one(const float* from, float* to) { std::memcpy(to, from, sizeof(float)); }

HWY_INLINE void copy_line(const float* from, int64_t step, float* to, int64_t length) {
  if (step == 1) {
    return for_each_vector(
        length, [=](int64_t i, int64_t count) HWY_ATTR { store_some(load_some(from + i, count), to + i, count); });
  }
  if (step == 0) {
    float value = 0;
    move_one(from, &value);
    return for_each_vector(length, [=](int64_t i, int64_t count) HWY_ATTR { store_some(splat(value), to + i, count); });
  }
  if (step == 2) {
    for (int64_t i = 0; i < length; i += lanes) {
      const int64_t left = 2 * (length - i) - 1;
      const Vec upper = left > lanes ? load_some(from + 2 * i + lanes, left - lanes) : splat(0);
      store_some(hn::ConcatEven(floats, upper, load_some(from + 2 * i, left)), to + i, length - i);
    }
    return;
  }
  for (int64_t i = 0; i < length; ++i) move_one(from + i * step, to + i);
}

void copy(Source from, int64_t step, Target to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) copy_line(from[row], step, to[row], columns);
}

/// Two or three rows into adjacent pixels. The last vector overlaps the one before it.
template <int Rows>
void interleave(Source from, float* to, int64_t columns) {
  for (int64_t next = 0; next < columns; next += lanes) {
    const int64_t x = std::min(next, columns - lanes);
    if constexpr (Rows == 2) {
      hn::StoreInterleaved2(load(from[0] + x), load(from[1] + x), floats, to + 2 * x);
    } else {
      hn::StoreInterleaved3(load(from[0] + x), load(from[1] + x), load(from[2] + x), floats, to + 3 * x);
    }
  }
}

HWY_INLINE void transpose_4x4(Source from, Target to) {
  const hn::FixedTag<float, 4> quad;
  const auto a = hn::LoadU(quad, from[0]);
  const auto b = hn::LoadU(quad, from[1]);
  const auto c = hn::LoadU(quad, from[2]);
  const auto d = hn::LoadU(quad, from[3]);
  const auto ac_low = hn::InterleaveLower(quad, a, c);
  const auto bd_low = hn::InterleaveLower(quad, b, d);
  const auto ac_high = hn::InterleaveUpper(quad, a, c);
  const auto bd_high = hn::InterleaveUpper(quad, b, d);
  hn::StoreU(hn::InterleaveLower(quad, ac_low, bd_low), quad, to[0]);
  hn::StoreU(hn::InterleaveUpper(quad, ac_low, bd_low), quad, to[1]);
  hn::StoreU(hn::InterleaveLower(quad, ac_high, bd_high), quad, to[2]);
  hn::StoreU(hn::InterleaveUpper(quad, ac_high, bd_high), quad, to[3]);
}

void transpose(Source from, Target to, int64_t rows, int64_t columns) {
  if (rows == 2 && to.stride == 2 && columns >= lanes) return interleave<2>(from, to.data, columns);
  if (rows == 3 && to.stride == 3 && columns >= lanes) return interleave<3>(from, to.data, columns);
  if (columns < 4) return copy({from.data, 1}, from.stride, to, columns, rows);
  if (rows < 4) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) move_one(from[row] + column, to[column] + row);
    }
    return;
  }
  // Sixteen rows at a time fill whole cache lines of the target. The last blocks overlap those before them.
  constexpr int64_t band = 16;
  for (int64_t top = 0; top < rows; top += band) {
    for (int64_t left = 0; left < columns; left += 4) {
      const int64_t x = std::min(left, columns - 4);
      for (int64_t next = top; next < std::min(top + band, rows); next += 4) {
        const int64_t y = std::min(next, rows - 4);
        transpose_4x4({from[y] + x, from.stride}, {to[x] + y, to.stride});
      }
    }
  }
}

}  // namespace

void add_copy(Kernels& table) {
  table.copy = copy;
  table.transpose = transpose;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
