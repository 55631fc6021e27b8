// What kind of number each element type is, and the two 16-bit float formats.
#pragma once

#include <cstdint>
#include <optional>

#include "anysize/tensor.h"

namespace anysize {

constexpr bool is_float(DType t) {
  return t == DType::float32 || t == DType::float64 || t == DType::float16 || t == DType::bfloat16;
}
constexpr bool is_unsigned(DType t) {
  return t == DType::uint8 || t == DType::uint16 || t == DType::uint32 || t == DType::uint64;
}
constexpr bool is_integer(DType t) { return !is_float(t) && t != DType::boolean; }

/// The type that ONNX numbers so, if anysize has it.
std::optional<DType> dtype_from_onnx(std::int64_t code);

/// The same, with a ModelError that names a type which anysize lacks.
DType supported_dtype(std::int64_t code);

/// Narrowing rounds to nearest, ties to even.
float float16_to_float(std::uint16_t bits);
std::uint16_t float16_from(double value);
float bfloat16_to_float(std::uint16_t bits);
std::uint16_t bfloat16_from(double value);

}  // namespace anysize
