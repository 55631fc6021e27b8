// The register tile under every dense convolution and GEMM: inputs are broadcast, weights are vectors.
#include "cpu/simd/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Steps of the sum in one turn of its loop. A small tile feels the loop, above all beside another hardware thread.
constexpr int unrolling = widest_tile == 2 ? 4 : 1;

/// What a block may promise, which spares each tile the tests and the moves between registers.
struct Promises {
  /// The columns fill their vectors.
  bool is_whole = false;
  /// One tap, whose depth is whole turns of the loop, sums that start from the bias, and a plain epilogue of this kind.
  bool is_pointwise = false;
  Epilogue::Kind kind = Epilogue::Kind::identity;
};

/// Walks through the next call's weights, a little with each step of the sum, so that they are in L2 when needed.
struct Prefetcher {
  const char* next;
  int64_t step;
};

template <int Rows, int Width>
HWY_INLINE void prefetch_rows(const float* const* rows, int64_t offset) {
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ANYSIZE_UNROLL
    for (int column = 0; column < Width * lanes; column += 16) __builtin_prefetch(rows[r] + offset + column);
  }
}

template <int Rows, int Width, Promises Block>
HWY_INLINE void multiply_tile(const GemmBlock& block, int64_t first_row, Prefetcher& prefetcher) {
  float* const* outputs = block.outputs + first_row;
  const int64_t offset = block.output_offset;
  const int64_t last = Block.is_whole ? lanes : block.columns - (Width - 1) * lanes;
  const auto filled = [&](int v) HWY_ATTR { return v < Width - 1 ? lanes : last; };

  Vec sums[Rows * Width];
  if (!Block.is_pointwise && block.accumulate) {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] = load_some(outputs[i / Width] + offset + i % Width * lanes, filled(i % Width));
  } else {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) {
      sums[i] = i >= Width                                    ? sums[i % Width]
                : Block.is_pointwise || block.bias != nullptr ? load(block.bias + i * lanes)
                                                              : splat(0);
    }
  }

  // Rows of a panel are too far apart for the processor to see a stream, and the sums leave time to fetch them.
  if (block.fetches_outputs) {
    prefetch_rows<Rows, Width>(outputs, offset);
    if (block.residuals != nullptr) prefetch_rows<Rows, Width>(block.residuals + first_row, offset);
  }

  const float* weights = block.weights;
  const float* const* inputs = block.inputs + first_row;
  const int64_t end = block.input_offset + block.depth;
  for (int64_t tap = 0; tap < (Block.is_pointwise ? 1 : block.taps); ++tap, inputs += block.tap_stride) {
    const float* rows[Rows];
    ANYSIZE_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = inputs[r];
    const auto step = [&](int64_t k) HWY_ATTR {
      Vec column[Width];
      ANYSIZE_UNROLL
      for (int v = 0; v < Width; ++v) column[v] = load(weights + v * lanes);
      weights += Width * lanes;
      ANYSIZE_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Vec input = splat(rows[r][k]);
        ANYSIZE_UNROLL
        for (int v = 0; v < Width; ++v) add_product(sums[r * Width + v], input, column[v]);
      }
    };
    int64_t k = block.input_offset;
    if (Block.is_pointwise && k + unrolling > end) __builtin_unreachable();
    for (; k + unrolling <= end; k += unrolling) {
      __builtin_prefetch(prefetcher.next, 0, 2);
      prefetcher.next += prefetcher.step;
      ANYSIZE_UNROLL
      for (int i = 0; i < unrolling; ++i) step(k + i);
    }
    for (; !Block.is_pointwise && k < end; ++k) step(k);
  }

  finish(block.epilogue, sums, [&]() ANYSIZE_INLINE_LAMBDA {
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
  if constexpr (Block.is_pointwise) {
    promised = {.kind = Block.kind, .alpha = given.epilogue->alpha, .beta = given.epilogue->beta};
    block.epilogue = &promised;
  }
  constexpr int64_t cache_line = 64;
  // Three vectors fit into 16 registers with four rows. Lists of whole tiles are long enough for these too.
  constexpr int rows = Width > widest_tile ? 4 : tile_rows;
  const int64_t tiles = (block.rows + rows - 1) / rows;
  const bool prefetches = block.upcoming != nullptr;
  Prefetcher prefetcher = {reinterpret_cast<const char*>(prefetches ? block.upcoming : block.weights),
                           prefetches ? std::min(cache_line, (unrolling * Width * lanes * 4 + tiles - 1) / tiles) : 0};
  int64_t row = 0;
  for (; row + rows / 2 < block.rows; row += rows) multiply_tile<rows, Width, Block>(block, row, prefetcher);
  if (row < block.rows) multiply_tile<rows / 2, Width, Block>(block, row, prefetcher);
}

bool is_pointwise(const GemmBlock& block) {
  return block.taps == 1 && block.depth > 0 && block.depth % unrolling == 0 && !block.accumulate &&
         block.bias != nullptr && block.epilogue != nullptr && !block.epilogue->is_scaled &&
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
    if (is_pointwise(block)) {
      using Kind = Epilogue::Kind;
      switch (block.epilogue->kind) {
        case Kind::identity: return multiply_panel<Width, Promises{true, true, Kind::identity}>(block);
        case Kind::clamp: return multiply_panel<Width, Promises{true, true, Kind::clamp}>(block);
        case Kind::hard_swish: return multiply_panel<Width, Promises{true, true, Kind::hard_swish}>(block);
        case Kind::swish: return multiply_panel<Width, Promises{true, true, Kind::swish}>(block);
        case Kind::gelu: return multiply_panel<Width, Promises{true, true, Kind::gelu}>(block);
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
