// One level of Strassen's method, in Winograd's form: seven products of half the rows, depth and columns, not eight.
//
// The halves of A are a pair's two pixels, and the even and odd vectors of their channels. With
//   S1 = A21 + A22   S2 = S1 - A11   S3 = A11 - A21   S4 = A12 - S2
//   T2 = B22 - B12 + B11   T1 = B22 - T2   T3 = T2 - B11   T4 = B21 - T2
//   U1 = A11 B11   U2 = U1 + S2 T2   U3 = U2 + S1 T1   V = S3 T3
// the result is
//   C11 = U1 + A12 B21   C12 = U3 + S4 B22   C21 = U2 + A22 T4 + V   C22 = U3 + V.
// T1, T3 and T4 are made as they are needed, so the weights take no more memory than a plain GEMM's.
#include <bit>

#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// In the order of their products, so that they are read as one stream.
enum Operand { a11, a12, s2, s3, a22, s1, s4 };
static_assert(s4 + 1 == strassen_products);

constexpr int64_t tile_pixels = 2 * tile_rows;

/// The largest power of two that each pixel's scaled channels reach: 0 if all are 0, and NaN if one is not finite.
HWY_INLINE void find_pixel_scales(const StrassenInput& tile) {
  // The bits of magnitudes are in order, with NaN last.
  const hn::RebindToSigned<Floats> ints;
  hn::Vec<decltype(ints)> largest[tile_pixels];
  ANYSIZE_UNROLL
  for (auto& bits : largest) bits = hn::Zero(ints);
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    for (int64_t channel = 0; channel < tile.channels; channel += lanes) {
      const Vec scales = load(tile.channel_scales + tap * tile.channels + channel);
      ANYSIZE_UNROLL
      for (int64_t pixel = 0; pixel < tile_pixels; ++pixel) {
        const Vec value = load(tile.pixels[tap * tile_pixels + pixel] + channel) * scales;
        largest[pixel] = hn::Max(largest[pixel], hn::BitCast(ints, hn::Abs(value)));
      }
    }
  }
  ANYSIZE_UNROLL
  for (int64_t pixel = 0; pixel < tile_pixels; ++pixel) {
    const auto power = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(ints, largest[pixel])) & 0x7F800000);
    // The reciprocal of the highest power would be denormal.
    tile.pixel_scales[pixel] = power < infinity ? std::min(power, 0x1p126F) : std::numeric_limits<float>::quiet_NaN();
  }
}

void strassen_input(const StrassenInput& given) {
  const StrassenInput tile = given;
  find_pixel_scales(tile);
  float factors[tile_pixels];
  for (int64_t pixel = 0; pixel < tile_pixels; ++pixel)
    factors[pixel] = tile.pixel_scales[pixel] > 0 ? 1 / tile.pixel_scales[pixel] : 0;
  float* to = tile.operands;
  const float* scales = tile.channel_scales;
  for (int64_t tap = 0; tap < tile.taps; ++tap, scales += tile.channels) {
    const float* pixels[tile_pixels];
    for (int64_t pixel = 0; pixel < tile_pixels; ++pixel)
      pixels[pixel] = factors[pixel] > 0 ? tile.pixels[tap * tile_pixels + pixel] : tile.zeros;
    for (int64_t even = 0; even < tile.channels; even += 2 * lanes) {
      const Vec channel_scales[] = {load(scales + even), load(scales + even + lanes)};
      ANYSIZE_UNROLL
      for (int64_t pair = 0; pair < tile_rows; ++pair, to += lanes) {
        const auto read = [&](int64_t pixel, int64_t half) HWY_ATTR {
          return load(pixels[pixel] + even + half * lanes) * channel_scales[half] * splat(factors[pixel]);
        };
        Vec x[strassen_products];
        x[a11] = read(2 * pair, 0);
        x[a12] = read(2 * pair, 1);
        const Vec a21 = read(2 * pair + 1, 0);
        x[a22] = read(2 * pair + 1, 1);
        x[s1] = a21 + x[a22];
        x[s2] = x[s1] - x[a11];
        x[s3] = x[a11] - a21;
        x[s4] = x[a12] - x[s2];
        ANYSIZE_UNROLL
        for (int64_t i = 0; i < strassen_products; ++i) store(x[i], to + i * tile.operand_stride);
      }
    }
  }
}

/// Of the result: one pixel of each pair, and one panel.
struct Quarter {
  int64_t pixel;
  int64_t panel;
};

/// One of the seven. Added to `earlier`, it goes to `kept`, or to a quarter, or both.
struct Product {
  Operand operand;
  /// The weights are this quarter, less the second if there is one.
  const float* weights;
  const float* subtracted = nullptr;
  const float* earlier = nullptr;
  float* kept = nullptr;
  const Quarter* quarter = nullptr;
  /// In each turn of the tile that subtracts.
  int64_t extra_fetches = 0;
};

/// The second pixel of a pair also gets V. Inlined, this would make GCC spill sums in the loop before it.
template <int Rows, int Width>
HWY_NOINLINE void write_quarter(const float* tile, const float* v_tile, const StrassenBlock& block, int64_t pixel,
                                int64_t offset) {
  Vec sums[Rows * Width];
  ANYSIZE_UNROLL
  for (int i = 0; i < Rows * Width; ++i) sums[i] = load(tile + i * lanes);
  if (pixel % 2 == 1) {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) sums[i] += load(v_tile + i * lanes);
  }
  float* const* outputs = block.outputs + pixel;
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const float* start = (block.accumulate ? outputs[2 * r] : block.bias) + offset;
    ANYSIZE_UNROLL
    for (int v = 0; v < Width; ++v) {
      const int i = r * Width + v;
      sums[i] = hn::MulAdd(sums[i] * load(block.column_scales + offset + v * lanes),
                           splat(block.pixel_scales[pixel + 2 * r]), load(start + v * lanes));
    }
  }
  finish<Width>(block.epilogue, block.bias + offset, sums, [&]() ANYSIZE_INLINE_LAMBDA {
    if (block.residuals == nullptr) return;
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i] += load(block.residuals[pixel + i / Width * 2] + offset + i % Width * lanes);
  });
  ANYSIZE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float* output = outputs[2 * r] + offset;
    ANYSIZE_UNROLL
    for (int v = 0; v < Width; ++v) store(sums[r * Width + v], output + v * lanes);
  }
}

/// The tile that `Subtracts` leaves the difference for the later ones. Between its multiplications, that costs nothing.
template <int Rows, int Width, bool Subtracts = false>
HWY_INLINE void multiply_pairs(const StrassenBlock& block, const Product& product, int64_t pair, float* difference,
                               Prefetcher& prefetcher) {
  const Quarter quarter = product.quarter != nullptr ? *product.quarter : Quarter();
  const int64_t pixel = 2 * pair + quarter.pixel;
  const int64_t offset = block.first_column + quarter.panel * Width * lanes;
  if (product.quarter != nullptr) {
    prefetch_rows<Rows, Width, 2>(block.outputs + pixel, offset);
    if (block.residuals != nullptr) prefetch_rows<Rows, Width, 2>(block.residuals + pixel, offset);
  }

  Vec sums[Rows * Width];
  ANYSIZE_UNROLL
  for (Vec& sum : sums) sum = splat(0);
  const float* inputs = block.operands + product.operand * block.operand_stride + pair * block.depth;
  const float* weights = product.subtracted == nullptr || Subtracts ? product.weights : difference;
  const float* subtracted = product.subtracted;
  const float* const end = weights + block.depth * Width * lanes;
  do {
    prefetcher.advance();
    if constexpr (Subtracts) {
      for (int64_t i = 0; i < product.extra_fetches; ++i) prefetcher.advance();
    }
    ANYSIZE_UNROLL
    for (int64_t k = 0; k < lanes; ++k) {
      const auto weights_at = [&](int v) ANYSIZE_INLINE_LAMBDA {
        const int64_t at = (k * Width + v) * lanes;
        if constexpr (!Subtracts) return load(weights + at);
        const Vec made = load(weights + at) - load(subtracted + at);
        store(made, difference + at);
        return made;
      };
      add_outer_product<Rows, Width>(
          sums, [&](int r) { return inputs[r * lanes + k]; }, weights_at);
    }
    inputs += tile_rows * lanes;
    weights += lanes * Width * lanes;
    if constexpr (Subtracts) {
      subtracted += lanes * Width * lanes;
      difference += lanes * Width * lanes;
    }
  } while (weights != end);

  const int64_t first = pair * Width * lanes;
  if (product.earlier != nullptr) {
    ANYSIZE_UNROLL
    for (int i = 0; i < Rows * Width; ++i) sums[i] += load(product.earlier + first + i * lanes);
  }
  HWY_ALIGN float passing[Rows * Width * lanes];
  float* tile = product.kept != nullptr ? product.kept + first : passing;
  ANYSIZE_UNROLL
  for (int i = 0; i < Rows * Width; ++i) store(sums[i], tile + i * lanes);
  if (product.quarter != nullptr) write_quarter<Rows, Width>(tile, block.scratch + first, block, pixel, offset);
}

template <int Width>
HWY_NOINLINE void multiply_operand(const StrassenBlock& block, const Product product, float* difference,
                                   Prefetcher& shared) {
  Prefetcher prefetcher = shared;
  // Fewer than four rows would only wait for their sums.
  constexpr int short_tile = 4;
  int64_t pair = 0;
  if (product.subtracted != nullptr) {
    block.pairs > short_tile ? multiply_pairs<tile_rows, Width, true>(block, product, 0, difference, prefetcher)
                             : multiply_pairs<short_tile, Width, true>(block, product, 0, difference, prefetcher);
    pair = tile_rows;
  }
  for (; pair + short_tile < block.pairs; pair += tile_rows)
    multiply_pairs<tile_rows, Width>(block, product, pair, difference, prefetcher);
  if (pair < block.pairs) multiply_pairs<short_tile, Width>(block, product, pair, difference, prefetcher);
  shared = prefetcher;
}

template <int Width = widest_tile>
void strassen(const StrassenBlock& block) {
  if constexpr (Width > 1) {
    if (block.columns < 2 * Width * lanes) return strassen<Width - 1>(block);
  }
  const int64_t quarter = block.depth * Width * lanes;
  const float* b11 = block.weights;
  const float* b21 = b11 + quarter;
  const float* t2 = b21 + quarter;
  const float* b22 = t2 + quarter;
  const int64_t tiles = (block.pairs + tile_rows - 1) / tile_rows;
  float* v = block.scratch;
  float* u = v + tiles * tile_rows * Width * lanes;
  float* difference = u + tiles * tile_rows * Width * lanes;

  // Where tiles are few, a cache line for each turn would not keep up with the weights.
  constexpr int64_t floats_in_a_turn = 4 * lanes * Width * lanes;
  const int64_t extra_fetches = std::max<int64_t>(floats_in_a_turn / 16 - strassen_products * tiles + 2, 0) / 3;
  Prefetcher prefetcher(block.upcoming, floats_in_a_turn, strassen_products * tiles + 3 * extra_fetches);
  const auto run = [&](Product product) HWY_ATTR {
    product.extra_fetches = extra_fetches;
    multiply_operand<Width>(block, product, difference, prefetcher);
  };
  static constexpr Quarter c11 = {0, 0}, c12 = {0, 1}, c21 = {1, 0}, c22 = {1, 1};
  run({.operand = a11, .weights = b11, .kept = u});
  run({.operand = a12, .weights = b21, .earlier = u, .quarter = &c11});
  run({.operand = s2, .weights = t2, .earlier = u, .kept = u});
  run({.operand = s3, .weights = t2, .subtracted = b11, .kept = v});
  run({.operand = a22, .weights = b21, .subtracted = t2, .earlier = u, .quarter = &c21});
  run({.operand = s1, .weights = b22, .subtracted = t2, .earlier = u, .kept = u, .quarter = &c22});
  run({.operand = s4, .weights = b22, .earlier = u, .quarter = &c12});
}

}  // namespace

void add_strassen(Kernels& table) {
  table.strassen_input = strassen_input;
  table.strassen = strassen<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
