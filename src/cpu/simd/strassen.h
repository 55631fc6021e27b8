// One level of Strassen's method, in Winograd's form: seven products of half the rows, depth and columns, not eight.
//
// The halves of A are a pair's two pixels, and the even and odd vectors of their channels. With
//   S1 = A21 + A22   S2 = S1 - A11   S3 = A11 - A21   S4 = A12 - S2
//   T2 = B22 - B12 + B11   T1 = B22 - T2   T3 = T2 - B11   T4 = B21 - T2
//   U1 = A11 B11   U2 = U1 + S2 T2   U3 = U2 + S1 T1   V = S3 T3
// the result is
//   C11 = U1 + A12 B21   C12 = U3 + S4 B22   C21 = U2 + A22 T4 + V   C22 = U3 + V.
// T1, T3 and T4 are made as they are needed, so the weights take no more memory than a plain GEMM's.
//
// Where a processor has spare adders, the products use the inner product of inner_product.h.
#pragma once

#include "cpu/simd/inner_product.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

/// In the order of their products, so that they are read as one stream.
enum Operand { a11, s2, s1, s4, a12, s3, a22 };
static_assert(a22 + 1 == strassen_products);

constexpr int pairs_in_a_tile(bool uses_adders) { return uses_adders ? inner_product_rows : tile_rows; }

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
