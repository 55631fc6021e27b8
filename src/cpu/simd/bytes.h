// Bytes in and out of 32-bit lanes.
#pragma once

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

using Ints = hn::RebindToSigned<Floats>;
using IntVec = hn::Vec<Ints>;
inline constexpr Ints ints;
/// One byte for each lane.
inline constexpr hn::Rebind<uint8_t, Floats> lane_bytes;

HWY_INLINE IntVec load_bytes(const uint8_t* from) { return hn::PromoteTo(ints, hn::LoadU(lane_bytes, from)); }

HWY_INLINE IntVec load_some_bytes(const uint8_t* from, int64_t count) {
  if (count >= lanes) return load_bytes(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::PromoteTo(ints, hn::MaskedLoad(hn::FirstN(lane_bytes, count), lane_bytes, from));
#else
  std::uint64_t word = 0;
  for (int64_t i = 0; i < count; ++i) word |= std::uint64_t{from[i]} << (8 * i);
  return load_bytes(reinterpret_cast<const uint8_t*>(&word));
#endif
}

/// The low byte of each of the first `count` lanes.
HWY_INLINE void store_some_bytes(IntVec value, std::byte* to, int64_t count) {
  const auto bytes = hn::TruncateTo(lane_bytes, hn::BitCast(hn::RebindToUnsigned<Floats>(), value));
  auto* place = reinterpret_cast<uint8_t*>(to);
  if (count >= lanes) return hn::StoreU(bytes, lane_bytes, place);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(bytes, hn::FirstN(lane_bytes, count), lane_bytes, place);
#else
  std::uint64_t word = 0;
  hn::StoreU(bytes, lane_bytes, reinterpret_cast<uint8_t*>(&word));
  for (int64_t i = 0; i < count; ++i, word >>= 8) place[i] = static_cast<uint8_t>(word);
#endif
}

/// An Encoding of bytes or floats, in registers.
class Encoder {
 public:
  HWY_INLINE explicit Encoder(const Encoding& encoding)
      : low_(splat(encoding.low)),
        high_(splat(encoding.high)),
        zero_point_(hn::Set(ints, encoding.zero_point)),
        to_bytes_(encoding.kind == Encoding::Kind::bytes) {}

  /// Writes elements `start` onwards of the array at `to`.
  HWY_INLINE void write(Vec value, std::byte* to, int64_t start, int64_t count) const {
    if (!to_bytes_) return store_some(clamp(value, low_, high_), reinterpret_cast<float*>(to) + start, count);
    // NaN takes the lowest level. Adding 1.5 * 2^23 rounds to even, and leaves the integer in the low bits.
    const Vec inside = hn::Min(hn::IfThenElse(value > low_, value, low_), high_);
    store_some_bytes(hn::BitCast(ints, inside + splat(0x1.8p23F)) + zero_point_, to + start, count);
  }

 private:
  Vec low_;
  Vec high_;
  IntVec zero_point_;
  bool to_bytes_;
};

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
