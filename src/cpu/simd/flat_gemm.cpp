// The register tile for the commonest blocks on AVX2, whose tiles are so small that the way from one to the next shows.
// So every choice is made once for a block, a tile's activation is spread among its stores, and nothing else is stored:
// fields are read from the block where they are needed, since copies would be spilled.
#include "cpu/simd/flat_gemm.h"

#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2
namespace {

using Kind = Epilogue::Kind;

/// Most networks begin with a layer whose taps are three pixels of three colours each.
constexpr int stem_depth = 9;

struct FlatForm {
  /// In vectors, which are all full.
  int width = 0;
  /// Any number of taps of `stem_depth`, instead of one tap of whole turns.
  bool is_stem = false;
  Kind kind = Kind::identity;
  bool has_residual = false;

  constexpr int rows() const { return rows_for(width); }
  /// These need registers of their own, and a long loop to hide their latency in, so they come after many tiles.
  constexpr bool is_deferred() const { return kind == Kind::swish || kind == Kind::gelu; }
};

template <int Rows, FlatForm Form>
HWY_INLINE void add_flat_products(Vec (&sums)[Rows * Form.width], const GemmBlock& block, int64_t first_row,
                                  Prefetcher& prefetcher) {
  const float* const* inputs = opaque(block.inputs + first_row);
  const float* weights = block.weights;
  const auto add_steps = [&](int64_t first, int count) ANYSIZE_INLINE_LAMBDA {
    ANYSIZE_UNROLL
    for (int k = 0; k < count; ++k, weights += Form.width * lanes) {
      add_outer_product<Rows, Form.width>(
          sums, [&](int r) { return inputs[r][first + k]; },
          [&](int v) ANYSIZE_INLINE_LAMBDA { return load(weights + v * lanes); });
    }
  };
  if constexpr (Form.is_stem) {
    int64_t taps = block.taps;
    do {
      add_steps(0, stem_depth);
      inputs += block.tap_stride;
    } while (--taps != 0);
  } else {
    int64_t k = block.input_offset;
    const int64_t end = k + block.depth;
    do {
      prefetcher.advance();
      add_steps(k, steps_in_a_turn);
      k = opaque(k + steps_in_a_turn);
    } while (k != end);
  }
}

/// A deferred form's sums go to `waiting`, and not to the outputs.
template <int Rows, FlatForm Form>
HWY_INLINE void multiply_flat_tile(const GemmBlock*& block, int64_t first_row, Prefetcher& prefetcher, float* waiting) {
  constexpr int width = Form.width;
  static constexpr float no_bias[width * lanes] = {};
  block = opaque(block);
  const float* bias = opaque(block->bias != nullptr ? block->bias : no_bias);
  Vec sums[Rows * width];
  ANYSIZE_UNROLL
  for (int i = 0; i < Rows * width; ++i) sums[i] = i < width ? load(bias + i * lanes) : sums[i % width];
  if (block->fetches_outputs) {
    prefetch_rows<Rows, width>(opaque(block->outputs + first_row), block->output_offset);
    if (Form.has_residual) prefetch_rows<Rows, width>(opaque(block->residuals + first_row), block->output_offset);
  }
  prefetch_later_outputs<Rows, width>(block->later_outputs, first_row, block->output_offset);
  add_flat_products<Rows, Form>(sums, *block, first_row, prefetcher);

  block = opaque(block);
  float* const* outputs = opaque(block->outputs + first_row);
  const int64_t offset = block->output_offset;
  if constexpr (Form.has_residual) {
    const float* const* residuals = opaque(block->residuals + first_row);
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * width; ++i) sums[i] += load(residuals[i / width] + offset + i % width * lanes);
  }
  float* row = nullptr;
  store_activated<Form.kind>(block->epilogue, sums, [&](int i, Vec value) ANYSIZE_INLINE_LAMBDA {
    if (Form.is_deferred()) return store(value, waiting + i * lanes);
    if (i % width == 0) row = opaque(outputs[i / width] + offset);
    store(value, row + i % width * lanes);
  });
}

template <FlatForm Form>
HWY_NOINLINE void multiply_flat_panel(const GemmBlock& given) {
  constexpr int rows = Form.rows();
  const GemmBlock* block = &given;
  Prefetcher prefetcher = prefetcher_for(given, Form.width);
  // `end` is a reference, so that it too is read where it is needed.
  const auto multiply_rows = [&](int64_t first, const int64_t& end, const auto& waiting_of) ANYSIZE_INLINE_LAMBDA {
    int64_t row = first;
    for (; row + rows / 2 < end; row = opaque(row + rows))
      multiply_flat_tile<rows, Form>(block, row, prefetcher, waiting_of(row));
    if (row < end) multiply_flat_tile<rows / 2, Form>(block, row, prefetcher, waiting_of(row));
  };
  if constexpr (Form.is_deferred()) {
    constexpr int64_t most_waiting = 96;
    HWY_ALIGN float waiting[most_waiting][Form.width * lanes];
    for (int64_t first = 0; first < block->rows; first += most_waiting) {
      const int64_t end = std::min(first + most_waiting, block->rows);
      multiply_rows(first, end, [&](int64_t row) HWY_ATTR { return opaque(waiting[row - first]); });
      // The last tile may be half a one.
      activate_rows<Form.kind, rows / 2, Form.width>(waiting[0], end - first, block->outputs + first,
                                                     block->output_offset);
    }
  } else {
    multiply_rows(0, given.rows, [](int64_t /*row*/) { return nullptr; });
  }
}

template <int Width, bool IsStem = false>
GemmFunction* flat_gemm_with(Kind kind, bool has_residual) {
  if (has_residual) {
    if constexpr (!IsStem) {
      if (kind == Kind::identity) return multiply_flat_panel<FlatForm{Width, IsStem, Kind::identity, true}>;
      if (kind == Kind::clamp) return multiply_flat_panel<FlatForm{Width, IsStem, Kind::clamp, true}>;
    }
    return nullptr;
  }
  switch (kind) {
    case Kind::identity: return multiply_flat_panel<FlatForm{Width, IsStem, Kind::identity}>;
    case Kind::clamp: return multiply_flat_panel<FlatForm{Width, IsStem, Kind::clamp}>;
    case Kind::hard_swish: return multiply_flat_panel<FlatForm{Width, IsStem, Kind::hard_swish}>;
    case Kind::swish: return multiply_flat_panel<FlatForm{Width, IsStem, Kind::swish}>;
    case Kind::gelu: return multiply_flat_panel<FlatForm{Width, IsStem, Kind::gelu}>;
    default: return nullptr;
  }
}

}  // namespace

GemmFunction* flat_gemm_for(const GemmBlock& block) {
  const Epilogue* epilogue = block.epilogue;
  if (block.accumulate || (epilogue != nullptr && (epilogue->is_scaled || epilogue->adds_residual_last)))
    return nullptr;
  const Kind kind = epilogue != nullptr ? epilogue->kind : Kind::identity;
  const bool has_residual = block.residuals != nullptr;
  const bool is_flat = block.taps == 1 && block.depth > 0 && block.depth % steps_in_a_turn == 0;
  const bool is_stem = block.taps > 0 && block.depth == stem_depth && block.input_offset == 0;
  if (is_flat && block.columns == 2 * lanes) return flat_gemm_with<2>(kind, has_residual);
  if (is_flat && block.columns == 3 * lanes) return flat_gemm_with<3>(kind, has_residual);
  if (is_stem && block.columns == 2 * lanes) return flat_gemm_with<2, true>(kind, has_residual);
  return nullptr;
}
#else
// Wider tiles have more sums to spread their overhead over.
GemmFunction* flat_gemm_for(const GemmBlock& /*block*/) { return nullptr; }
#endif

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
