#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Applies `convert(from, to)`, which does a whole vector, to a row. A short last vector goes through the stack.
template <class From, class To, class Convert>
HWY_INLINE void cast_row(const void* source, void* target, int64_t count, const Convert& convert) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) convert(from + i, to + i);
  if (i == count) return;
  From rest[lanes] = {};
  To result[lanes];
  std::memcpy(rest, from + i, (count - i) * sizeof(From));
  convert(rest, result);
  std::memcpy(to + i, result, (count - i) * sizeof(To));
}

void widen_bytes(const void* source, void* target, int64_t count) {
  cast_row<std::uint8_t, float>(source, target, count, [](const std::uint8_t* from, float* to) HWY_ATTR {
    const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), from);
    store(hn::ConvertTo(floats, hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes)), to);
  });
}

// Elsewhere Highway emulates these two, without infinities or rounding.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#define ANYSIZE_HAS_HALVES
using Half = hwy::float16_t;
constexpr hn::Rebind<Half, Floats> halves;

void widen_halves(const void* source, void* target, int64_t count) {
  cast_row<Half, float>(source, target, count, [](const Half* from, float* to) HWY_ATTR {
    store(hn::PromoteTo(floats, hn::LoadU(halves, from)), to);
  });
}

void narrow_to_halves(const void* source, void* target, int64_t count) {
  cast_row<float, Half>(source, target, count, [](const float* from, Half* to) HWY_ATTR {
    hn::StoreU(hn::DemoteTo(halves, load(from)), halves, to);
  });
}
#endif

}  // namespace

void add_cast(Kernels& table) {
  table.widen_bytes = widen_bytes;
#ifdef ANYSIZE_HAS_HALVES
  table.widen_halves = widen_halves;
  table.narrow_to_halves = narrow_to_halves;
#endif
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
