// Reading a tensor's elements, whatever their type.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "anysize/tensor.h"

namespace anysize::cli {

inline bool holds_floats(DType t) {
  return t == DType::float32 || t == DType::float64 || t == DType::float16 || t == DType::bfloat16;
}

inline float from_float16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float beyond = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  const float magnitude = exponent == 31  ? beyond
                          : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                          : std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

/// Calls `visit` with each element in turn, as a float, a double, an int64_t or a uint64_t, whichever is exact.
template <class Visit>
void for_each_value(const Tensor& tensor, const Visit& visit) {
  const auto each = [&]<class Stored>(Stored /*type*/, auto widen) {
    const auto* elements = static_cast<const Stored*>(tensor.data());
    for (std::int64_t i = 0; i < tensor.size(); ++i) visit(widen(elements[i]));
  };
  const auto same = [](auto value) { return value; };
  const auto integer = [](std::int64_t value) { return value; };
  switch (tensor.dtype()) {
    case DType::float32: return each(float{}, same);
    case DType::float64: return each(double{}, same);
    case DType::float16: return each(std::uint16_t{}, from_float16);
    case DType::bfloat16:
      return each(std::uint16_t{}, [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    case DType::boolean:
    case DType::uint8: return each(std::uint8_t{}, integer);
    case DType::int8: return each(std::int8_t{}, integer);
    case DType::uint16: return each(std::uint16_t{}, integer);
    case DType::int16: return each(std::int16_t{}, integer);
    case DType::uint32: return each(std::uint32_t{}, integer);
    case DType::int32: return each(std::int32_t{}, integer);
    case DType::uint64: return each(std::uint64_t{}, same);
    case DType::int64: return each(std::int64_t{}, same);
  }
}

/// `tensor` itself if it is float32.
inline Tensor as_float32(const Tensor& tensor) {
  if (tensor.dtype() == DType::float32) return tensor;
  Tensor floats(DType::float32, tensor.shape());
  float* next = floats.values<float>().data();
  for_each_value(tensor, [&](auto value) { *next++ = static_cast<float>(value); });
  return floats;
}

}  // namespace anysize::cli
