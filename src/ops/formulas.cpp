#include "ops/formulas.h"

#include "anysize/error.h"
#include "base/dtype.h"

namespace anysize {
namespace {

constexpr int64_t highest_power = 8;

Real to_real(const Scalar& x) {
  return std::visit([](const auto& formula) { return Real(formula); }, x);
}

/// The integer that `x` is at every size, if there is one.
std::optional<Expr> as_whole(const Real& x) {
  const Expr whole = truncate(x);
  return Real(whole) == x ? std::optional(whole) : std::nullopt;
}

/// What is written the same way for an Expr and for a Real.
template <class Number>
std::optional<Scalar> of_numbers(Function function, const Number& x) {
  const Number zero(0);
  switch (function) {
    case Function::abs: return max(x, -x);
    case Function::negate: return -x;
    case Function::relu: return max(x, zero);
    case Function::sign: return select(less(zero, x), Number(1), select(less(x, zero), Number(-1), x));
    default: return std::nullopt;
  }
}

template <class Number>
std::optional<Scalar> of_numbers(Function function, const Number& a, const Number& b) {
  switch (function) {
    case Function::add: return a + b;
    case Function::subtract: return a - b;
    case Function::multiply: return a * b;
    case Function::min: return min(a, b);
    case Function::max: return max(a, b);
    case Function::equal: return equal(a, b);
    case Function::less: return less(a, b);
    case Function::greater: return less(b, a);
    default: return std::nullopt;
  }
}

std::optional<Scalar> unary(Function function, Expr x) {
  switch (function) {
    case Function::logical_not: return negate(x);
    case Function::floor:
    case Function::ceil:
    case Function::round: return x;
    default: return of_numbers(function, x);
  }
}

std::optional<Scalar> unary(Function function, const Real& x) {
  switch (function) {
    case Function::floor: return floor(x);
    case Function::ceil: return ceil(x);
    case Function::round: return round(x);
    case Function::sqrt: return sqrt(x);
    case Function::reciprocal: return 1.0 / x;
    default: return of_numbers(function, x);
  }
}

std::optional<Scalar> binary(Function function, Expr a, Expr b) {
  switch (function) {
    case Function::divide: return truncating_div(a, b);
    case Function::mod: return floor_mod(a, b);
    case Function::fmod: return a - b * truncating_div(a, b);
    case Function::less_equal: return less_equal(a, b);
    case Function::greater_equal: return less_equal(b, a);
    case Function::logical_and: return both(a, b);
    case Function::logical_or: return either(a, b);
    case Function::logical_xor: return negate(equal(a, b));
    case Function::pow:
      if (!b.is_constant() || b.constant() < 0 || b.constant() > highest_power) return std::nullopt;
      return product(Dims(*b.constant(), a));
    default: return of_numbers(function, a, b);
  }
}

std::optional<Scalar> binary(Function function, const Real& a, const Real& b) {
  switch (function) {
    case Function::divide: return a / b;
    case Function::pow: return b == 1.0 ? a : b == 2.0 ? a * a : pow(a, b);
    case Function::less_equal: return either(less(a, b), equal(a, b));
    case Function::greater_equal: return either(less(b, a), equal(a, b));
    case Function::mod:
    case Function::fmod: {
      const auto dividend = as_whole(a);
      const auto divisor = as_whole(b);
      if (!dividend || !divisor || divisor->interval().min <= 0) return std::nullopt;
      return to_real(binary(function, *dividend, *divisor).value());
    }
    default: return of_numbers(function, a, b);
  }
}

Scalar as_type(DType dtype, const Scalar& x) {
  if (is_float(dtype)) return dtype == DType::float32 ? narrow(to_real(x)) : to_real(x);
  return std::holds_alternative<Real>(x) ? truncate(std::get<Real>(x)) : x;
}

/// A formula refuses to overflow, or to make an integer of infinity. A kernel gives those a value, so it takes over.
template <class Build>
std::optional<Scalar> attempt(DType dtype, Build build) {
  try {
    const std::optional<Scalar> result = build();
    return result ? std::optional(as_type(dtype, *result)) : std::nullopt;
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<std::vector<std::vector<Scalar>>> followed_inputs(const Operands& inputs) {
  bool any_from_shapes = false;
  for (int64_t i = 0; i < inputs.input_count(); ++i) {
    any_from_shapes = any_from_shapes || (inputs.has_input(i) && inputs.input(i).elements);
  }
  if (!any_from_shapes) return std::nullopt;
  std::vector<std::vector<Scalar>> elements;
  for (int64_t i = 0; i < inputs.input_count(); ++i) {
    auto scalars = inputs.has_input(i) ? inputs.input(i).scalars() : std::vector<Scalar>{};
    if (!scalars) return std::nullopt;
    elements.push_back(std::move(*scalars));
  }
  return elements;
}

std::optional<Shape> followed_shape(const Dims& dims) {
  auto shape = to_shape(dims);
  return shape && product(dims).constant() <= most_symbolic_elements ? shape : std::nullopt;
}

std::optional<Scalar> formula_of(Function function, DType dtype, const Scalar& x) {
  return attempt(dtype, [&] { return std::visit([&](const auto& formula) { return unary(function, formula); }, x); });
}

std::optional<Scalar> formula_of(Function function, DType dtype, const Scalar& a, const Scalar& b) {
  return attempt(dtype, [&] {
    const bool integers = std::holds_alternative<Expr>(a) && std::holds_alternative<Expr>(b);
    return integers ? binary(function, std::get<Expr>(a), std::get<Expr>(b)) : binary(function, to_real(a), to_real(b));
  });
}

std::optional<Scalar> cast_formula(DType dtype, const Scalar& x) {
  return attempt(dtype, [&]() -> Scalar {
    const Expr* integer = std::get_if<Expr>(&x);
    if (dtype == DType::boolean) return negate(integer != nullptr ? equal(*integer, 0) : equal(to_real(x), 0.0));
    const bool wraps = dtype == DType::int32 && integer != nullptr && integer->is_constant();
    return wraps ? Expr(static_cast<std::int32_t>(*integer->constant())) : x;
  });
}

Scalar select_formula(Expr condition, const Scalar& if_true, const Scalar& if_false) {
  if (std::holds_alternative<Real>(if_true)) return select(condition, to_real(if_true), to_real(if_false));
  return select(condition, std::get<Expr>(if_true), std::get<Expr>(if_false));
}

Scalar pick(std::span<const Scalar> elements, Expr index) {
  Scalar result = elements.back();
  for (int64_t i = ssize(elements) - 2; i >= 0; --i) result = select_formula(equal(index, i), elements[i], result);
  return result;
}

void set_formulas(Inference& node, const std::vector<std::optional<Scalar>>& formulas) {
  std::vector<Scalar> elements;
  for (const auto& formula : formulas) {
    if (!formula) return;
    elements.push_back(*formula);
  }
  node.set_elements(0, std::move(elements));
}

void require_nonzero(Inference& node, Expr value, std::string_view complaint) {
  node.require(value.interval().min >= 0 ? less(0, value) : negate(equal(value, 0)), complaint);
}

}  // namespace anysize
