// Strassen's seven products, a tile at a time. Most carry on from the sums of the one before, so few sums are stored.
#include "cpu/simd/strassen.h"

#include "base/arithmetic.h"
#include "cpu/simd/epilogue.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

using Kind = Epilogue::Kind;

struct Form {
  /// Of a panel, in vectors.
  int width = 0;
  bool uses_adders = false;

  constexpr int pairs() const { return pairs_in_a_tile(uses_adders); }
  constexpr int64_t pixels() const { return int64_t{2} * pairs(); }
  constexpr bool takes_inner_product() const { return uses_adders && width == 2; }
};

/// In pairs. Fewer would only wait for their sums, and the inner product's tile is no faster with fewer than its own.
constexpr int short_tile = 4;

/// Weights that a block's first tile makes, and leaves for the later ones. Between its multiplications that costs
/// little.
struct Difference {
  float* to = nullptr;
  const float* minuend = nullptr;
  const float* subtrahend = nullptr;
};

/// Of a tile: one pixel of each pair, and one panel. Its addresses are at hand, since a tile would wait for them.
struct Quarter {
  int64_t pixel;
  int64_t panel;
  /// Among the strip's columns.
  int64_t column;
  const float* column_scales;
  const float* column_excess;
  const float* bias;
};

/// The sums that a tile keeps for later products. V is added to U2 where it lies.
enum Kept { u1, u2, u3 };

/// What all tiles of a block share. They read the fields where they need them, since copies would be spilled.
template <Form F>
struct Strip {
  static constexpr int64_t panel = F.width * lanes;

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the tiles' arrays are written before they are read
  explicit Strip(const StrassenBlock& given) : block(given), unfetched_pixels(given.upcoming_pixel_count) {
    const int64_t quarter = block.depth * panel;
    float* differences = block.differences;
    const float* b11 = weights_of[a11] = block.weights;
    const float* t2 = weights_of[s2] = b11 + quarter;
    const float* b22 = weights_of[s4] = t2 + quarter;
    const float* b21 = weights_of[a12] = b22 + quarter;
    difference_of[s1] = {differences, b22, t2};
    difference_of[s3] = {differences + quarter, t2, b11};
    difference_of[a22] = {differences + 2 * quarter, b21, t2};
    for (const Operand operand : {s1, s3, a22}) weights_of[operand] = difference_of[operand].to;

    const auto quarter_at = [&](int64_t pixel, int64_t index) {
      const int64_t column = index * panel;
      const float* excess = block.column_excess + 2 * pixel * panel + column;
      return Quarter{pixel, index, column, block.column_scales + column, excess, block.bias + column};
    };
    completed_by[a12] = quarter_at(0, 0);
    completed_by[s4] = quarter_at(0, 1);
    completed_by[a22] = quarter_at(1, 0);
    completed_by[s3] = quarter_at(1, 1);

    is_deferred = block.epilogue != nullptr && !fits_among_stores(*block.epilogue);
    if (is_deferred) {
      for (int64_t pixel = 0; pixel < F.pixels(); ++pixel) waiting_rows[pixel] = waiting[pixel];
    } else if (block.epilogue != nullptr) {
      kind = block.epilogue->kind;
    }
  }

  /// Once none is left, what is in cache anyway.
  const float* take_upcoming_pixel() {
    return unfetched_pixels > 0 ? block.upcoming_pixels[--unfetched_pixels] : weights_of[s2];
  }

  HWY_ALIGN float kept[u3 + 1][F.pairs() * panel];
  HWY_ALIGN float waiting[F.pixels()][2 * panel];
  float* waiting_rows[F.pixels()];

  /// A copy would wait for the stores of the strip before.
  const StrassenBlock& block;
  int64_t unfetched_pixels;
  const float* weights_of[strassen_products];
  Difference difference_of[strassen_products];
  /// For the last four products.
  Quarter completed_by[strassen_products];
  /// In each turn of a loop that subtracts.
  int64_t extra_fetches = 0;
  /// An epilogue that does not fit into the registers waits until a tile is complete.
  bool is_deferred = false;
  Kind kind = Kind::identity;
};

template <int Rows, Form F, bool Subtracts>
HWY_INLINE void add_products(Vec (&sums)[Rows * F.width], const float*& inputs, const Strip<F>& strip, int operand,
                             const float* upcoming_pixel, Prefetcher& prefetcher) {
  constexpr int64_t turn = lanes * F.width * lanes;
  Difference difference = strip.difference_of[operand];
  const float* weights = Subtracts ? difference.minuend : strip.weights_of[operand];
  const float* const end = weights + strip.block.depth * F.width * lanes;
  do {
    prefetcher.advance();
    if constexpr (Subtracts) {
      for (int64_t i = 0; i < strip.extra_fetches; ++i) prefetcher.advance();
    }
    // An operand has half of a pixel's channels.
    for (int i = 0; i < 2 * lanes; i += 16) __builtin_prefetch(upcoming_pixel + i, 0, 2);
    upcoming_pixel += 2 * lanes;
    ANYSIZE_UNROLL
    for (int64_t k = 0; k < lanes; k += F.takes_inner_product() ? 2 : 1) {
      const auto weights_at = [&](int v) ANYSIZE_INLINE_LAMBDA {
        const int64_t at = (k * F.width + v) * lanes;
        if constexpr (!Subtracts) return load(weights + at);
        const Vec made = load(weights + at) - load(difference.subtrahend + at);
        store(made, difference.to + at);
        return made;
      };
      if constexpr (F.takes_inner_product()) {
        add_inner_products(sums, inputs + k, {weights_at(0), weights_at(1), weights_at(2), weights_at(3)});
      } else {
        add_outer_product<Rows, F.width>(
            sums, [&](int r) { return inputs[r * lanes + k]; }, weights_at);
      }
    }
    inputs = opaque(inputs + F.pairs() * lanes);
    weights = opaque(weights + turn);
    if constexpr (Subtracts) {
      difference.subtrahend += turn;
      difference.to += turn;
    }
  } while (weights != end);
}

template <int Rows, Form F>
HWY_INLINE void write_quarter(Vec (&sums)[Rows * F.width], const Strip<F>* strip, int64_t first_pixel,
                              const Quarter& quarter) {
  constexpr int Count = Rows * F.width;
  const int64_t pixel = opaque(first_pixel + quarter.pixel);
  const StrassenPixel* factors = opaque(strip->block.factors + pixel);
  if constexpr (F.takes_inner_product()) {
    const Vec of_columns = load(quarter.column_excess + lanes);
    const StrassenPixel* of_rows = factors;
    ANYSIZE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      of_rows = opaque(of_rows);
      sums[2 * r + 1] = settled(sums[2 * r + 1] - of_columns - splat(of_rows[2 * r].excess[quarter.panel]));
    }
  }
  const float* column_scales = opaque(quarter.column_scales);
  ANYSIZE_EACH(i) sums[i] = settled(sums[i] * load(column_scales + i % F.width * lanes));

  factors = opaque(factors);
  const auto scale_and_add = [&](const auto& start_of) ANYSIZE_INLINE_LAMBDA {
    ANYSIZE_EACH(i)
    sums[i] =
        hn::MulAdd(sums[i], splat(factors[i / F.width * 2].scale), load(start_of(i / F.width) + i % F.width * lanes));
  };
  float* const* outputs = opaque(strip->block.outputs + pixel);
  int64_t offset = opaque(strip->block.output_offset + quarter.column);
  if (strip->block.accumulate) {
    scale_and_add([&](int row) { return outputs[2 * row] + offset; });
  } else {
    const float* bias = opaque(quarter.bias);
    scale_and_add([&](int /*row*/) { return bias; });
  }

  if (strip->is_deferred) {
    outputs = strip->waiting_rows + quarter.pixel;
    offset = quarter.column;
  } else if (strip->block.residuals != nullptr) {
    const float* const* residuals = opaque(strip->block.residuals + pixel);
    ANYSIZE_EACH(i) sums[i] += load(residuals[i / F.width * 2] + offset + i % F.width * lanes);
  }
  float* row = nullptr;
  const auto store_one = [&](int i, Vec value) ANYSIZE_INLINE_LAMBDA {
    if (i % F.width == 0) row = opaque(opaque(outputs)[i / F.width * 2] + offset);
    store(value, row + i % F.width * lanes);
  };
  store_activated(strip->kind, strip->block.epilogue, sums, store_one);
}

/// From where a tile waits to its outputs.
template <Form F>
HWY_NOINLINE void finish_deferred(const Strip<F>& strip, int64_t first_pixel, int64_t pixels) {
  constexpr int width = 2 * F.width;
  const Epilogue& epilogue = *strip.block.epilogue;
  float* const* outputs = strip.block.outputs + first_pixel;
  const int64_t offset = strip.block.output_offset;
  if (strip.block.residuals == nullptr && !epilogue.is_scaled) {
    if (epilogue.kind == Kind::swish)
      return activate_rows<Kind::swish, 2, width>(strip.waiting[0], pixels, outputs, offset);
    if (epilogue.kind == Kind::gelu)
      return activate_rows<Kind::gelu, 2, width>(strip.waiting[0], pixels, outputs, offset);
  }
  constexpr int Count = 2 * width;
  for (int64_t pixel = 0; pixel < pixels; pixel += 2) {
    Vec sums[Count];
    ANYSIZE_EACH(i) sums[i] = load(strip.waiting[pixel + i / width] + i % width * lanes);
    finish<width>(&epilogue, strip.block.bias, sums, [&]() ANYSIZE_INLINE_LAMBDA {
      if (strip.block.residuals == nullptr) return;
      ANYSIZE_EACH(i)
      sums[i] += load(strip.block.residuals[first_pixel + pixel + i / width] + offset + i % width * lanes);
    });
    ANYSIZE_EACH(i) store(sums[i], outputs[pixel + i / width] + offset + i % width * lanes);
  }
}

template <int Rows, Form F>
HWY_INLINE void fetch_quarter(const StrassenBlock& block, int64_t first_pixel, const Quarter& quarter) {
  const int64_t offset = block.output_offset + quarter.column;
  prefetch_later_outputs<Rows, F.width>(block.later_outputs, first_pixel + quarter.pixel * Rows, offset);
  if (!block.fetches_outputs) return;
  const int64_t pixel = opaque(first_pixel + quarter.pixel);
  prefetch_rows<Rows, F.width, 2>(opaque(block.outputs + pixel), offset);
  if (block.residuals != nullptr) prefetch_rows<Rows, F.width, 2>(opaque(block.residuals + pixel), offset);
}

/// A tile's products are a loop, so that their code is there once.
template <int Rows, Form F>
HWY_NOINLINE void multiply_tiles(Strip<F>* strip, int64_t first_tile, int64_t end_tile, Prefetcher& shared) {
  constexpr int Count = Rows * F.width;
  Prefetcher prefetcher = shared;
  const float* inputs = strip->block.operands + first_tile * strassen_products * F.pairs() * strip->block.depth;
  for (int64_t pixel = first_tile * F.pixels(); pixel < end_tile * F.pixels(); pixel += F.pixels()) {
    const auto kept = [&](Kept sum, int i) { return strip->kept[sum] + i * lanes; };
    Vec sums[Count];
    ANYSIZE_EACH(i) sums[i] = splat(0);
    for (int operand = a11; operand <= a22; operand = opaque(operand + 1)) {
      strip = opaque(strip);
      if (operand + s4 <= a22) fetch_quarter<Rows, F>(strip->block, pixel, strip->completed_by[operand + s4]);
      if (pixel == 0 && strip->difference_of[operand].to != nullptr) {
        add_products<Rows, F, true>(sums, inputs, *strip, operand, strip->take_upcoming_pixel(), prefetcher);
      } else {
        add_products<Rows, F, false>(sums, inputs, *strip, operand, strip->take_upcoming_pixel(), prefetcher);
      }

      strip = opaque(strip);
      if (operand <= s1) {
        float* const to = opaque(kept(static_cast<Kept>(operand), 0));
        ANYSIZE_EACH(i) store(sums[i] = spaced(sums[i]), to + i * lanes);
        continue;
      }
      if (operand == s3) {
        ANYSIZE_EACH(i) {
          store(sums[i] + load(kept(u2, i)), kept(u2, i));
          sums[i] = settled(sums[i] + load(kept(u3, i)));
        }
      }
      write_quarter<Rows, F>(sums, strip, pixel, *opaque(strip->completed_by + operand));
      strip = opaque(strip);
      if (operand == s4 || operand == s3) {
        const float* const start = opaque(kept(operand == s4 ? u1 : u2, 0));
        ANYSIZE_EACH(i) sums[i] = load(start + i * lanes);
      } else {
        ANYSIZE_EACH(i) sums[i] = splat(0);
      }
    }
    if (strip->is_deferred) finish_deferred(*strip, pixel, int64_t{2} * Rows);
  }
  shared = prefetcher;
}

template <Form F>
void multiply(const StrassenBlock& block) {
  if constexpr (F.width > 1) {
    if (block.columns < 2 * F.width * lanes) return multiply<Form{F.width - 1, F.uses_adders}>(block);
  }
  Strip<F> strip(block);
  // Where tiles are few, a cache line for each turn would not keep up with the weights.
  const int64_t tiles = ceil_div(block.pairs, F.pairs());
  constexpr int64_t floats_in_a_turn = 4 * lanes * F.width * lanes;
  strip.extra_fetches = std::max<int64_t>(floats_in_a_turn / 16 - strassen_products * tiles + 2, 0) / 3;
  Prefetcher prefetcher(block.upcoming, floats_in_a_turn, strassen_products * tiles + 3 * strip.extra_fetches);

  if constexpr (F.uses_adders) {
    multiply_tiles<F.pairs()>(&strip, 0, tiles, prefetcher);
  } else {
    const int64_t whole_tiles = ceil_div(block.pairs - short_tile, F.pairs());
    multiply_tiles<F.pairs()>(&strip, 0, whole_tiles, prefetcher);
    if (whole_tiles < tiles) multiply_tiles<short_tile>(&strip, whole_tiles, tiles, prefetcher);
  }
}

template <bool UsesAdders>
StrassenKernels strassen_kernels() {
  constexpr Form form = {widest_tile, UsesAdders};
  return {.uses_adders = UsesAdders, .tile_pairs = form.pairs(), .multiply = multiply<form>};
}

}  // namespace

void add_strassen(Kernels& table) {
  table.strassen = strassen_kernels<false>();
  table.strassen_for_spare_adders = strassen_kernels<has_inner_product>();
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
