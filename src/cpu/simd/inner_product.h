// Winograd's inner product, which takes two steps of a sum in one multiplication:
//   a1 b1 + a2 b2 = (a1 + b2) (a2 + b1) - a1 a2 - b1 b2.
// The last two terms are the excess. Its sums belong to a row or to a column alone, and are taken off at the end. That
// pays where a processor has adders beside its multipliers, and is exact enough where a and b are of one size.
#pragma once

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

/// It is compiled only where it has been measured to pay.
inline constexpr bool has_inner_product = HWY_TARGET == HWY_AVX2;

/// Two steps of the weights and of a row leave ten registers for sums.
inline constexpr int inner_product_rows = 5;

/// Two steps of a tile that is two vectors wide. The first vector is multiplied plainly, since pairing both would
/// make the adders the limit. Rows are `lanes` floats apart, and the weights are the first step's, then the second's.
HWY_INLINE void add_inner_products([[maybe_unused]] Vec (&sums)[2 * inner_product_rows],
                                   [[maybe_unused]] const float* inputs, [[maybe_unused]] const Vec (&weights)[4]) {
#if HWY_TARGET == HWY_AVX2
  // It takes every register, and left to itself the compiler spills a sum.
  __m256 a1;
  __m256 a2;
  // clang-format off
#define ANYSIZE_ROW(row, plain, paired)             \
  "vbroadcastss " #row "*32(%[inputs]), %[a1]\n"    \
  "vbroadcastss " #row "*32+4(%[inputs]), %[a2]\n"  \
  "vfmadd231ps %[plain1], %[a1], %" #plain "\n"     \
  "vfmadd231ps %[plain2], %[a2], %" #plain "\n"     \
  "vaddps %[b2], %[a1], %[a1]\n"                    \
  "vaddps %[b1], %[a2], %[a2]\n"                    \
  "vfmadd231ps %[a1], %[a2], %" #paired "\n"
  asm(ANYSIZE_ROW(0, 0, 1) ANYSIZE_ROW(1, 2, 3) ANYSIZE_ROW(2, 4, 5) ANYSIZE_ROW(3, 6, 7) ANYSIZE_ROW(4, 8, 9)
      : "+x"(sums[0].raw), "+x"(sums[1].raw), "+x"(sums[2].raw), "+x"(sums[3].raw), "+x"(sums[4].raw),
        "+x"(sums[5].raw), "+x"(sums[6].raw), "+x"(sums[7].raw), "+x"(sums[8].raw), "+x"(sums[9].raw),
        [a1] "=&x"(a1), [a2] "=&x"(a2)
      : [plain1] "x"(weights[0].raw), [b1] "x"(weights[1].raw), [plain2] "x"(weights[2].raw), [b2] "x"(weights[3].raw),
        [inputs] "r"(inputs), "m"(*reinterpret_cast<const float(*)[4 * lanes + 2]>(inputs)));
#undef ANYSIZE_ROW
  // clang-format on
#endif
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
