#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/fail.h"

namespace anysize {
namespace {

struct OnnxType {
  std::string_view name;
  std::size_t bytes;  // 0 for a type that anysize lacks
};

// Indexed by ONNX's number for the type.
constexpr std::array<OnnxType, 27> onnx_types{{
    {"undefined", 0},      {"float32", 4},  {"uint8", 1},        {"int8", 1},           {"uint16", 2},
    {"int16", 2},          {"int32", 4},    {"int64", 8},        {"string", 0},         {"bool", 1},
    {"float16", 2},        {"float64", 8},  {"uint32", 4},       {"uint64", 8},         {"complex64", 0},
    {"complex128", 0},     {"bfloat16", 2}, {"float8e4m3fn", 0}, {"float8e4m3fnuz", 0}, {"float8e5m2", 0},
    {"float8e5m2fnuz", 0}, {"uint4", 0},    {"int4", 0},         {"float4e2m1", 0},     {"float8e8m0", 0},
    {"uint2", 0},          {"int2", 0},
}};

bool is_listed(std::int64_t code) { return code >= 0 && code < std::ssize(onnx_types); }

/// Rounds straight from double: going through float32 would round twice.
std::uint16_t narrow_to_16_bits(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = (2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) return static_cast<std::uint16_t>(sign | infinity | 1 << (fraction_bits - 1));
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) return static_cast<std::uint16_t>(sign | infinity);
  // The leading bit, or a carry out of the fraction, adds itself to the exponent field.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return static_cast<std::uint16_t>(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

}  // namespace

std::string_view name_of(DType dtype) { return onnx_types.at(static_cast<std::size_t>(dtype)).name; }
std::size_t size_of(DType dtype) { return onnx_types.at(static_cast<std::size_t>(dtype)).bytes; }

std::optional<DType> dtype_from_onnx(std::int64_t code) {
  if (!is_listed(code) || onnx_types[code].bytes == 0) return std::nullopt;
  return static_cast<DType>(code);
}

DType supported_dtype(std::int64_t code) {
  if (const auto dtype = dtype_from_onnx(code)) return *dtype;
  if (is_listed(code)) fail("the data type {} is not supported", onnx_types[code].name);
  fail("data type number {} is not one that anysize knows", code);
}

float float16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | magnitude << 13);
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + ((127U - 15U) << 23)));
  const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

float bfloat16_to_float(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::uint16_t float16_from(double value) { return narrow_to_16_bits(value, 10); }
std::uint16_t bfloat16_from(double value) { return narrow_to_16_bits(value, 7); }

}  // namespace anysize
