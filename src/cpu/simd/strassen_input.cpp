// The left operands of Strassen's products, from pixels that are first brought to one size.
#include <bit>

#include "cpu/simd/math.h"
#include "cpu/simd/strassen.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// The largest power of two that each pixel's scaled channels reach: 0 if all are 0, and NaN if one is not finite.
template <int Count>
HWY_INLINE void find_pixel_scales(const StrassenInput& tile, int64_t first) {
  // The bits of magnitudes are in order, with NaN last.
  const hn::RebindToSigned<Floats> ints;
  hn::Vec<decltype(ints)> largest[Count];
  ANYSIZE_EACH(i) largest[i] = hn::Zero(ints);
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const float* const* pixels = tile.pixels + tap * tile.tap_stride + first;
    for (int64_t channel = 0; channel < tile.channels; channel += lanes) {
      const Vec scales = load(tile.channel_scales + tap * tile.channels + channel);
      ANYSIZE_EACH(i) largest[i] = hn::Max(largest[i], hn::BitCast(ints, hn::Abs(load(pixels[i] + channel) * scales)));
    }
  }
  ANYSIZE_EACH(i) {
    const auto power = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(ints, largest[i])) & 0x7F800000);
    // The reciprocal of the highest power would be denormal.
    tile.pixel_scales[first + i] =
        power < infinity ? std::min(power, 0x1p126F) : std::numeric_limits<float>::quiet_NaN();
  }
}

/// Of `Count` pairs together, whose stores are neighbours.
template <int Count>
HWY_INLINE void write_operands(const StrassenInput& tile, int64_t first) {
  float factors[2 * Count];
  for (int i = 0; i < 2 * Count; ++i)
    factors[i] = tile.pixel_scales[first + i] > 0 ? 1 / tile.pixel_scales[first + i] : 0;
  const int64_t operand_stride = tile.taps * tile.channels / 2 * tile_rows;
  float* to = tile.operands + first / 2 * lanes;
  const auto write = [&](Operand operand, const auto& value_of) ANYSIZE_INLINE_LAMBDA {
    Vec values[Count];
    ANYSIZE_EACH(i) values[i] = settled(value_of(i));
    ANYSIZE_EACH(i) store(values[i], to + operand * operand_stride + i * lanes);
  };
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const float* scales = tile.channel_scales + tap * tile.channels;
    const float* pixels[2 * Count];
    for (int i = 0; i < 2 * Count; ++i)
      pixels[i] = factors[i] > 0 ? tile.pixels[tap * tile.tap_stride + first + i] : tile.zeros;
    for (int64_t even = 0; even < tile.channels; even += 2 * lanes, to += tile_rows * lanes) {
      const Vec channel_scales[] = {load(scales + even), load(scales + even + lanes)};
      const auto read = [&](int pixel, int half) ANYSIZE_INLINE_LAMBDA {
        return load(pixels[pixel] + even + half * lanes) * channel_scales[half] * splat(factors[pixel]);
      };
      Vec top[Count];
      Vec bottom[Count];
      Vec sum[Count];
      ANYSIZE_EACH(i) bottom[i] = read(2 * i + 1, 0);
      write(a11, [&](int i) ANYSIZE_INLINE_LAMBDA { return top[i] = read(2 * i, 0); });
      write(a22, [&](int i) ANYSIZE_INLINE_LAMBDA { return sum[i] = read(2 * i + 1, 1); });
      write(s1, [&](int i) ANYSIZE_INLINE_LAMBDA { return sum[i] += bottom[i]; });
      write(s3, [&](int i) ANYSIZE_INLINE_LAMBDA { return top[i] - bottom[i]; });
      write(s2, [&](int i) ANYSIZE_INLINE_LAMBDA { return sum[i] -= top[i]; });
      write(a12, [&](int i) ANYSIZE_INLINE_LAMBDA { return top[i] = read(2 * i, 1); });
      write(s4, [&](int i) ANYSIZE_INLINE_LAMBDA { return top[i] - sum[i]; });
    }
  }
}

}  // namespace

void strassen_input(const StrassenInput& given) {
  const StrassenInput tile = given;
  constexpr int pairs = 2;
  for (int64_t first = 0; first < tile_pixels; first += 2 * pairs) {
    find_pixel_scales<2 * pairs>(tile, first);
    write_operands<pairs>(tile, first);
  }
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
