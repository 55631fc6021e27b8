// The register tile under every dense convolution and GEMM: inputs are broadcast, weights are vectors.
#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Steps of the sum in one turn of its loop. A small tile feels the loop, above all beside another hardware thread.
constexpr int unrolling = widest_tile == 2 ? 4 : 1;

/// Most networks begin with a layer whose taps are three pixels of three colours each.
constexpr int stem_depth = 9;

/// What a block may promise, which spares each tile the tests and the moves between registers.
struct Promises {
  enum class Form {
    any,
    /// The columns fill their vectors, as they do in the forms below.
    whole,
    /// Flat, with no bias, residual or epilogue.
    bare,
    /// Flat, with sums that start from the bias and end in a plain epilogue of `kind`.
    layer,
    /// The same, but for any number of taps of `stem_depth`.
    stem,
  };
  Form form = Form::any;
  Epilogue::Kind kind = Epilogue::Kind::identity;

  constexpr bool is_whole() const { return form != Form::any; }
  /// One tap, whose depth is whole turns of the loop.
  constexpr bool is_flat() const { return form == Form::bare || form == Form::layer; }
  constexpr bool is_layer() const { return form == Form::layer || form == Form::stem; }
};

template <int Rows, int Width, Promises Block>
HWY_INLINE void multiply_tile(const GemmBlock& block, int64_t first_row, Prefetcher& prefetcher) {
  float* const* outputs = block.outputs + first_row;
  const int64_t offset = block.output_offset;
  const int64_t last = Block.is_whole() ? lanes : block.columns - (Width - 1) * lanes;
  const auto filled = [&](int v) HWY_ATTR { return v < Width - 1 ? lanes : last; };

  Vec sums[Rows * Width];
  if (!Block.is_layer() && block.accumulate) {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] = load_some(outputs[i / Width] + offset + i % Width * lanes, filled(i % Width));
  } else {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) {
      sums[i] = i >= Width                                  ? sums[i % Width]
                : Block.is_layer() || block.bias != nullptr ? load(block.bias + i * lanes)
                                                            : splat(0);
    }
  }

  if (block.fetches_outputs) {
    prefetch_rows<Rows, Width>(outputs, offset);
    if (block.residuals != nullptr) prefetch_rows<Rows, Width>(block.residuals + first_row, offset);
  }

  const float* weights = block.weights;
  const float* const* inputs = block.inputs + first_row;
  const int64_t end = block.input_offset + block.depth;
  for (int64_t tap = 0; tap < (Block.is_flat() ? 1 : block.taps); ++tap, inputs += block.tap_stride) {
    const float* rows[Rows];
    ANYSIZE_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = inputs[r];
    const auto step = [&](int64_t k) HWY_ATTR {
      add_outer_product<Rows, Width>(
          sums, [&](int r) { return rows[r][k]; },
          [&](int v) ANYSIZE_INLINE_LAMBDA { return load(weights + v * lanes); });
      weights += Width * lanes;
    };
    if constexpr (Block.form == Promises::Form::stem) {
      ANYSIZE_UNROLL
      for (int k = 0; k < stem_depth; ++k) step(k);
      continue;
    }
    int64_t k = block.input_offset;
    if (Block.is_flat() && k + unrolling > end) __builtin_unreachable();
    for (; k + unrolling <= end; k += unrolling) {
      prefetcher.advance();
      ANYSIZE_UNROLL
      for (int i = 0; i < unrolling; ++i) step(k + i);
    }
    for (; !Block.is_flat() && k < end; ++k) step(k);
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

template <int Width, Promises Block>
HWY_NOINLINE void multiply_panel(const GemmBlock& given) {
  // Stores cannot change a copy, so its fields are not read again after each.
  GemmBlock block = given;
  // With a constant kind, the epilogue's branches go.
  Epilogue promised;
  if constexpr (Block.is_layer()) {
    promised = {.kind = Block.kind, .alpha = given.epilogue->alpha, .beta = given.epilogue->beta};
    block.epilogue = &promised;
  } else if constexpr (Block.is_flat()) {
    block.bias = nullptr;
    block.epilogue = nullptr;
    block.residuals = nullptr;
    block.fetches_outputs = false;
  }
  // Three vectors fit into 16 registers with four rows. Lists of whole tiles are long enough for these too.
  constexpr int rows = Width > widest_tile ? 4 : tile_rows;
  const int64_t tiles = (block.rows + rows - 1) / rows;
  const bool prefetches = block.upcoming != nullptr;
  Prefetcher prefetcher(prefetches ? block.upcoming : block.weights, prefetches ? unrolling * Width * lanes : 0, tiles);
  int64_t row = 0;
  for (; row + rows / 2 < block.rows; row += rows) multiply_tile<rows, Width, Block>(block, row, prefetcher);
  if (row < block.rows) multiply_tile<rows / 2, Width, Block>(block, row, prefetcher);
}

bool is_flat(const GemmBlock& block) { return block.taps == 1 && block.depth > 0 && block.depth % unrolling == 0; }

bool is_stem(const GemmBlock& block) { return block.depth == stem_depth && block.input_offset == 0; }

bool is_bare(const GemmBlock& block) {
  return block.bias == nullptr && block.epilogue == nullptr && block.residuals == nullptr;
}

bool is_plain_layer(const GemmBlock& block) {
  return !block.accumulate && block.bias != nullptr && block.epilogue != nullptr && !block.epilogue->is_scaled &&
         !block.epilogue->adds_residual_last;
}

template <int Width, Promises::Form Form>
void multiply_layer(const GemmBlock& block) {
  using Kind = Epilogue::Kind;
  switch (block.epilogue->kind) {
    case Kind::identity: return multiply_panel<Width, Promises{Form, Kind::identity}>(block);
    case Kind::clamp: return multiply_panel<Width, Promises{Form, Kind::clamp}>(block);
    case Kind::hard_swish: return multiply_panel<Width, Promises{Form, Kind::hard_swish}>(block);
    case Kind::swish: return multiply_panel<Width, Promises{Form, Kind::swish}>(block);
    case Kind::gelu: return multiply_panel<Width, Promises{Form, Kind::gelu}>(block);
    default: return multiply_panel<Width, Promises{Promises::Form::whole}>(block);
  }
}

template <int Width = std::max(widest_tile, 3)>
void gemm(const GemmBlock& block) {
  if constexpr (Width > 1) {
    if (block.columns <= (Width - 1) * lanes) return gemm<Width - 1>(block);
  }
  using Form = Promises::Form;
  if (block.columns < Width * lanes) return multiply_panel<Width, Promises{}>(block);
  // Wider tiles have more sums to spread their overhead over.
  if constexpr (HWY_TARGET == HWY_AVX2 && Width > 1) {
    if (is_flat(block) && is_bare(block)) return multiply_panel<Width, Promises{Form::bare}>(block);
    if (is_flat(block) && is_plain_layer(block)) return multiply_layer<Width, Form::layer>(block);
    if constexpr (Width == 2) {
      if (is_stem(block) && is_plain_layer(block)) return multiply_layer<Width, Form::stem>(block);
    }
  }
  // AVX-512's masks cost nothing.
  multiply_panel<Width, Promises{lanes < 16 ? Form::whole : Form::any}>(block);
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
  table.gemm = gemm<>;
  table.scale_panel = scale_panel<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
