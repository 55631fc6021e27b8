// Comparisons, logic, Where, casts and integer arithmetic; and the functions that are too long for an epilogue.
#pragma once

#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/position.cuh"

namespace anysize::cuda {

template <class Number>
ANYSIZE_INLINE bool holds(Exact test, Number a, Number b) {
  switch (test) {
    case Exact::equal: return a == b;
    case Exact::greater: return a > b;
    case Exact::greater_equal: return a >= b;
    case Exact::less: return a < b;
    case Exact::less_equal: return a <= b;
    case Exact::logical_not: return a == 0;
    case Exact::is_nan: return a != a;
    default: return a != 0;
  }
}

ANYSIZE_INLINE float of_floats(const ExactArguments& arguments, float a, float b) {
  switch (arguments.function) {
    case Exact::cast:
    case Exact::where: return a;
    case Exact::cos: return cosf(a);
    case Exact::sin: return sinf(a);
    case Exact::is_inf:
      return (a == -INFINITY && arguments.finds_negative) || (a == INFINITY && arguments.finds_positive);
    default: return holds(arguments.function, a, b);
  }
}

/// They wrap. The host has seen that no divisor is 0 or -1.
ANYSIZE_INLINE int64_t of_integers(Exact function, int64_t a, int64_t b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (function) {
    case Exact::cast:
    case Exact::where: return a;
    case Exact::abs: return a < 0 ? 0 - x : x;
    case Exact::negate: return 0 - x;
    case Exact::add: return x + y;
    case Exact::subtract: return x - y;
    case Exact::multiply: return x * y;
    case Exact::bitwise_and: return a & b;
    case Exact::bitwise_or: return a | b;
    case Exact::bitwise_xor: return a ^ b;
    case Exact::max: return a > b ? a : b;
    case Exact::min: return a < b ? a : b;
    case Exact::divide:
    case Exact::fmod:
    case Exact::mod: {
      const int64_t quotient = a / b;
      const int64_t rest = a - quotient * b;
      if (function == Exact::divide) return quotient;
      return function == Exact::mod && rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
    }
    default: return holds(function, a, b);
  }
}

ANYSIZE_KERNEL(block_threads) exact(ANYSIZE_ARGUMENTS ExactArguments arguments) {
  if (item_of_thread() >= arguments.loops.items) return;
  const Position position(arguments.loops, item_of_thread(), 1);
  const Exact function = arguments.function;
  const Strided& condition = arguments.inputs[2];
  const bool takes_second = function == Exact::where && load_integer(condition.start, position.in(condition)) == 0;
  const Strided& first = arguments.inputs[takes_second ? 1 : 0];
  const Strided& second = arguments.inputs[1];
  const bool reads_two = function >= Exact::add && function != Exact::where;
  const int64_t here = position.in(first);
  const int64_t there = position.in(second);
  const int64_t target = position.in(arguments.output);
  if (is_real(first.start)) {
    const float result = of_floats(arguments, load(first.start, here), reads_two ? load(second.start, there) : 0);
    store_number(arguments.output.start, target, result);
  } else {
    const int64_t other = reads_two ? load_integer(second.start, there) : 0;
    store_number(arguments.output.start, target, of_integers(function, load_integer(first.start, here), other));
  }
}

ANYSIZE_KERNEL(block_threads) range(ANYSIZE_ARGUMENTS RangeArguments arguments) {
  const std::uint64_t i = item_of_thread();
  if (i >= arguments.count) return;
  if (is_real(arguments.output)) {
    // In double, as on the host, since a float cannot count this far.
    store(arguments.output, i, static_cast<float>(static_cast<double>(i) * arguments.real_step + arguments.real_start));
  } else {
    store_number(arguments.output, i, static_cast<int64_t>(arguments.start + i * arguments.step));
  }
}

}  // namespace anysize::cuda
