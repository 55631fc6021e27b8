// A GEMM that visits only the inputs that are not zero. Each row has zeros of its own, so the register tile is one row
// of many vectors, and each multiplication reads its weights from the first-level cache.
#include <bit>

#include "base/arithmetic.h"
#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t panel_width = widest_tile * lanes;
constexpr int64_t slice_depth = sparse_slice_depth(lanes);

/// In rows. Their inputs may have to come from another core.
constexpr int64_t fetching_distance = 3;

int64_t count_zeros(const float* input, int64_t length) {
  size_t count = 0;
  for (int64_t i = 0; i < length; i += lanes) count += hn::CountTrue(floats, load(input + i) == splat(0));
  return static_cast<int64_t>(count);
}

HWY_INLINE uint64_t nonzeros_in(const float* input, int64_t depth) {
  uint64_t zeros = 0;
  ANYSIZE_UNROLL
  for (int k = 0; k < slice_depth; k += lanes) {
    if (k >= depth) break;
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(floats, load(input + k) == splat(0), bytes);
    zeros |= (bytes[0] | uint64_t{bytes[1]} << 8) << k;
  }
  return zeros ^ ~uint64_t{0} >> (64 - depth);
}

/// The weights take both of Zen 3's ports that load vectors. A third loads only integers.
HWY_INLINE Vec splat_input(const float* input) {
  if constexpr (lanes != 8) return splat(*input);
  return hn::BitCast(floats, hn::Set(hn::RebindToSigned<Floats>(), opaque(std::bit_cast<int32_t>(*input))));
}

template <int Panels, bool IsLast>
HWY_NOINLINE void multiply_slice(const SparseSlice& given) {
  constexpr int width = Panels * widest_tile;
  // Stores cannot change a copy, so its fields are not read again after each.
  const SparseSlice slice = given;
  const char* panels[Panels];
  ANYSIZE_UNROLL
  for (int p = 0; p < Panels; ++p)
    panels[p] = reinterpret_cast<const char*>(opaque(slice.weights + p * slice.panel_stride));
  constexpr int64_t slice_floats = slice_depth * panel_width;
  const int64_t fetched_by_a_row = round_up(ceil_div(slice_floats, slice.rows), 16);

  const auto write_mask = [&](int64_t row) ANYSIZE_INLINE_LAMBDA {
    const float* input = slice.inputs[row] + slice.input_offset;
    slice.masks[row] = slice.depth == slice_depth ? nonzeros_in(input, slice_depth) : nonzeros_in(input, slice.depth);
  };
  if (slice.writes_masks) write_mask(0);
  for (int64_t row = 0, fetched = 0; row < slice.rows; ++row) {
    for (const int64_t end = std::min(fetched + fetched_by_a_row, slice_floats); fetched < end; fetched += 16) {
      ANYSIZE_UNROLL
      for (const char* panel : panels) __builtin_prefetch(panel + (slice.upcoming + fetched) * sizeof(float), 0, 2);
    }
    const int64_t next = std::min(row + 1, slice.rows - 1);
    if (slice.writes_masks && next != row) write_mask(next);
    // After the last rows come the first of the next slice.
    const int64_t later = row + std::min(fetching_distance, slice.rows);
    const bool wraps = later >= slice.rows;
    prefetch_rows<1, slice_depth / lanes>(slice.inputs + (wraps ? later - slice.rows : later),
                                          slice.input_offset + (wraps ? slice_depth : 0));
    if constexpr (IsLast) {
      prefetch_rows<1, width>(slice.outputs + next, slice.output_offset);
      if (slice.residuals != nullptr) prefetch_rows<1, width>(slice.residuals + next, slice.output_offset);
    }

    float* partial_sums = slice.partial_sums + row * width * lanes;
    const float* start = slice.is_first ? slice.bias : partial_sums;
    Vec sums[width];
    ANYSIZE_UNROLL
    for (int v = 0; v < width; ++v) sums[v] = load(start + v * lanes);
    const float* input = opaque(slice.inputs[row] + slice.input_offset);
    uint64_t mask = slice.masks[row];
    for (int64_t upcoming = std::countr_zero(mask); mask != 0;) {
      const int64_t k = upcoming;
      mask &= mask - 1;
      upcoming = opaque(std::countr_zero(mask));
      const Vec value = splat_input(input + k);
      const int64_t bytes = opaque(k * panel_width * int64_t{sizeof(float)});
      ANYSIZE_UNROLL
      for (int v = 0; v < width; ++v)
        add_product(sums[v], value,
                    reinterpret_cast<const float*>(panels[v / widest_tile] + bytes) + v % widest_tile * lanes);
    }

    if constexpr (IsLast) {
      finish<width>(slice.epilogue, slice.bias, sums, [&]() ANYSIZE_INLINE_LAMBDA {
        if (slice.residuals == nullptr) return;
        ANYSIZE_UNROLL
        for (int v = 0; v < width; ++v) sums[v] += load(slice.residuals[row] + slice.output_offset + v * lanes);
      });
    }
    float* to = IsLast ? slice.outputs[row] + slice.output_offset : partial_sums;
    ANYSIZE_UNROLL
    for (int v = 0; v < width; ++v) store(sums[v], to + v * lanes);
  }
}

template <int Panels = widest_sparse_tile / widest_tile>
void sparse_gemm(const SparseSlice& slice) {
  if constexpr (Panels * widest_tile > narrowest_sparse_tile + widest_tile - 1) {
    if (slice.panels < Panels) return sparse_gemm<Panels - 1>(slice);
  }
  slice.outputs != nullptr ? multiply_slice<Panels, true>(slice) : multiply_slice<Panels, false>(slice);
}

}  // namespace

void add_sparse_gemm(Kernels& table) {
  table.count_zeros = count_zeros;
  table.sparse_gemm = sparse_gemm<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
