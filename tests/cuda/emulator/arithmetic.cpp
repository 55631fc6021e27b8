// Instructions on one lane's numbers. The approximate ones are exact here.
#include <algorithm>
#include <cmath>
#include <functional>

#include "warp.h"

namespace emulator {
namespace {

/// Integers wrap, which in C++ only unsigned ones may.
template <class T>
uint64_t wide(T value) {
  return static_cast<uint64_t>(value);
}

template <class T>
Execute comparison(std::string_view test) {
  if (test == "eq") return lanewise<T, T>([](T a, T b) { return a == b; });
  if (test == "ne") return lanewise<T, T>([](T a, T b) { return a < b || a > b; });
  if (test == "lt" || test == "lo") return lanewise<T, T>([](T a, T b) { return a < b; });
  if (test == "le" || test == "ls") return lanewise<T, T>([](T a, T b) { return a <= b; });
  if (test == "gt" || test == "hi") return lanewise<T, T>([](T a, T b) { return a > b; });
  if (test == "ge" || test == "hs") return lanewise<T, T>([](T a, T b) { return a >= b; });
  if constexpr (std::is_floating_point_v<T>) {
    if (test == "equ") return lanewise<T, T>([](T a, T b) { return !(a < b || a > b); });
    if (test == "neu") return lanewise<T, T>([](T a, T b) { return a != b; });
    if (test == "ltu") return lanewise<T, T>([](T a, T b) { return !(a >= b); });
    if (test == "leu") return lanewise<T, T>([](T a, T b) { return !(a > b); });
    if (test == "gtu") return lanewise<T, T>([](T a, T b) { return !(a <= b); });
    if (test == "geu") return lanewise<T, T>([](T a, T b) { return !(a < b); });
    if (test == "nan") return lanewise<T, T>([](T a, T b) { return std::isunordered(a, b); });
    if (test == "num") return lanewise<T, T>([](T a, T b) { return !std::isunordered(a, b); });
  }
  return nullptr;
}

template <class T>
Execute on_integers(const Instruction& instruction) {
  constexpr uint32_t bits = 8 * sizeof(T);
  const std::string& name = instruction.name();
  if (instruction.has("sat") || instruction.has("cc")) return nullptr;
  if (name == "setp") return instruction.parts.size() == 3 ? comparison<T>(instruction.parts[1]) : nullptr;
  if (name == "min") return lanewise<T, T>([](T a, T b) { return std::min(a, b); });
  if (name == "max") return lanewise<T, T>([](T a, T b) { return std::max(a, b); });
  if (name == "abs") return lanewise<T>([](T a) { return a > 0 ? wide(a) : 0 - wide(a); });
  if (name == "div") return lanewise<T, T>([](T a, T b) { return b == 0 ? 0 : a / b; });
  if (name == "rem") return lanewise<T, T>([](T a, T b) { return b == 0 ? 0 : a % b; });
  if (name == "shr")
    return lanewise<T, uint32_t>([](T a, uint32_t by) { return by < bits ? a >> by : a >> (bits - 1) >> 1; });
  if (name == "shl") return lanewise<T, uint32_t>([](T a, uint32_t by) { return by < bits ? wide(a) << by : 0; });
  if (name == "mul" && instruction.has("hi")) {
    if constexpr (bits < 64) return lanewise<T, T>([](T a, T b) { return static_cast<T>(wide(a) * wide(b) >> bits); });
    return nullptr;
  }
  if (name == "mul") return lanewise<T, T>([](T a, T b) { return wide(a) * wide(b); });
  if (name == "mad" && !instruction.has("hi"))
    return lanewise<T, T, uint64_t>([](T a, T b, uint64_t c) { return wide(a) * wide(b) + c; });
  if (name == "bfe" && std::is_unsigned_v<T>) {
    return lanewise<T, uint32_t, uint32_t>(
        [](T a, uint32_t at, uint32_t count) { return wide(a) >> at & ~(~uint64_t{0} << count); });
  }
  return nullptr;
}

/// Those whose low bits do not depend on the high ones, whatever the type.
Execute on_bits(const Instruction& instruction) {
  using Bits = uint64_t;
  const std::string& name = instruction.name();
  if (name == "add") return lanewise<Bits, Bits>(std::plus());
  if (name == "sub") return lanewise<Bits, Bits>(std::minus());
  if (name == "neg") return lanewise<Bits>(std::negate());
  if (name == "and") return lanewise<Bits, Bits>(std::bit_and());
  if (name == "or") return lanewise<Bits, Bits>(std::bit_or());
  if (name == "xor") return lanewise<Bits, Bits>(std::bit_xor());
  if (name == "not") return lanewise<Bits>(std::bit_not());
  if (name == "prmt") {
    return lanewise<uint32_t, uint32_t, uint32_t>([](uint32_t low, uint32_t high, uint32_t choices) {
      uint32_t result = 0;
      for (int i = 0; i < 4; ++i, choices >>= 4) {
        const uint32_t byte = (Bits{high} << 32 | low) >> 8 * (choices & 7) & 0xff;
        result |= ((choices & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
      }
      return result;
    });
  }
  if (name == "bfi") {
    return lanewise<Bits, Bits, uint32_t, uint32_t>([](Bits field, Bits into, uint32_t at, uint32_t count) {
      const Bits place = ~(~Bits{0} << count) << at;
      return (into & ~place) | (field << at & place);
    });
  }
  return nullptr;
}

/// The library's exp and log1p rely on sums that round down or toward zero.
template <bool TowardZero>
float rounded_down(double exact) {
  const auto nearest = static_cast<float>(exact);
  const bool overshoots = TowardZero ? std::abs(nearest) > std::abs(exact) : nearest > exact;
  return overshoots ? std::nextafter(nearest, TowardZero ? 0.0F : -INFINITY) : nearest;
}

Execute on_floats(const Instruction& instruction) {
  using F = float;
  const std::string& name = instruction.name();
  if (name == "fma" && instruction.has("rm"))
    return lanewise<F, F, F>([](F a, F b, F c) { return rounded_down<false>(double{a} * b + c); });
  if (name == "add" && instruction.has("rz"))
    return lanewise<F, F>([](F a, F b) { return rounded_down<true>(double{a} + b); });
  for (const char* unknown : {"rm", "rp", "rz", "sat", "NaN"}) {
    if (instruction.has(unknown)) return nullptr;
  }
  if (name == "setp") return instruction.parts.size() == 3 ? comparison<F>(instruction.parts[1]) : nullptr;
  if (name == "add") return lanewise<F, F>(std::plus());
  if (name == "sub") return lanewise<F, F>(std::minus());
  if (name == "mul") return lanewise<F, F>(std::multiplies());
  if (name == "div") return lanewise<F, F>(std::divides());
  if (name == "neg") return lanewise<F>(std::negate());
  if (name == "fma") return lanewise<F, F, F>([](F a, F b, F c) { return std::fma(a, b, c); });
  if (name == "min") return lanewise<F, F>([](F a, F b) { return std::fmin(a, b); });
  if (name == "max") return lanewise<F, F>([](F a, F b) { return std::fmax(a, b); });
  if (name == "copysign") return lanewise<F, F>([](F sign, F size) { return std::copysign(size, sign); });
  if (name == "abs") return lanewise<F>([](F a) { return std::abs(a); });
  if (name == "rcp") return lanewise<F>([](F a) { return 1 / a; });
  if (name == "sqrt") return lanewise<F>([](F a) { return std::sqrt(a); });
  if (name == "ex2") return lanewise<F>([](F a) { return std::exp2(a); });
  return nullptr;
}

}  // namespace

bool decode_arithmetic(Instruction& instruction) {
  if (instruction.name() == "selp") {
    using Bits = uint64_t;
    instruction.execute =
        lanewise<Bits, Bits, Bits>([](Bits a, Bits b, Bits holds) { return (holds & 1) != 0 ? a : b; });
  } else if (instruction.text.starts_with("dp2a.lo.u32.u32")) {
    instruction.execute = lanewise<uint32_t, uint32_t, uint32_t>([](uint32_t halves, uint32_t bytes, uint32_t sum) {
      return sum + (halves & 0xffff) * (bytes & 0xff) + (halves >> 16) * (bytes >> 8 & 0xff);
    });
  } else if (instruction.text.starts_with("mul.f64")) {
    instruction.execute = lanewise<double, double>(std::multiplies());
  } else if (instruction.text.starts_with("fma.rn.f64")) {
    instruction.execute =
        lanewise<double, double, double>([](double a, double b, double c) { return std::fma(a, b, c); });
  } else if (instruction.type() == "f32") {
    instruction.execute = on_floats(instruction);
  } else if (!instruction.type().starts_with('f')) {
    instruction.execute = with_integer(instruction.type(), [&]<class T>(T) { return on_integers<T>(instruction); });
    if (instruction.execute == nullptr && instruction.parts.size() == 2) instruction.execute = on_bits(instruction);
  }
  return instruction.execute != nullptr;
}

}  // namespace emulator
