// What the vector kernels share. The build picks one Highway target for each compilation of this folder.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "cpu/simd/kernels.h"

/// Register tiles are arrays, which stay in registers only if every loop over them is unrolled.
#define ANYSIZE_UNROLL _Pragma("GCC unroll 32")
/// For a lambda that works on a register tile, which a call would force into memory.
#define ANYSIZE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr int64_t lanes = hn::MaxLanes(floats);

/// With 32 registers a tile is 6 x 4 vectors, and with 16 it is 6 x 2.
inline constexpr int widest_tile = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

HWY_INLINE Vec splat(float value) { return hn::Set(floats, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, floats, to); }

HWY_INLINE float total_of(Vec sums) { return hn::GetLane(hn::SumOfLanes(floats, sums)); }

/// The first `count` lanes, at least one, and zeros after them.
HWY_INLINE Vec load_some(const float* from, int64_t count) {
  if (count >= lanes) return load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(floats, count), floats, from);
#else
  HWY_ALIGN float part[lanes] = {};
  for (int64_t lane = 0; lane < lanes - 1; ++lane) part[lane] = lane < count ? from[lane] : 0;
  return load(part);
#endif
}

HWY_INLINE void store_some(Vec value, float* to, int64_t count) {
  if (count >= lanes) return store(value, to);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(floats, count), floats, to);
#else
  // AVX2's masked store is microcoded on AMD, and the others have none.
  HWY_ALIGN float part[lanes];
  store(value, part);
  int64_t done = 0;
  ANYSIZE_UNROLL
  for (int64_t piece = lanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to + done, part + done, piece * sizeof(float));
    done += piece;
  }
#endif
}

/// Calls `body(start, count)` for each vector of a row. `count` is the constant `lanes` for all but a short last one.
template <class Body>
HWY_INLINE void for_each_vector(int64_t length, const Body& body) {
  int64_t start = 0;
  for (; start + lanes <= length; start += lanes) body(start, lanes);
  if (start < length) body(start, length - start);
}

/// Applies a function of one vector to `count` floats.
template <class Compute>
HWY_INLINE void map(const float* x, float* to, int64_t count, const Compute& compute) {
  for (int64_t i = 0; i < count; i += lanes) store_some(compute(load_some(x + i, count - i)), to + i, count - i);
}

/// sum += a * b. Short of registers, GCC would write the sum over a factor and move it back. The moves are free only
/// while the core has no second thread to decode for.
HWY_INLINE void add_product(Vec& sum, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX2
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
  sum = Vec{raw};
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// The same for a factor in memory, in one instruction.
HWY_INLINE void add_product(Vec& sum, Vec a, const float* b) {
#if HWY_TARGET == HWY_AVX2
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+x"(raw) : "x"(a.raw), "m"(*reinterpret_cast<const __m256_u*>(b)));
  sum = Vec{raw};
#else
  add_product(sum, a, load(b));
#endif
}

/// Hides where a part of an address came from. The compiler would work it out again in the innermost loop, or far ahead
/// of its use and keep it on the stack.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Makes the compiler work it out here. It would wait until the value is needed, and spill what it is made of.
HWY_INLINE Vec settled(Vec value) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(value.raw));
#endif
  return value;
}

/// A line that another core has read must be taken from it first, which a prefetch for reading would not do.
HWY_INLINE void prefetch_to_write(const float* address) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Highway's targets do not name this instruction. The few processors with AVX2 that lack it pass over it.
  asm volatile("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Where either is NaN these give `b`, as x86 does by itself. Highway's own would drop the NaN on Arm.
HWY_INLINE Vec larger(Vec a, Vec b) { return HWY_ARCH_X86 ? hn::Max(a, b) : hn::IfThenElse(a > b, a, b); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return HWY_ARCH_X86 ? hn::Min(a, b) : hn::IfThenElse(a < b, a, b); }

HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return smaller(high, larger(low, x)); }

HWY_INLINE Vec leak(Vec x, Vec slope) { return hn::IfThenElse(x < splat(0), x * slope, x); }

/// Hard-swish's constants. A tile that has too few registers reads them through an `opaque` pointer.
inline constexpr struct HardGate { float slope = 1.0F / 6, shift = 0.5F, low = 0, high = 1; } hard_gate;

HWY_INLINE Vec hard_swish(Vec x) {
  const Vec gate = hn::MulAdd(x, splat(hard_gate.slope), splat(hard_gate.shift));
  return x * clamp(gate, splat(hard_gate.low), splat(hard_gate.high));
}

void unary(Function function, float alpha, float beta, const float* from, float* to, int64_t count);

// Each file fills in its own entries of the table.
void add_gemm(Kernels& table);
void add_sparse_gemm(Kernels& table);
void add_strassen(Kernels& table);
void add_strassen_input(Kernels& table);
void add_winograd(Kernels& table);
void add_depthwise(Kernels& table);
void add_pool(Kernels& table);
void add_pointwise(Kernels& table);
void add_angles(Kernels& table);
void add_resample(Kernels& table);
void add_copy(Kernels& table);
void add_cast(Kernels& table);
void add_reduce(Kernels& table);
void add_attention(Kernels& table);
void add_int8_gemm(Kernels& table);
void add_int8_lines(Kernels& table);

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
