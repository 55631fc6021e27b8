// GEMMs and attention on the tensor cores of compute capability 8.0 and later.
#include "cuda/kernels/mma_attention.cuh"
#include "cuda/kernels/pipeline.cuh"
#include "cuda/kernels/warp_tile.cuh"

namespace anysize::cuda {

template <class T, const Tile& tile, int WarpsDown>
ANYSIZE_INLINE void multiply_in_warps(const GemmArguments& arguments) {
  static_assert(tile.stages <= 4);
  // The card decides how many fit, so one kernel serves them all.
  const int stages = arguments.stages;
  const Share share(arguments, tile.rows, tile.columns);
  Pipeline<T, tile> pipeline(arguments, share, stages);
  WarpTile<T, tile, WarpsDown> own;
  int stage = 0;
#pragma unroll 1
  for (int step = 1 - stages; step < share.steps; ++step) {
    // After the barrier this step has arrived, and nobody still reads the stage that is filled next.
    wait_for_copies<tile.stages - 2>();
    if (tile.stages > 3 && stages == 3) wait_for_copies<1>();
    if (stages == 2) wait_for_copies<0>();
    __syncthreads();
    pipeline.fetch_next();
    if (step < 0) continue;
    own.multiply(stage);
    stage = pipeline.after(stage);
  }
  own.write(arguments, share);
}

#define ANYSIZE_GEMM(name, type, tile, warps_down)                                            \
  ANYSIZE_KERNEL(tile.threads, tile.blocks) name(ANYSIZE_ARGUMENTS GemmArguments arguments) { \
    multiply_in_warps<type, tile, warps_down>(arguments);                                     \
  }

ANYSIZE_GEMM(fp16_128x128, __half, ampere_128x128, 2)
ANYSIZE_GEMM(fp16_128x64, __half, ampere_128x64, 2)
ANYSIZE_GEMM(fp16_128x32, __half, ampere_128x32, 4)
ANYSIZE_GEMM(fp16_64x64, __half, ampere_64x64, 2)
ANYSIZE_GEMM(tf32_128x128, float, ampere_128x128, 2)
ANYSIZE_GEMM(tf32_64x64, float, ampere_64x64, 2)

}  // namespace anysize::cuda
