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

/// Four columns. A vector's upper half, if it has one, does the same for four more rows.
template <int Rows>
HWY_INLINE void transpose_block(Source from, Target to) {
  const hn::FixedTag<float, 4> quad;
  const hn::FixedTag<float, Rows> line;
  const auto read = [&](int row) ANYSIZE_INLINE_LAMBDA {
    if constexpr (Rows == 4) {
      return hn::LoadU(quad, from[row]);
    } else {
      return hn::Combine(line, hn::LoadU(quad, from[row + 4]), hn::LoadU(quad, from[row]));
    }
  };
  const auto a = read(0);
  const auto b = read(1);
  const auto c = read(2);
  const auto d = read(3);
  const auto ac_low = hn::InterleaveLower(line, a, c);
  const auto bd_low = hn::InterleaveLower(line, b, d);
  const auto ac_high = hn::InterleaveUpper(line, a, c);
  const auto bd_high = hn::InterleaveUpper(line, b, d);
  hn::StoreU(hn::InterleaveLower(line, ac_low, bd_low), line, to[0]);
  hn::StoreU(hn::InterleaveUpper(line, ac_low, bd_low), line, to[1]);
  hn::StoreU(hn::InterleaveLower(line, ac_high, bd_high), line, to[2]);
  hn::StoreU(hn::InterleaveUpper(line, ac_high, bd_high), line, to[3]);
}

template <int Rows>
void transpose_blocks(Source from, Target to, int64_t rows, int64_t columns) {
  // Sixteen rows at a time fill whole cache lines of the target. The last blocks overlap those before them.
  constexpr int64_t band = 16;
  for (int64_t top = 0; top < rows; top += band) {
    for (int64_t left = 0; left < columns; left += 4) {
      const int64_t x = std::min(left, columns - 4);
      for (int64_t next = top; next < std::min(top + band, rows); next += Rows) {
        const int64_t y = std::min(next, rows - Rows);
        transpose_block<Rows>({from[y] + x, from.stride}, {to[x] + y, to.stride});
      }
    }
  }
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
  constexpr int tallest = std::min<int>(lanes, 8);
  rows >= tallest ? transpose_blocks<tallest>(from, to, rows, columns) : transpose_blocks<4>(from, to, rows, columns);
}

}  // namespace

void add_copy(Kernels& table) {
  table.copy = copy;
  table.transpose = transpose;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
