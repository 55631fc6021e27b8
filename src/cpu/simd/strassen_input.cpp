// The left operands of Strassen's products, from pixels that are first brought to one size.
#include <bit>

#include "cpu/simd/math.h"
#include "cpu/simd/strassen.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Calls `visit(i, vector)` for the scaled channels of `Count` pixels.
template <int Count, class Visit>
HWY_INLINE void for_each_scaled(const StrassenInput& tile, int64_t first, const Visit& visit) {
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const float* const* pixels = tile.pixels + tap * tile.tap_stride + first;
    for (int64_t channel = 0; channel < tile.channels; channel += lanes) {
      const Vec scales = load(tile.channel_scales + tap * tile.channels + channel);
      ANYSIZE_EACH(i) visit(i, load(pixels[i] + channel) * scales);
    }
  }
}

HWY_INLINE void add_fourth_power(Vec& sum, Vec x) {
  const Vec square = x * x;
  add_product(sum, square, square);
}

/// Rounds down, and keeps to powers whose reciprocals are no denormals.
HWY_INLINE float power_of_two_below(float size) {
  return std::clamp(std::bit_cast<float>(std::bit_cast<uint32_t>(size) & 0x7F800000), 0x1p-126F, 0x1p126F);
}

/// Only its exponent is right. The bits of a float are close to its logarithm.
HWY_INLINE float rough_fourth_root(float x) {
  constexpr auto one = std::bit_cast<int32_t>(1.0F);
  return std::bit_cast<float>(one + ((std::bit_cast<int32_t>(x) - one) >> 2));
}

/// A pixel's size is the fourth root of its mean fourth power. By the largest channel, most would drown in the excess
/// of the weights; by the mean square, two large neighbours would make an excess that drowns the result.
HWY_INLINE float scale_for(const StrassenInput& tile, float fourth_powers, float unit) {
  const float size = rough_fourth_root(fourth_powers / static_cast<float>(tile.taps * tile.channels));
  // Balanced weights are a little below 1, and so will the pixel be.
  return power_of_two_below(2 * size * unit);
}

/// For a pixel whose fourth powers are beyond the floats: 0 if all channels are 0, and NaN if one is not finite.
HWY_NOINLINE float extreme_scale(StrassenInput tile, int64_t pixel) {
  // The bits of magnitudes are in order, with NaN last.
  const hn::RebindToSigned<Floats> ints;
  auto bits = hn::Zero(ints);
  for_each_scaled<1>(tile, pixel, [&](int, Vec x) HWY_ATTR { bits = hn::Max(bits, hn::BitCast(ints, hn::Abs(x))); });
  const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(ints, bits)));
  if (largest == 0) return 0;
  if (!(largest < infinity)) return std::numeric_limits<float>::quiet_NaN();
  const float unit = power_of_two_below(largest);
  Vec sum = splat(0);
  for_each_scaled<1>(tile, pixel, [&](int, Vec x) HWY_ATTR { add_fourth_power(sum, x * splat(1 / unit)); });
  return scale_for(tile, total_of(sum), unit);
}

template <int Count>
HWY_INLINE void find_pixel_scales(const StrassenInput& tile, int64_t first) {
  Vec sums[Count];
  ANYSIZE_EACH(i) sums[i] = splat(0);
  for_each_scaled<Count>(tile, first, [&](int i, Vec x) ANYSIZE_INLINE_LAMBDA { add_fourth_power(sums[i], x); });
  float totals[Count];
  ANYSIZE_EACH(i) totals[i] = total_of(sums[i]);
  for (int i = 0; i < Count; ++i) {
    const bool is_in_range = totals[i] > 0x1p-100F && totals[i] < infinity;
    tile.factors[first + i].scale = is_in_range ? scale_for(tile, totals[i], 1) : extreme_scale(tile, first + i);
  }
}

/// From the sums of each operand's products with its neighbouring lanes, which count each twice.
HWY_INLINE void write_excess(const Vec (&of)[strassen_products], StrassenPixel* pair) {
  const Vec u2 = of[a11] + of[s2];
  const Vec u3 = u2 + of[s1];
  pair[0].excess[0] = total_of(of[a11] + of[a12]) / 2;
  pair[0].excess[1] = total_of(u3 + of[s4]) / 2;
  pair[1].excess[0] = total_of(u2 + of[a22] + of[s3]) / 2;
  pair[1].excess[1] = total_of(u3 + of[s3]) / 2;
}

/// Of `Count` pairs together, whose stores are neighbours.
template <int Count, bool UsesAdders>
HWY_INLINE void write_operands(const StrassenInput& tile, int64_t first) {
  static_assert(Count == 1 || !UsesAdders);
  constexpr int64_t rows = pairs_in_a_tile(UsesAdders);
  StrassenPixel* factors = tile.factors + first;
  float reciprocals[2 * Count];
  for (int i = 0; i < 2 * Count; ++i) reciprocals[i] = factors[i].scale > 0 ? 1 / factors[i].scale : 0;
  const int64_t operand_stride = tile.taps * tile.channels / 2 * rows;
  float* to = tile.operands + first / 2 * lanes;
  Vec excess[strassen_products];
  ANYSIZE_UNROLL
  for (Vec& sum : excess) sum = settled(splat(0));
  const auto write = [&](Operand operand, const auto& value_of) ANYSIZE_INLINE_LAMBDA {
    Vec values[Count];
    ANYSIZE_EACH(i) values[i] = settled(value_of(i));
    ANYSIZE_EACH(i) store(values[i], to + operand * operand_stride + i * lanes);
    if constexpr (UsesAdders) {
      add_product(excess[operand], values[0], hn::Reverse2(floats, values[0]));
      excess[operand] = settled(excess[operand]);
    }
  };
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const float* scales = tile.channel_scales + tap * tile.channels;
    const float* pixels[2 * Count];
    for (int i = 0; i < 2 * Count; ++i)
      pixels[i] = reciprocals[i] > 0 ? tile.pixels[tap * tile.tap_stride + first + i] : tile.zeros;
    for (int64_t even = 0; even < tile.channels; even += 2 * lanes, to += rows * lanes) {
      const Vec channel_scales[] = {load(scales + even), load(scales + even + lanes)};
      const auto read = [&](int pixel, int half) ANYSIZE_INLINE_LAMBDA {
        return load(pixels[pixel] + even + half * lanes) * channel_scales[half] * splat(reciprocals[pixel]);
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
  if constexpr (UsesAdders) write_excess(excess, factors);
}

template <bool UsesAdders>
void strassen_input(const StrassenInput& given) {
  const StrassenInput tile = given;
  constexpr int pairs = pairs_in_a_tile(UsesAdders);
  for (int first = 0; first < 2 * pairs; first += pairs) find_pixel_scales<pairs>(tile, first);
  // The excess takes the registers of a second pair.
  constexpr int together = UsesAdders ? 1 : 2;
  for (int64_t pair = 0; pair < pairs; pair += together) write_operands<together, UsesAdders>(tile, 2 * pair);
}

}  // namespace

void add_strassen_input(Kernels& table) {
  table.strassen.input = strassen_input<false>;
  table.strassen_for_spare_adders.input = strassen_input<has_inner_product>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
