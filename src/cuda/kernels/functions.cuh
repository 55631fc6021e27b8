// The pointwise functions, and the epilogue that ends every convolution and GEMM.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace anysize::cuda {

// Unlike fmaxf and fminf, these keep a NaN.
ANYSIZE_INLINE float larger(float a, float b) { return a > b || a != a ? a : b; }
ANYSIZE_INLINE float smaller(float a, float b) { return a < b || a != a ? a : b; }
ANYSIZE_INLINE float clipped(float x, float low, float high) { return smaller(larger(x, low), high); }

ANYSIZE_INLINE float sigmoid(float x) { return __fdividef(1, 1 + expf(-x)); }
ANYSIZE_INLINE float softplus(float x) { return larger(x, 0) + log1pf(expf(-fabsf(x))); }

ANYSIZE_INLINE float apply_rare(const Operation& operation, float x) {
  const auto [math, alpha, beta] = operation;
  switch (math) {
    case Math::abs: return fabsf(x);
    case Math::ceil: return ceilf(x);
    case Math::elu: return x > 0 ? x : alpha * expm1f(x);
    case Math::erf: return erff(x);
    case Math::exp: return expf(x);
    case Math::floor: return floorf(x);
    case Math::gelu_tanh: return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    case Math::hard_sigmoid: return clipped(alpha * x + beta, 0, 1);
    case Math::log: return logf(x);
    case Math::mish: return x * tanhf(softplus(x));
    case Math::negate: return -x;
    case Math::reciprocal: return 1 / x;
    case Math::round: return rintf(x);
    case Math::sigmoid: return sigmoid(x);
    case Math::softplus: return softplus(x);
    case Math::sqrt: return sqrtf(x);
    default: return tanhf(x);
  }
}

ANYSIZE_INLINE Pack apply(const Operation& operation, Pack pack) {
  const float alpha = operation.alpha;
  const float beta = operation.beta;
  const auto each = [&](auto function) { return make_pack([&](int i) { return function(pack.at[i]); }); };
  switch (operation.math) {
    case Math::identity: return pack;
    case Math::relu: return each([](float x) { return x < 0 ? 0 : x; });
    case Math::clip: return each([=](float x) { return clipped(x, alpha, beta); });
    case Math::leaky_relu: return each([=](float x) { return x < 0 ? alpha * x : x; });
    case Math::multiply_add: return each([=](float x) { return alpha * x + beta; });
    case Math::hard_swish: return each([](float x) { return x * clipped(x * (1.0F / 6) + 0.5F, 0, 1); });
    case Math::swish: return each([=](float x) { return x * sigmoid(alpha * x); });
    case Math::gelu: return each([](float x) { return 0.5F * x * (1 + erff(0.70710678F * x)); });
    default: break;
  }
    // One copy of the long functions serves the whole pack, which rotates past it and so stays in registers.
#pragma unroll 1
  for (int turn = 0; turn < pack_length; ++turn) {
    const float result = apply_rare(operation, pack.at[0]);
    pack = make_pack([&](int i) { return i + 1 < pack_length ? pack.at[(i + 1) % pack_length] : result; });
  }
  return pack;
}

ANYSIZE_INLINE Pack apply(Math math, const Pack& left, const Pack& right) {
  const auto each = [&](auto function) { return make_pack([&](int i) { return function(left.at[i], right.at[i]); }); };
  switch (math) {
    case Math::add: return each([](float a, float b) { return a + b; });
    case Math::divide: return each([](float a, float b) { return a / b; });
    case Math::max: return each([](float a, float b) { return larger(a, b); });
    case Math::min: return each([](float a, float b) { return smaller(a, b); });
    case Math::multiply: return each([](float a, float b) { return a * b; });
    case Math::prelu: return each([](float a, float b) { return a > 0 ? a : a * b; });
    default: return each([](float a, float b) { return a - b; });
  }
}

ANYSIZE_INLINE void add_scaled(Pack& sums, const Pack& terms, float factor) {
  unrolled<pack_length>([&](int i) { sums.at[i] = fmaf(terms.at[i], factor, sums.at[i]); });
}

ANYSIZE_INLINE void add_products(float& sum, const float4& a, const float4& b) {
  sum = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

ANYSIZE_INLINE Pack bias_of(const Epilogue& epilogue, const Piece& piece) {
  return epilogue.bias != nullptr ? load({const_cast<float*>(epilogue.bias)}, piece.channel, 1, piece.count)
                                  : pack_of(0);
}

ANYSIZE_INLINE bool has_residual(const Epilogue& epilogue) { return epilogue.residual.start.data != nullptr; }

ANYSIZE_INLINE Pack residual_of(const Epilogue& epilogue, const Piece& piece) {
  return has_residual(epilogue) ? load(epilogue.residual, piece) : pack_of(0);
}

ANYSIZE_INLINE Pack finish(const Epilogue& epilogue, Pack sums, const Pack& bias, const Pack& residual) {
  add_scaled(sums, bias, 1);
  if (!epilogue.adds_residual_last) add_scaled(sums, residual, 1);
  const Pack active = apply(epilogue.activation, sums);
  sums = make_pack([&](int i) { return epilogue.scale * active.at[i] + epilogue.shift; });
  if (epilogue.adds_residual_last) add_scaled(sums, residual, 1);
  return sums;
}

ANYSIZE_INLINE Pack finish(const Epilogue& epilogue, const Piece& piece, const Pack& sums) {
  return finish(epilogue, sums, bias_of(epilogue, piece), residual_of(epilogue, piece));
}

}  // namespace anysize::cuda
