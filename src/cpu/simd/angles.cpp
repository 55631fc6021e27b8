// Sines and cosines. Highway's hold only up to some angle, and the C library takes the lanes beyond it.
#include <cmath>

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

template <bool IsSine>
void waves(const float* from, float* to, int64_t length) {
  constexpr float largest_angle = 39000;
  for (int64_t first = 0; first < length; first += lanes) {
    const Vec x = load_some(from + first, length - first);
    store_some(IsSine ? hn::Sin(floats, x) : hn::Cos(floats, x), to + first, length - first);
    if (HWY_LIKELY(hn::AllTrue(floats, hn::Abs(x) < splat(largest_angle)))) continue;
    for (int64_t i = first; i < std::min(first + lanes, length); ++i) {
      if (!(std::abs(from[i]) < largest_angle)) to[i] = IsSine ? std::sin(from[i]) : std::cos(from[i]);
    }
  }
}

}  // namespace

void add_angles(Kernels& table) {
  table.sines = waves<true>;
  table.cosines = waves<false>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
