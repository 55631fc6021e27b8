// Attention in float32 on the ordinary cores.
#pragma once

#include "cuda/kernels/attention.cuh"

namespace anysize::cuda {

template <int Width>
struct PlainProducts {
  using Operand = float;
  static constexpr int width = Width;
  static constexpr int block_keys = AttentionArguments::float_block_keys;
  static constexpr int pitch = Tokens<float, width, block_keys>::pitch;

  static ANYSIZE_INLINE void copy(float* to, const float* from, int bytes) {
    *reinterpret_cast<uint4*>(to) = load_chunk(from, bytes);
  }
  static ANYSIZE_INLINE void wait() {}
  static ANYSIZE_INLINE float exp(float x) { return expf(x); }

  static ANYSIZE_INLINE void score(const float* queries, const float* keys, int depth,
                                   float (&scores)[block_keys / 8][4]) {
    queries += threadIdx.x % warp_threads / 4 * pitch;
    keys += threadIdx.x % 4 * 2 * pitch;
#pragma unroll 1
    for (int at = 0; at < depth; at += 4) {
      const auto chunk = [&](const float* start, int row) {
        return *reinterpret_cast<const float4*>(start + row * pitch + at);
      };
      const float4 own[2] = {chunk(queries, 0), chunk(queries, 8)};
      unrolled<block_keys / 4>([&](int i) {
        const float4 key = chunk(keys, i / 2 * 8 + i % 2);
        unrolled<2>([&](int row) { add_products(scores[i / 2][2 * row + i % 2], own[row], key); });
      });
    }
  }

  /// Each of a row's four threads hands its weights to the others in turn.
  static ANYSIZE_INLINE void weigh(float (&weights)[block_keys / 8][4], const float* values,
                                   float (&results)[width / 8][4]) {
    values += threadIdx.x % 4 * 2;
#pragma unroll 1
    for (int group = 0; group < block_keys / 8; ++group) {
#pragma unroll 1
      for (int owner = 0; owner < 4; ++owner) {
        unrolled<2>([&](int key) {
          const float upper = __shfl_sync(whole_warp, weights[0][key], owner, 4);
          const float lower = __shfl_sync(whole_warp, weights[0][2 + key], owner, 4);
          const float* line = values + (8 * group + 2 * owner + key) * pitch;
          unrolled<width / 8>([&](int i) {
            const float2 value = *reinterpret_cast<const float2*>(line + 8 * i);
            unrolled<4>([&](int j) {
              results[i][j] = fmaf(j < 2 ? upper : lower, j % 2 == 0 ? value.x : value.y, results[i][j]);
            });
          });
        });
      }
      // The next group moves to the front, since registers cannot be indexed.
      unrolled<block_keys / 2 - 4>([&](int i) { weights[i / 4][i % 4] = weights[i / 4 + 1][i % 4]; });
    }
  }
};

ANYSIZE_KERNEL(AttentionArguments::threads) attention_fp32_32(ANYSIZE_ARGUMENTS AttentionArguments arguments) {
  attend<PlainProducts<32>>(arguments);
}

ANYSIZE_KERNEL(AttentionArguments::threads) attention_fp32_64(ANYSIZE_ARGUMENTS AttentionArguments arguments) {
  attend<PlainProducts<64>>(arguments);
}

}  // namespace anysize::cuda
