// Attention in float16 on the tensor cores. The scores and the softmax stay float32.
#pragma once

#include "cuda/kernels/async_copy.cuh"
#include "cuda/kernels/attention.cuh"
#include "cuda/kernels/warp_mma.cuh"

namespace anysize::cuda {

template <int Width>
struct TensorProducts {
  using Operand = __half;
  static constexpr int width = Width;
  static constexpr int block_keys = AttentionArguments::half_block_keys;
  static constexpr int pitch = Tokens<__half, width, block_keys>::pitch;

#if __CUDA_ARCH__ >= 800
  static ANYSIZE_INLINE void copy(__half* to, const __half* from, int bytes) { start_copy(to, from, bytes); }
  static ANYSIZE_INLINE void wait() {
    end_group_of_copies();
    wait_for_copies<0>();
  }
#else
  static ANYSIZE_INLINE void copy(__half* to, const __half* from, int bytes) {
    *reinterpret_cast<uint4*>(to) = load_chunk(from, bytes);
  }
  static ANYSIZE_INLINE void wait() {}
#endif

  /// It flushes what float16 would lose anyway.
  static ANYSIZE_INLINE float exp(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504F));
    return result;
  }

  static ANYSIZE_INLINE const __half* at(const __half* tokens, LaneChunk own) {
    return tokens + own.line * pitch + own.chunk * pack_length;
  }

  static ANYSIZE_INLINE void score(const __half* queries, const __half* keys, int /*depth*/,
                                   float (&scores)[block_keys / 8][4]) {
    unrolled<width / 16>([&](int k) {
      const Fragment rows = load_fragment(at(queries, chunk_of_rows()) + 16 * k);
      unrolled<block_keys / 16>([&](int i) {
        const Fragment columns = load_fragment(at(keys, chunk_of_columns()) + 16 * (i * pitch + k));
        multiply_fragments<__half>(rows, columns, scores + 2 * i);
      });
    });
  }

  /// Two groups of sums lie in a thread's registers just as a left operand does.
  static ANYSIZE_INLINE void weigh(const float (&weights)[block_keys / 8][4], const __half* values,
                                   float (&results)[width / 8][4]) {
    unrolled<block_keys / 16>([&](int k) {
      Fragment rows;
      unrolled<4>([&](int i) {
        const float* pair = weights[2 * k + i / 2] + i % 2 * 2;
        const __half2_raw narrow = __floats2half2_rn(pair[0], pair[1]);
        memcpy(&rows.words[i], &narrow, sizeof narrow);
      });
      unrolled<width / 16>([&](int i) {
        const Fragment columns = load_transposed_fragment(at(values, chunk_of_rows()) + 16 * (k * pitch + i));
        multiply_fragments<__half>(rows, columns, results + 2 * i);
      });
    });
  }
};

ANYSIZE_KERNEL(AttentionArguments::threads) attention_fp16_32(ANYSIZE_ARGUMENTS AttentionArguments arguments) {
  attend<TensorProducts<32>>(arguments);
}

ANYSIZE_KERNEL(AttentionArguments::threads) attention_fp16_64(ANYSIZE_ARGUMENTS AttentionArguments arguments) {
  attend<TensorProducts<64>>(arguments);
}

}  // namespace anysize::cuda
