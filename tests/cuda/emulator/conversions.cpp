// Moves, and conversions between types.
#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "warp.h"

namespace emulator {
namespace {

using Half = std::uint16_t;
using anysize::float16_from;

template <class Part>
void unpack(Warp& warp, const Instruction& instruction, Mask mask) {
  for_each_lane(mask, [&](int lane) {
    const auto parts = warp.read<std::array<Part, 2>>(instruction.operands[2], lane);
    for (const int i : {0, 1}) warp.write(instruction.operands[i], lane, parts[i]);
  });
}

template <class Part>
Execute move_parts(const Instruction& instruction) {
  if (instruction.first_width == 2) return unpack<Part>;
  return lanewise<Part, Part>([](Part low, Part high) { return uint64_t{high} << (8 * sizeof(Part)) | low; });
}

Execute move(const Instruction& instruction) {
  if (instruction.operands.size() == 2) return lanewise<uint64_t>([](uint64_t bits) { return bits; });
  if (instruction.operands.size() != 3) return nullptr;
  return instruction.type() == "b32" ? move_parts<Half>(instruction) : move_parts<uint32_t>(instruction);
}

int saturated(float x) { return std::isnan(x) ? 0 : static_cast<int>(std::clamp<double>(x, -0x1p31, 0x1p31 - 1)); }

Execute from_float(const Instruction& instruction) {
  const auto is = [&](std::string_view form) { return instruction.text.starts_with(form); };
  if (is("cvt.rn.f16.f32")) return lanewise<float>([](float x) { return float16_from(x); });
  if (is("cvt.rn.f16x2.f32"))
    return lanewise<float, float>(
        [](float high, float low) { return uint32_t{float16_from(high)} << 16 | float16_from(low); });
  if (is("cvt.rna.tf32.f32")) {
    return lanewise<float>(
        [](float x) { return (std::bit_cast<uint32_t>(x) + (std::isfinite(x) ? 0x1000 : 0)) & 0xffffe000; });
  }
  if (is("cvt.rni.f32.f32")) return lanewise<float>([](float x) { return std::nearbyint(x); });
  if (is("cvt.rmi.f32.f32")) return lanewise<float>([](float x) { return std::floor(x); });
  if (is("cvt.rpi.f32.f32")) return lanewise<float>([](float x) { return std::ceil(x); });
  if (is("cvt.sat.f32.f32")) return lanewise<float>([](float x) { return x > 0 ? std::min(x, 1.0F) : 0; });
  if (is("cvt.f64.f32")) return lanewise<float>([](float x) { return double{x}; });
  if (is("cvt.rzi.s32.f32")) return lanewise<float>([](float x) { return saturated(x); });
  if (is("cvt.rni.s32.f32")) return lanewise<float>([](float x) { return saturated(std::nearbyint(x)); });
  if (is("cvt.rzi.s64.f32")) {
    // At this width a NaN gives the lowest number.
    return lanewise<float>([](float x) {
      return x >= 0x1p63F ? INT64_MAX : x > -0x1p63F ? static_cast<int64_t>(x) : INT64_MIN;
    });
  }
  return nullptr;
}

Execute convert(const Instruction& instruction) {
  const std::string& to = instruction.parts.end()[-2];
  if (instruction.type() == "f32") return from_float(instruction);
  if (instruction.type() == "f16")
    return to == "f32" ? lanewise<Half>([](Half x) { return anysize::float16_to_float(x); }) : nullptr;
  if (instruction.text.starts_with("cvt.rn.f32.f64"))
    return lanewise<double>([](double x) { return static_cast<float>(x); });
  if (to == "f64")
    return with_integer(instruction.type(),
                        []<class T>(T) { return lanewise<T>([](T x) { return static_cast<double>(x); }); });
  if (to.starts_with('f') ? to != "f32" : instruction.has("sat")) return nullptr;
  return with_integer(instruction.type(), [&]<class T>(T) {
    return to == "f32" ? lanewise<T>([](T x) { return static_cast<float>(x); }) : lanewise<T>([](T x) { return x; });
  });
}

}  // namespace

bool decode_conversion(Instruction& instruction) {
  if (instruction.name() == "mov") instruction.execute = move(instruction);
  if (instruction.name() == "cvt") instruction.execute = convert(instruction);
  return instruction.execute != nullptr;
}

}  // namespace emulator
