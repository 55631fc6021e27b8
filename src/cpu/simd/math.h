// Transcendental functions over the whole range of floats, infinities and NaN included.
#pragma once

#include <cmath>
#include <numbers>

#include "cpu/simd/vector.h"
// After highway.h, which picks the target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// Highway's holds only up to 104, which overflows already, and it turns NaN into 0.
HWY_INLINE Vec exp(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(floats, clamp(x, splat(-105), splat(104))));
}

/// Highway's holds only for positive, finite numbers.
HWY_INLINE Vec log(Vec x) {
  const Vec special = hn::IfThenElse(x == splat(0), splat(-infinity), hn::IfThenElse(x < splat(0), hn::NaN(floats), x));
  return hn::IfThenElse(hn::And(x > splat(0), x < splat(infinity)), hn::Log(floats, x), special);
}

HWY_INLINE Vec tanh(Vec x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(floats, x)); }

HWY_INLINE Vec softplus(Vec x) { return hn::Max(splat(0), x) + hn::Log1p(floats, exp(hn::Neg(hn::Abs(x)))); }

/// Highest power first.
template <int Count>
HWY_INLINE Vec polynomial(Vec x, const float (&coefficients)[Count]) {
  Vec sum = splat(coefficients[0]);
  ANYSIZE_UNROLL
  for (int i = 1; i < Count; ++i) sum = hn::MulAdd(sum, x, splat(coefficients[i]));
  return sum;
}

/// 1 - erf(|x|), to within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vec erfc_of_magnitude(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(splat(0.3275911F), hn::Abs(x), splat(1));
  return t * polynomial(t, {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) *
         exp(hn::Neg(x * x));
}

HWY_INLINE Vec erf(Vec x) {
  // Near 0 the subtraction would lose the digits that Taylor's series keeps.
  const Vec series = x * splat(1.1283791671F) * polynomial(x * x, {1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1.0F});
  return hn::IfThenElse(hn::Abs(x) < splat(0.4F), series, hn::CopySign(splat(1) - erfc_of_magnitude(x), x));
}

// The rest work in place on several vectors at once. Each is a long chain of dependent steps, and taking a step for all
// vectors before the next keeps the multipliers busy.
#define ANYSIZE_EACH(i) \
  ANYSIZE_UNROLL        \
  for (int i = 0; i < Count; ++i)

/// Applies such a function to `length` floats, which are whole groups of `Count` vectors.
template <int Count, class Compute>
HWY_INLINE void map_groups(const float* from, float* to, int64_t length, const Compute& compute) {
  _Pragma("GCC unroll 3") for (int64_t first = 0; first < length; first += Count * lanes) {
    Vec x[Count];
    ANYSIZE_EACH(i) x[i] = load(from + first + i * lanes);
    compute(x);
    ANYSIZE_EACH(i) store(x[i], to + first + i * lanes);
  }
}

/// The same for any length.
template <int Count, class Compute>
HWY_INLINE void map_together(const float* from, float* to, int64_t length, const Compute& compute) {
  const int64_t done = length - length % (Count * lanes);
  map_groups<Count>(from, to, done, compute);
  map(from + done, to + done, length - done, [&](Vec one) ANYSIZE_INLINE_LAMBDA {
    Vec x[] = {one};
    compute(x);
    return x[0];
  });
}

/// to = constant + x * (a polynomial in x, highest power first)
template <int Count, int Terms>
HWY_INLINE void polynomials(const Vec (&x)[Count], const float (&coefficients)[Terms], float constant,
                            Vec (&to)[Count]) {
  ANYSIZE_EACH(i) to[i] = splat(coefficients[0]);
  ANYSIZE_UNROLL
  for (int term = 1; term <= Terms; ++term) {
    const Vec next = splat(term < Terms ? coefficients[term] : constant);
    ANYSIZE_EACH(i) to[i] = settled(hn::MulAdd(to[i], x[i], next));
  }
}

/// Adding this rounds to a whole number, and leaves that number's biased exponent in the lowest bits.
inline constexpr float rounder = 0x1.8p23F + 127;

/// 2 to the power of a whole number from -127 to 128, to which `rounder` was added. The ends give 0 and infinity.
HWY_INLINE Vec whole_power_of_two(Vec rounded) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
}

/// exp(x - peak), for no x far above the peak. It is 0 from 88 below it on.
template <int Count>
HWY_INLINE void exponentials(Vec (&x)[Count], Vec peak) {
  const Vec rate = splat(std::numbers::log2e_v<float>);
  Vec rounded[Count];
  Vec fraction[Count];
  ANYSIZE_EACH(i) x[i] = larger(splat(-88), x[i] - peak);
  ANYSIZE_EACH(i) rounded[i] = hn::MulAdd(x[i], rate, splat(rounder));
  ANYSIZE_EACH(i) fraction[i] = hn::MulAdd(x[i], rate, splat(rounder) - rounded[i]);
  // A minimax fit to 2 to the power of a fraction from -0.5 to 0.5, to within 2e-7 of itself.
  polynomials(fraction, {0.00132647387F, 0.00967151667F, 0.0555073375F, 0.24022242F, 0.693146978F}, 1, x);
  ANYSIZE_EACH(i) x[i] *= whole_power_of_two(rounded[i]);
}

HWY_INLINE Vec exponential(Vec x, Vec peak) {
  Vec one[] = {x};
  exponentials(one, peak);
  return one[0];
}

/// 1 / (1 + exp(-slope * x)), to within 5e-7 of itself, besides rounding. It is 0 below 1e-37.
template <int Count>
HWY_INLINE void sigmoids(Vec (&x)[Count], float slope) {
  const float rate = -slope * std::numbers::log2e_v<float>;
  const float limit = 127 / std::abs(rate);
  Vec rounded[Count];
  ANYSIZE_EACH(i) x[i] = clamp(x[i], splat(-limit), splat(limit));
  ANYSIZE_EACH(i) rounded[i] = hn::MulAdd(x[i], splat(rate), splat(rounder));
  ANYSIZE_EACH(i) x[i] = hn::MulAdd(x[i], splat(rate), splat(rounder) - rounded[i]);
  // The power of the fraction is fitted by a ratio of quadratics, whose division is the one that is needed anyway.
  const Vec linear = splat(8.677839F);
  const Vec constant = splat(25.039106F);
  ANYSIZE_EACH(i) {
    const Vec above = hn::MulAdd(x[i], x[i] + linear, constant);
    const Vec below = hn::MulAdd(x[i], x[i] - linear, constant);
    x[i] = below / hn::MulAdd(above, whole_power_of_two(rounded[i]), below);
  }
}

template <int Count>
HWY_INLINE void swishes(Vec (&x)[Count], float slope) {
  Vec gates[Count];
  ANYSIZE_EACH(i) gates[i] = x[i];
  sigmoids(gates, slope);
  ANYSIZE_EACH(i) x[i] *= gates[i];
}

/// To within 2.2e-7, and from -5 on to within 1e-4 of itself, besides the result's rounding.
template <int Count>
HWY_INLINE void gelus(Vec (&x)[Count]) {
  Vec size[Count];
  Vec rarity[Count];
  ANYSIZE_EACH(i) size[i] = hn::Abs(x[i]);
  // A minimax fit to the eighth root of 1 over the normal distribution's tail. It keeps growing, so the tail ends in 0.
  polynomials(size,
              {6.68882535e-07F, -6.59036687e-06F, 4.0157709e-05F, -7.76072266e-05F, 0.000452207576F, 0.000727129343F,
               0.00956434943F, 0.0487881787F, 0.10876444F},
              1.09050775F, rarity);
  ANYSIZE_UNROLL
  for (int squarings = 0; squarings < 3; ++squarings) {
    ANYSIZE_EACH(i) rarity[i] *= rarity[i];
  }
  ANYSIZE_EACH(i) {
    // That is the result below 0, and what the result lacks above. The bound lets infinity lack nothing.
    const Vec in_tail = smaller(splat(100), x[i]) / rarity[i];
    x[i] = larger(in_tail, x[i] - in_tail);
  }
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
