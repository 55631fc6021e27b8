// Large float16 GEMMs on Hopper. Each of two groups of four warps multiplies straight from shared memory, and the
// next step's instructions are under way before the last ones end.
#include <cute/tensor.hpp>

#include "cuda/kernels/pipeline.cuh"

namespace anysize::cuda {

using namespace cute;

template <const Tile& tile, class Instruction>
ANYSIZE_INLINE void multiply_in_warp_groups(const GemmArguments& arguments) {
  const auto tiled_mma = make_tiled_mma(Instruction{}, Layout<Shape<_2, _1, _1>>{});
  const auto mma = tiled_mma.get_slice(threadIdx.x);
  const auto lines = [](int offset, auto count) {
    return make_tensor(make_smem_ptr(reinterpret_cast<half_t*>(shared_memory + offset)),
                       tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, make_shape(count, Int<step_bytes / 2>{})));
  };
  Tensor sums = partition_fragment_C(tiled_mma, Shape<Int<tile.rows>, Int<tile.columns>>{});
  clear(sums);

  // Two stages are in use, by this step and the one before. The others are being filled.
  constexpr int ahead = tile.stages - 2;
  const Share share(arguments, tile.rows, tile.columns);
  Pipeline<__half, tile> pipeline(arguments, share, tile.stages);
#pragma unroll 1
  for (int step = 0; step < ahead; ++step) pipeline.fetch_next();
  warpgroup_fence_operand(sums);
#pragma unroll 1
  for (int step = 0, stage = 0; step < share.steps; ++step, stage = pipeline.after(stage)) {
    wait_for_copies<ahead - 1>();
    // The tensor cores see what ordinary copies wrote only after this.
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    warpgroup_arrive();
    gemm(tiled_mma, mma.make_fragment_A(mma.partition_A(lines(stage, Int<tile.rows>{}))),
         mma.make_fragment_B(mma.partition_B(lines(stage + tile.rows * step_bytes, Int<tile.columns>{}))), sums);
    warpgroup_commit_batch();
    pipeline.fetch_next();
    warpgroup_wait<1>();
  }
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);

  using Padded = Layout<Shape<Int<tile.rows>, Int<tile.columns>>, Stride<Int<tile.columns + sums_padding>, _1>>;
  float* shared_sums = reinterpret_cast<float*>(shared_memory);
  __syncthreads();
  cute::copy(AutoVectorizingCopyWithAssumedAlignment<64>{}, sums,
             mma.partition_C(make_tensor(make_smem_ptr(shared_sums), Padded{})));
  __syncthreads();
  write_slab<__half, tile>(arguments, share, shared_sums);
}

ANYSIZE_KERNEL(hopper_128x256.threads, hopper_128x256.blocks)
hopper_fp16_128x256(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  multiply_in_warp_groups<hopper_128x256, SM90_64x256x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>>(arguments);
}

ANYSIZE_KERNEL(hopper_128x128.threads, hopper_128x128.blocks)
hopper_fp16_128x128(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  multiply_in_warp_groups<hopper_128x128, SM90_64x128x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>>(arguments);
}

}  // namespace anysize::cuda
