// The register tile under every dense convolution and GEMM: inputs are broadcast, weights are vectors.
#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Steps of the sum in one turn of its loop. A small tile feels the loop, above all beside another hardware thread.
constexpr int unrolling = widest_tile == 2 ? 4 : 1;

/// What a block may promise, which spares each tile the tests and the moves between registers.
struct Promises {
  /// The columns fill their vectors.
  bool is_whole = false;
  /// One tap, whose depth is whole turns of the loop.
  bool is_flat = false;
  /// The sums start from the bias, and have a plain epilogue of this kind. Or else, if it is flat, they have neither,
  /// and no residual.
  bool is_layer = false;
  Epilogue::Kind kind = Epilogue::Kind::identity;
};

template <int Rows, int Width, Promises Block>
HWY_INLINE void multiply_tile(const GemmBlock& block, int64_t first_row, Prefetcher& prefetcher) {
  float* const* outputs = block.outputs + first_row;
  const int64_t offset = block.output_offset;
  const int64_t last = Block.is_whole ? lanes : block.columns - (Width - 1) * lanes;
  const auto filled = [&](int v) HWY_ATTR { return v < Width - 1 ? lanes : last; };

  Vec sums[Rows * Width];
  if (!Block.is_layer && block.accumulate) {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] = load_some(outputs[i / Width] + offset + i % Width * lanes, filled(i % Width));
  } else {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) {
      sums[i] = i >= Width                                ? sums[i % Width]
                : Block.is_layer || block.bias != nullptr ? load(block.bias + i * lanes)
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
  for (int64_t tap = 0; tap < (Block.is_flat ? 1 : block.taps); ++tap, inputs += block.tap_stride) {
    const float* rows[Rows];
    ANYSIZE_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = inputs[r];
    const auto step = [&](int64_t k) HWY_ATTR {
      add_outer_product<Rows, Width>(
          sums, [&](int r) { return rows[r][k]; },
          [&](int v) ANYSIZE_INLINE_LAMBDA { return load(weights + v * lanes); });
      weights += Width * lanes;
    };
    int64_t k = block.input_offset;
    if (Block.is_flat && k + unrolling > end) __builtin_unreachable();
    for (; k + unrolling <= end; k += unrolling) {
      prefetcher.advance();
      ANYSIZE_UNROLL
      for (int i = 0; i < unrolling; ++i) step(k + i);
    }
    for (; !Block.is_flat && k < end; ++k) step(k);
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
  if constexpr (Block.is_layer) {
    promised = {.kind = Block.kind, .alpha = given.epilogue->alpha, .beta = given.epilogue->beta};
    block.epilogue = &promised;
  } else if constexpr (Block.is_flat) {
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

bool is_bare(const GemmBlock& block) {
  return block.bias == nullptr && block.epilogue == nullptr && block.residuals == nullptr;
}

bool is_plain_layer(const GemmBlock& block) {
  return !block.accumulate && block.bias != nullptr && block.epilogue != nullptr && !block.epilogue->is_scaled &&
         !block.epilogue->adds_residual_last;
}

template <int Width = std::max(widest_tile, 3)>
void gemm(const GemmBlock& block) {
  if constexpr (Width > 1) {
    if (block.columns <= (Width - 1) * lanes) return gemm<Width - 1>(block);
  }
  // AVX-512's masks cost nothing.
  constexpr bool has_whole_form = lanes < 16;
  if (block.columns < Width * lanes) return multiply_panel<Width, Promises{}>(block);
  // Wider tiles have more sums to spread their overhead over.
  if constexpr (HWY_TARGET == HWY_AVX2 && Width > 1) {
    if (is_flat(block) && is_bare(block)) return multiply_panel<Width, Promises{true, true}>(block);
    if (is_flat(block) && is_plain_layer(block)) {
      using Kind = Epilogue::Kind;
      switch (block.epilogue->kind) {
        case Kind::identity: return multiply_panel<Width, Promises{true, true, true, Kind::identity}>(block);
        case Kind::clamp: return multiply_panel<Width, Promises{true, true, true, Kind::clamp}>(block);
        case Kind::hard_swish: return multiply_panel<Width, Promises{true, true, true, Kind::hard_swish}>(block);
        case Kind::swish: return multiply_panel<Width, Promises{true, true, true, Kind::swish}>(block);
        case Kind::gelu: return multiply_panel<Width, Promises{true, true, true, Kind::gelu}>(block);
        default: break;
      }
    }
  }
  multiply_panel<Width, Promises{has_whole_form}>(block);
}

}  // namespace

void add_gemm(Kernels& table) {
  table.panel_width = widest_tile * lanes;
  table.gemm = gemm<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
