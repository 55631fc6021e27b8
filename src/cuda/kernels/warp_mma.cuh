// The tensor cores as one warp drives them, through CUTLASS's atoms: 16 rows by 8 columns, two chunks deep.
#pragma once

#include <cute/arch/util.hpp>
// These need the one above.
#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/mma_sm75.hpp>
#include <cute/arch/mma_sm80.hpp>

#include "cuda/kernels/elements.cuh"

namespace anysize::cuda {

/// Four blocks of eight chunks in shared memory. Each lane names one chunk, and gets a word of each block.
struct Fragment {
  uint32_t words[4];
};

ANYSIZE_INLINE Fragment load_fragment(const void* chunk) {
  Fragment loaded;
  auto& [a, b, c, d] = loaded.words;
  cute::SM75_U32x4_LDSM_N::copy(*static_cast<const cute::uint128_t*>(chunk), a, b, c, d);
  return loaded;
}

ANYSIZE_INLINE Fragment load_transposed_fragment(const void* chunk) {
  Fragment loaded;
  auto& [a, b, c, d] = loaded.words;
  cute::SM75_U16x8_LDSM_T::copy(*static_cast<const cute::uint128_t*>(chunk), a, b, c, d);
  return loaded;
}

/// The chunk that a lane names, of 16 lines by two chunks.
struct LaneChunk {
  int line;
  int chunk;
};

/// For the left operand, and for a right one that is loaded transposed.
ANYSIZE_INLINE LaneChunk chunk_of_rows() {
  return {static_cast<int>(threadIdx.x % 16), static_cast<int>(threadIdx.x / 16 % 2)};
}
ANYSIZE_INLINE LaneChunk chunk_of_columns() {
  return {static_cast<int>(threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8), static_cast<int>(threadIdx.x / 8 % 2)};
}

/// Adds 16 rows times 16 columns to two groups of sums. Operands of four bytes are tf32.
template <class T>
ANYSIZE_INLINE void multiply_fragments(const Fragment& rows, const Fragment& columns, float (*sums)[4]) {
  const auto& a = rows.words;
  unrolled<2>([&](int group) {
    const uint32_t* b = columns.words + 2 * group;
    float* s = sums[group];
#if __CUDA_ARCH__ >= 800
    using Atom =
        std::conditional_t<sizeof(T) == 2, cute::SM80_16x8x16_F32F16F16F32_TN, cute::SM80_16x8x8_F32TF32TF32F32_TN>;
    Atom::fma(s[0], s[1], s[2], s[3], a[0], a[1], a[2], a[3], b[0], b[1], s[0], s[1], s[2], s[3]);
#else
    static_assert(sizeof(T) == 2);
    unrolled<2>([&](int k) {
      cute::SM75_16x8x8_F32F16F16F32_TN::fma(s[0], s[1], s[2], s[3], a[2 * k], a[2 * k + 1], b[k], s[0], s[1], s[2],
                                             s[3]);
    });
#endif
  });
}

}  // namespace anysize::cuda
