// Strassen's seven products, a tile at a time. Most carry on from the sums of the one before, so few sums are stored.
#include "cpu/simd/strassen.h"

#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

using Kind = Epilogue::Kind;

/// In pairs. Fewer would only wait for their sums.
constexpr int short_tile = 4;

/// Weights that a block's first tile makes, and leaves for the later ones. Between its multiplications that costs
/// little.
struct Difference {
  float* to = nullptr;
  const float* minuend = nullptr;
  const float* subtrahend = nullptr;
};

/// What all tiles of a block share. They read the fields where they need them, since copies would be spilled.
template <int Width>
struct Strip : StrassenBlock {
  static constexpr int64_t panel = Width * lanes;

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the tiles' arrays are written before they are read
  explicit Strip(const StrassenBlock& block) : StrassenBlock(block) {
    const int64_t quarter = depth * panel;
    const float* b11 = weights_of[a11] = weights;
    const float* t2 = weights_of[s2] = b11 + quarter;
    const float* b22 = weights_of[s4] = t2 + quarter;
    const float* b21 = weights_of[a12] = b22 + quarter;
    difference_of[s1] = {differences, b22, t2};
    difference_of[s3] = {differences + quarter, t2, b11};
    difference_of[a22] = {differences + 2 * quarter, b21, t2};
    for (const Operand operand : {s1, s3, a22}) weights_of[operand] = difference_of[operand].to;

    is_deferred = epilogue != nullptr && !fits_among_stores(*epilogue);
    if (is_deferred) {
      for (int64_t pixel = 0; pixel < tile_pixels; ++pixel) waiting_rows[pixel] = waiting[pixel];
      // `activate_rows` reads one row past a short tile.
      std::fill_n(waiting[2 * short_tile], 2 * panel, 0.0F);
    } else if (epilogue != nullptr) {
      kind = epilogue->kind;
    }
  }

  /// By operand. The products of A11, S2, S1 and S3 leave U1, U2, U3 and V here.
  HWY_ALIGN float kept[s3 + 1][tile_rows * panel];
  HWY_ALIGN float waiting[tile_pixels][2 * panel];
  float* waiting_rows[tile_pixels];

  const float* weights_of[strassen_products];
  Difference difference_of[strassen_products];
  /// In each turn of a loop that subtracts.
  int64_t extra_fetches = 0;
  /// An epilogue that does not fit into the registers waits until a tile is complete.
  bool is_deferred = false;
  Kind kind = Kind::identity;
};

template <int Rows, int Width, bool Subtracts>
HWY_INLINE void add_products(Vec (&sums)[Rows * Width], const float*& inputs, const Strip<Width>& strip, int operand,
                             Prefetcher& prefetcher) {
  constexpr int64_t turn = lanes * Width * lanes;
  Difference difference = strip.difference_of[operand];
  const float* weights = Subtracts ? difference.minuend : strip.weights_of[operand];
  const float* const end = weights + strip.depth * Width * lanes;
  do {
    prefetcher.advance();
    if constexpr (Subtracts) {
      for (int64_t i = 0; i < strip.extra_fetches; ++i) prefetcher.advance();
    }
    ANYSIZE_UNROLL
    for (int64_t k = 0; k < lanes; ++k) {
      const auto weights_at = [&](int v) ANYSIZE_INLINE_LAMBDA {
        const int64_t at = (k * Width + v) * lanes;
        if constexpr (!Subtracts) return load(weights + at);
        const Vec made = load(weights + at) - load(difference.subtrahend + at);
        store(made, difference.to + at);
        return made;
      };
      add_outer_product<Rows, Width>(
          sums, [&](int r) { return inputs[r * lanes + k]; }, weights_at);
    }
    inputs = opaque(inputs + tile_rows * lanes);
    weights = opaque(weights + turn);
    if constexpr (Subtracts) {
      difference.subtrahend += turn;
      difference.to += turn;
    }
  } while (weights != end);
}

/// Of a tile: one pixel of each pair, and one panel.
struct Quarter {
  int64_t pixel;
  int64_t panel;
};

template <int Rows, int Width>
HWY_INLINE void write_quarter(Vec (&sums)[Rows * Width], const Strip<Width>* strip, int64_t first_pixel,
                              Quarter quarter) {
  constexpr int Count = Rows * Width;
  const int64_t pixel = opaque(first_pixel + quarter.pixel);
  const int64_t column = opaque(quarter.panel * Width * lanes);
  const float* column_scales = opaque(strip->column_scales + column);
  ANYSIZE_EACH(i) sums[i] *= load(column_scales + i % Width * lanes);

  const float* pixel_scales = opaque(strip->pixel_scales + pixel);
  const auto scale_and_add = [&](const auto& start_of) ANYSIZE_INLINE_LAMBDA {
    ANYSIZE_EACH(i)
    sums[i] = hn::MulAdd(sums[i], splat(pixel_scales[i / Width * 2]), load(start_of(i / Width) + i % Width * lanes));
  };
  float* const* outputs = opaque(strip->outputs + pixel);
  int64_t offset = opaque(strip->output_offset + column);
  if (strip->accumulate) {
    scale_and_add([&](int row) { return outputs[2 * row] + offset; });
  } else {
    const float* bias = opaque(strip->bias + column);
    scale_and_add([&](int /*row*/) { return bias; });
  }

  if (strip->is_deferred) {
    outputs = strip->waiting_rows + quarter.pixel;
    offset = column;
  } else if (strip->residuals != nullptr) {
    const float* const* residuals = opaque(strip->residuals + pixel);
    ANYSIZE_EACH(i) sums[i] += load(residuals[i / Width * 2] + offset + i % Width * lanes);
  }
  float* row = nullptr;
  const auto store_one = [&](int i, Vec value) ANYSIZE_INLINE_LAMBDA {
    if (i % Width == 0) row = opaque(opaque(outputs)[i / Width * 2] + offset);
    store(value, row + i % Width * lanes);
  };
  store_activated(strip->kind, strip->epilogue, sums, store_one);
}

/// From where a tile waits to its outputs.
template <int Width>
HWY_NOINLINE void finish_deferred(const Strip<Width>& strip, int64_t first_pixel, int64_t pixels) {
  constexpr int width = 2 * Width;
  const Epilogue& epilogue = *strip.epilogue;
  float* const* outputs = strip.outputs + first_pixel;
  const int64_t offset = strip.output_offset;
  if (strip.residuals == nullptr && !epilogue.is_scaled) {
    if (epilogue.kind == Kind::swish)
      return activate_rows<Kind::swish, 3, width>(strip.waiting[0], pixels, outputs, offset);
    if (epilogue.kind == Kind::gelu)
      return activate_rows<Kind::gelu, 3, width>(strip.waiting[0], pixels, outputs, offset);
  }
  constexpr int Count = 2 * width;
  for (int64_t pixel = 0; pixel < pixels; pixel += 2) {
    Vec sums[Count];
    ANYSIZE_EACH(i) sums[i] = load(strip.waiting[pixel + i / width] + i % width * lanes);
    finish<width>(&epilogue, strip.bias, sums, [&]() ANYSIZE_INLINE_LAMBDA {
      if (strip.residuals == nullptr) return;
      ANYSIZE_EACH(i) sums[i] += load(strip.residuals[first_pixel + pixel + i / width] + offset + i % width * lanes);
    });
    ANYSIZE_EACH(i) store(sums[i], outputs[pixel + i / width] + offset + i % width * lanes);
  }
}

template <int Rows, int Width>
HWY_INLINE void fetch_quarter(const Strip<Width>& strip, int64_t first_pixel, Quarter quarter) {
  const int64_t pixel = opaque(first_pixel + quarter.pixel);
  const int64_t offset = strip.output_offset + quarter.panel * Width * lanes;
  prefetch_rows<Rows, Width, 2>(opaque(strip.outputs + pixel), offset);
  if (strip.residuals != nullptr) prefetch_rows<Rows, Width, 2>(opaque(strip.residuals + pixel), offset);
}

/// A tile's steps are its products, and one more for C22. They are a loop, so that their code is there once.
template <int Rows, int Width>
HWY_NOINLINE void multiply_tiles(Strip<Width>* strip, int64_t first_tile, int64_t end_tile, Prefetcher& shared) {
  constexpr int Count = Rows * Width;
  constexpr int last_step = strassen_products;
  Prefetcher prefetcher = shared;
  const float* inputs = strip->operands + first_tile * strassen_products * tile_rows * strip->depth;
  for (int64_t pixel = first_tile * tile_pixels; pixel < end_tile * tile_pixels; pixel += tile_pixels) {
    const auto kept = [&](int step, int i) { return strip->kept[step] + i * lanes; };
    Vec sums[Count];
    ANYSIZE_EACH(i) sums[i] = splat(0);
    for (int step = 0; step <= last_step; step = opaque(step + 1)) {
      strip = opaque(strip);
      if (step < 4 && strip->fetches_outputs) fetch_quarter<Rows>(*strip, pixel, {step & 1, step >> 1});
      if (step == last_step) {
        ANYSIZE_EACH(i) sums[i] = load(kept(s1, i)) + load(kept(s3, i));
      } else if (pixel == 0 && strip->difference_of[step].to != nullptr) {
        add_products<Rows, Width, true>(sums, inputs, *strip, step, prefetcher);
      } else {
        add_products<Rows, Width, false>(sums, inputs, *strip, step, prefetcher);
      }

      strip = opaque(strip);
      if (step <= s1 || step == s3) {
        ANYSIZE_EACH(i) store(sums[i] = spaced(sums[i]), kept(step, i));
        if (step != s3) continue;
        ANYSIZE_EACH(i) sums[i] += load(kept(s2, i));
      } else {
        // S4 completes C12, A12 completes C11, and A22 completes C21.
        const Quarter quarter = {step >= a22 ? 1 : 0, step == s4 || step == last_step ? 1 : 0};
        write_quarter<Rows, Width>(sums, strip, pixel, quarter);
        strip = opaque(strip);
        if (step == s4) {
          ANYSIZE_EACH(i) sums[i] = load(kept(a11, i));
        } else {
          ANYSIZE_EACH(i) sums[i] = splat(0);
        }
      }
    }
    if (strip->is_deferred) finish_deferred(*strip, pixel, int64_t{2} * Rows);
  }
  shared = prefetcher;
}

template <int Width = widest_tile>
void strassen(const StrassenBlock& block) {
  if constexpr (Width > 1) {
    if (block.columns < 2 * Width * lanes) return strassen<Width - 1>(block);
  }
  Strip<Width> strip(block);
  // Where tiles are few, a cache line for each turn would not keep up with the weights.
  const int64_t tiles = (block.pairs + tile_rows - 1) / tile_rows;
  constexpr int64_t floats_in_a_turn = 4 * lanes * Width * lanes;
  strip.extra_fetches = std::max<int64_t>(floats_in_a_turn / 16 - strassen_products * tiles + 2, 0) / 3;
  Prefetcher prefetcher(block.upcoming, floats_in_a_turn, strassen_products * tiles + 3 * strip.extra_fetches);

  const int64_t whole_tiles = (block.pairs + tile_rows - short_tile - 1) / tile_rows;
  multiply_tiles<tile_rows>(&strip, 0, whole_tiles, prefetcher);
  if (whole_tiles < tiles) multiply_tiles<short_tile>(&strip, whole_tiles, tiles, prefetcher);
}

}  // namespace

void add_strassen(Kernels& table) {
  table.strassen_input = strassen_input;
  table.strassen = strassen<>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
