// GEMMs and attention in float16 on the tensor cores of compute capability 7.5. It has no asynchronous copies, so the
// next step waits in registers.
#include "cuda/kernels/mma_attention.cuh"
#include "cuda/kernels/warp_tile.cuh"

namespace anysize::cuda {

template <const Tile& tile>
ANYSIZE_INLINE void multiply_through_registers(const GemmArguments& arguments) {
  using Fetcher = Gather<__half, tile>;
  static_assert(Fetcher::lines_per_pass % step_chunks == 0);
  const Share share(arguments, tile.rows, tile.columns);
  WarpTile<__half, tile, 2> own;
  auto* const lines = reinterpret_cast<uint4*>(shared_memory + swizzled(Fetcher::first_line(), Fetcher::own_chunk()));
  for_each_step_through_registers<__half, tile>(
      arguments, share, [&](int pass) -> uint4& { return lines[pass * Fetcher::lines_per_pass * step_chunks]; },
      [&] { own.multiply(0); });
  own.write(arguments, share);
}

ANYSIZE_KERNEL(turing_128x128.threads, turing_128x128.blocks)
turing_fp16_128x128(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  multiply_through_registers<turing_128x128>(arguments);
}

ANYSIZE_KERNEL(turing_64x64.threads, turing_64x64.blocks) turing_fp16_64x64(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  multiply_through_registers<turing_64x64>(arguments);
}

}  // namespace anysize::cuda
