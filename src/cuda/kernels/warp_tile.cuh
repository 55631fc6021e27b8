// One warp's part of a GEMM's tile, on the tensor cores of Turing and Ampere.
#pragma once

#include "cuda/kernels/gemm.cuh"
#include "cuda/kernels/warp_mma.cuh"

namespace anysize::cuda {

template <class T, const Tile& tile, int WarpsDown>
class WarpTile {
 public:
  ANYSIZE_INLINE WarpTile() {
    const LaneChunk of_rows = chunk_of_rows();
    const LaneChunk of_columns = chunk_of_columns();
    own_row_ = pinned(swizzled(top() + of_rows.line, of_rows.chunk));
    own_column_ = pinned(swizzled(tile.rows + left() + of_columns.line, of_columns.chunk));
  }

  /// Adds the step that lies at this offset in shared memory.
  ANYSIZE_INLINE void multiply(int stage) {
    // The assembler interleaves these loads with the multiplications that do not wait for them.
    unrolled<step_chunks / 2>([&](int k) {
      const auto operand = [&](int own, int i) {
        // Under the swizzle, going on by whole pairs of chunks flips bits.
        return rounded(load_fragment(shared_memory + ((stage + own) ^ 2 * k * chunk_bytes) + 16 * i * step_bytes));
      };
      Fragment right[columns / 16];
      unrolled<columns / 16>([&](int j) { right[j] = operand(own_column_, j); });
      unrolled<rows / 16>([&](int i) {
        const Fragment left = operand(own_row_, i);
        unrolled<columns / 16>([&](int j) { multiply_fragments<T>(left, right[j], sums_[i] + 2 * j); });
      });
    });
  }

  /// All the threads of the block must call it.
  ANYSIZE_INLINE void write(const GemmArguments& arguments, const Share& share) const {
    constexpr int pitch = tile.columns + sums_padding;
    constexpr int slab_rows = tile.rows / tile.slabs;
    static_assert(slab_rows % rows == 0);
    float* const shared_sums = reinterpret_cast<float*>(shared_memory);
    float* const own =
        shared_sums + (top() % slab_rows + threadIdx.x % warp_threads / 4) * pitch + left() + threadIdx.x % 4 * 2;
#pragma unroll 1
    for (int slab = 0; slab < tile.slabs; ++slab) {
      __syncthreads();
      if (tile.slabs == 1 || top() / slab_rows == slab) {
        unrolled<rows / 8>([&](int i) {
          unrolled<columns / 8>([&](int j) {
            const float* pair = sums_[i / 2][j] + i % 2 * 2;
            *reinterpret_cast<float2*>(own + 8 * (i * pitch + j)) = {pair[0], pair[1]};
          });
        });
      }
      __syncthreads();
      write_slab<T, tile>(arguments, share, shared_sums, slab);
    }
  }

 private:
  static constexpr int rows = tile.rows / WarpsDown;
  static constexpr int columns = tile.columns / (tile.threads / warp_threads / WarpsDown);

  static ANYSIZE_INLINE int top() { return threadIdx.x / warp_threads % WarpsDown * rows; }
  static ANYSIZE_INLINE int left() { return threadIdx.x / warp_threads / WarpsDown * columns; }

  /// The instruction would cut a float's low bits off, which shrinks every sum a little.
  static ANYSIZE_INLINE Fragment rounded(Fragment fragment) {
    if constexpr (sizeof(T) == 4) {
      unrolled<4>([&](int i) {
        uint32_t& word = fragment.words[i];
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
      });
    }
    return fragment;
  }

  /// The offsets in a stage of the first chunks that this lane names.
  int own_row_;
  int own_column_;
  float sums_[rows / 16][columns / 8][4] = {};
};

}  // namespace anysize::cuda
