// Transcendental functions over the whole range of floats, infinities and NaN included.
#pragma once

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

HWY_INLINE Vec sigmoid(Vec x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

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

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
