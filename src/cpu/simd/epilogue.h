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
