#include "cpu/simd/math.h"
#include "ops/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// (1 + tanh(u)) / 2 is sigmoid(2u).
template <int Count>
HWY_INLINE void tanh_gelus(Vec (&x)[Count]) {
  Vec gates[Count];
  ANYSIZE_EACH(i) gates[i] = x[i] * hn::MulAdd(splat(0.044715F), x[i] * x[i], splat(1));
  sigmoids(gates, 1.5957691216F);
  ANYSIZE_EACH(i) x[i] *= gates[i];
}

/// tanh(log(1 + e)) is n / (n + 2), for n = e * (e + 2).
HWY_INLINE Vec mish(Vec x) {
  const Vec e = exp(hn::Min(splat(20), x));
  const Vec n = e * (e + splat(2));
  return x * (n / (n + splat(2)));
}

/// x86's own minimum and maximum pass on a NaN only from their second operand.
HWY_INLINE Vec unless_nan(Vec first, Vec result) { return hn::IfThenElse(hn::IsNaN(first), first, result); }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ANYSIZE_UNARY(function, formula) \
  case Function::function:               \
    return map(from, to, count, [&](Vec x) HWY_ATTR { return formula; })
#define ANYSIZE_TOGETHER(function, call) \
  case Function::function: return map_together<4>(from, to, count, [&](auto& x) ANYSIZE_INLINE_LAMBDA { call; })

}  // namespace

void unary(Function function, float alpha, float beta, const float* from, float* to, int64_t count) {
  const Vec a = splat(alpha);
  const Vec b = splat(beta);
  switch (function) {
    ANYSIZE_UNARY(abs, hn::Abs(x));
    ANYSIZE_UNARY(ceil, hn::Ceil(x));
    ANYSIZE_UNARY(clip, clamp(x, a, b));
    ANYSIZE_UNARY(elu, hn::IfThenElse(x < splat(0), a * (exp(x) - splat(1)), x));
    ANYSIZE_UNARY(erf, erf(x));
    ANYSIZE_UNARY(exp, exp(x));
    ANYSIZE_UNARY(floor, hn::Floor(x));
    ANYSIZE_TOGETHER(gelu, gelus(x));
    ANYSIZE_TOGETHER(gelu_tanh, tanh_gelus(x));
    ANYSIZE_UNARY(hard_sigmoid, clamp(hn::MulAdd(a, x, b), splat(0), splat(1)));
    ANYSIZE_UNARY(hard_swish, hard_swish(x));
    ANYSIZE_UNARY(leaky_relu, leak(x, a));
    ANYSIZE_UNARY(log, log(x));
    ANYSIZE_UNARY(mish, mish(x));
    ANYSIZE_UNARY(negate, hn::Neg(x));
    ANYSIZE_UNARY(reciprocal, splat(1) / x);
    ANYSIZE_UNARY(relu, larger(splat(0), x));
    ANYSIZE_UNARY(round, hn::Round(x));
    ANYSIZE_TOGETHER(sigmoid, sigmoids(x, 1));
    ANYSIZE_UNARY(softplus, softplus(x));
    ANYSIZE_UNARY(sqrt, hn::Sqrt(x));
    ANYSIZE_TOGETHER(swish, swishes(x, alpha));
    ANYSIZE_UNARY(tanh, tanh(x));
    default: return;
  }
}
// NOLINTEND(bugprone-macro-parentheses)

namespace {

void binary_rows(Function function, Source a, Source b, Target to, int64_t rows, int64_t columns) {
  const auto zip = [=](const auto& compute) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      for_each_vector(columns, [=](int64_t i, int64_t count) HWY_ATTR {
        store_some(compute(load_some(a[row] + i, count), load_some(b[row] + i, count)), to[row] + i, count);
      });
    }
  };
  switch (function) {
    case Function::add: return zip([](Vec x, Vec y) HWY_ATTR { return x + y; });
    case Function::subtract: return zip([](Vec x, Vec y) HWY_ATTR { return x - y; });
    case Function::multiply: return zip([](Vec x, Vec y) HWY_ATTR { return x * y; });
    case Function::divide: return zip([](Vec x, Vec y) HWY_ATTR { return x / y; });
    case Function::min: return zip([](Vec x, Vec y) HWY_ATTR { return unless_nan(x, smaller(x, y)); });
    case Function::max: return zip([](Vec x, Vec y) HWY_ATTR { return unless_nan(x, larger(x, y)); });
    case Function::prelu: return zip([](Vec x, Vec y) HWY_ATTR { return leak(x, y); });
    default: return;
  }
}

void multiply_add(const float* from, float scale, float shift, float* to, int64_t count) {
  map(from, to, count, [=](Vec x) HWY_ATTR { return hn::MulAdd(x, splat(scale), splat(shift)); });
}

}  // namespace

void add_pointwise(Kernels& table) {
  table.unary = unary;
  table.binary_rows = binary_rows;
  table.multiply_add = multiply_add;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
