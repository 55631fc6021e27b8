// What is applied to a tile of sums on its way out of the registers.
#pragma once

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

/// How many of a tile's vectors go through a function together, if there are registers enough for `most`.
constexpr int group_of(int vectors, int most) {
  while (vectors % most != 0) --most;
  return most;
}

// On so few vectors, `unary` would spend a third of its time on setting up its loop.
template <int Vectors>
HWY_NOINLINE void swish_tile(float* tile) {
  map_groups<group_of(Vectors, 4)>(tile, tile, Vectors * lanes, [](auto& x) ANYSIZE_INLINE_LAMBDA { swishes(x, 1); });
}

template <int Vectors>
HWY_NOINLINE void gelu_tile(float* tile) {
  map_groups<group_of(Vectors, 6)>(tile, tile, Vectors * lanes, [](auto& x) ANYSIZE_INLINE_LAMBDA { gelus(x); });
}

/// On Zen 3 a dozen stores in a row stop the multipliers for 25 cycles, and for as little as half that with other
/// vector instructions between them. This one changes nothing.
HWY_INLINE Vec spaced(Vec value) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vorps %0, %0, %0" : "+x"(value.raw));
#endif
  return value;
}

/// Calls `store_one(i, activation(sums[i]))`, with a clamp or a hard-swish spread among the stores. Any other
/// activation is left to the caller.
template <Epilogue::Kind Activation, int Count, class StoreOne>
HWY_INLINE void store_activated(const Epilogue* epilogue, Vec (&sums)[Count], const StoreOne& store_one) {
  const auto in_pairs = [&](const auto& activate) ANYSIZE_INLINE_LAMBDA {
    ANYSIZE_UNROLL
    for (int i = 0; i + 1 < Count; i += 2) {
      const Vec first = activate(sums[i]);
      const Vec second = activate(sums[i + 1]);
      store_one(i, first);
      store_one(i + 1, second);
    }
    if constexpr (Count % 2 == 1) store_one(Count - 1, activate(sums[Count - 1]));
  };
  if constexpr (Activation == Epilogue::Kind::clamp) {
    const Vec low = splat(epilogue->alpha);
    const Vec high = splat(epilogue->beta);
    in_pairs([&](Vec x) ANYSIZE_INLINE_LAMBDA { return clamp(x, low, high); });
  } else if constexpr (Activation == Epilogue::Kind::hard_swish) {
    // Beside twelve sums there are registers for a gate and three of the four constants.
    const HardGate* line = opaque(&hard_gate);
    const Vec slope = splat(line->slope);
    const Vec low = splat(line->low);
    const Vec high = splat(line->high);
    in_pairs([&](Vec x) ANYSIZE_INLINE_LAMBDA {
      line = opaque(line);
      Vec gate = splat(line->shift);
      add_product(gate, x, slope);
      return settled(x * clamp(gate, low, high));
    });
  } else {
    ANYSIZE_UNROLL
    for (int i = 0; i < Count; ++i) store_one(i, spaced(sums[i]));
  }
}

/// The same, with a branch for a whole tile.
template <int Count, class StoreOne>
HWY_INLINE void store_activated(Epilogue::Kind kind, const Epilogue* epilogue, Vec (&sums)[Count],
                                const StoreOne& store_one) {
  switch (kind) {
    case Epilogue::Kind::clamp: return store_activated<Epilogue::Kind::clamp>(epilogue, sums, store_one);
    case Epilogue::Kind::hard_swish: return store_activated<Epilogue::Kind::hard_swish>(epilogue, sums, store_one);
    default: return store_activated<Epilogue::Kind::identity>(epilogue, sums, store_one);
  }
}

/// Whether that does all of an epilogue, once any residual has been added.
inline bool fits_among_stores(const Epilogue& epilogue) {
  const bool is_cheap = epilogue.kind == Epilogue::Kind::clamp || epilogue.kind == Epilogue::Kind::hard_swish;
  return !epilogue.is_scaled &&
         (epilogue.kind == Epilogue::Kind::identity || (is_cheap && !epilogue.adds_residual_last));
}

/// Swish or GELU, from dense rows of `Width` vectors to the outputs. It rounds `rows` up to a multiple of `Rows`.
template <Epilogue::Kind Activation, int Rows, int Width>
HWY_NOINLINE void activate_rows(const float* waiting, int64_t rows, float* const* outputs, int64_t offset) {
  constexpr bool is_swish = Activation == Epilogue::Kind::swish;
  constexpr int Count = group_of(Rows * Width, !is_swish ? 6 : Rows * Width % 3 == 0 ? 3 : 4);
  for (int64_t row = 0; row < rows; row += Rows, waiting += Rows * Width * lanes) {
    ANYSIZE_UNROLL
    for (int first = 0; first < Rows * Width; first += Count) {
      Vec x[Count];
      ANYSIZE_EACH(i) x[i] = load(waiting + (first + i) * lanes);
      is_swish ? swishes(x, 1) : gelus(x);
      ANYSIZE_EACH(i) store(x[i], outputs[row + (first + i) / Width] + offset + (first + i) % Width * lanes);
    }
  }
}

/// Branches once for a whole tile, whose rows are `Width` vectors, of the channels that `bias` starts at.
/// `add_residual` adds that to `values`, if there is one.
template <int Width, int Count, class AddResidual>
HWY_INLINE void finish(const Epilogue* epilogue, const float* bias, Vec (&values)[Count],
                       const AddResidual& add_residual) {
  if (HWY_LIKELY(epilogue == nullptr || !epilogue->adds_residual_last)) add_residual();
  if (epilogue == nullptr) return;
  const Vec alpha = splat(epilogue->alpha);
  if (HWY_LIKELY(epilogue->kind == Epilogue::Kind::clamp)) {
    const Vec beta = splat(epilogue->beta);
    ANYSIZE_UNROLL
    for (Vec& value : values) value = clamp(value, alpha, beta);
  } else if (epilogue->kind == Epilogue::Kind::leaky) {
    ANYSIZE_UNROLL
    for (Vec& value : values) value = hn::Max(value * alpha, value);
  } else if (epilogue->kind == Epilogue::Kind::prelu) {
    const float* slopes = bias + epilogue->slopes_after_bias;
    ANYSIZE_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = leak(values[i], load(slopes + i % Width * lanes));
  } else if (epilogue->kind == Epilogue::Kind::hard_swish) {
    ANYSIZE_UNROLL
    for (Vec& value : values) value = hard_swish(value);
  } else if (epilogue->kind != Epilogue::Kind::identity) {
    // These need registers of their own, so the tile steps aside into the first-level cache.
    HWY_ALIGN float tile[Count * lanes];
    ANYSIZE_UNROLL
    for (int i = 0; i < Count; ++i) store(values[i], tile + i * lanes);
    if (epilogue->kind == Epilogue::Kind::swish) {
      swish_tile<Count>(tile);
    } else if (epilogue->kind == Epilogue::Kind::gelu) {
      gelu_tile<Count>(tile);
    } else {
      unary(epilogue->function, epilogue->alpha, epilogue->beta, tile, tile, Count * lanes);
    }
    ANYSIZE_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = load(tile + i * lanes);
  }
  if (HWY_UNLIKELY(epilogue->is_scaled)) {
    const Vec scale = splat(epilogue->scale);
    const Vec shift = splat(epilogue->shift);
    ANYSIZE_UNROLL
    for (Vec& value : values) value = hn::MulAdd(value, scale, shift);
  }
  if (HWY_UNLIKELY(epilogue->adds_residual_last)) add_residual();
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
