// GEMMs in float32 on the ordinary cores, for any card; and the sum over the splits of any GEMM.
#pragma once

#include "cuda/kernels/gemm.cuh"

namespace anysize::cuda {

template <const Tile& tile>
ANYSIZE_INLINE void multiply_plainly(const GemmArguments& arguments) {
  using Fetcher = Gather<float, tile>;
  constexpr int own_rows = 8;
  constexpr int own_columns = 4;
  constexpr int threads_across = tile.columns / own_columns;
  constexpr int threads_down = tile.rows / own_rows;
  static_assert(threads_across * threads_down == tile.threads);
  // A line is padded by a chunk, so that the same chunk of neighbouring lines lies in other banks.
  const auto lines = reinterpret_cast<float4(*)[step_chunks + 1]>(shared_memory);
  const int row = threadIdx.x / threads_across;
  const int column = threadIdx.x % threads_across;

  const Share share(arguments, tile.rows, tile.columns);
  const auto place = [&](int pass) -> uint4& {
    return reinterpret_cast<uint4&>(
        lines[Fetcher::first_line() + pass * Fetcher::lines_per_pass][Fetcher::own_chunk()]);
  };
  float sums[own_rows][own_columns] = {};
  for_each_step_through_registers<float, tile>(arguments, share, place, [&] {
#pragma unroll 2
    for (int chunk = 0; chunk < step_chunks; ++chunk) {
      float4 weights[own_columns];
      unrolled<own_columns>([&](int j) { weights[j] = lines[tile.rows + column + j * threads_across][chunk]; });
      unrolled<own_rows>([&](int i) {
        const float4 a = lines[row + i * threads_down][chunk];
        unrolled<own_columns>([&](int j) { add_products(sums[i][j], a, weights[j]); });
      });
    }
  });

  const auto shared_sums = reinterpret_cast<float(*)[tile.columns + sums_padding]>(shared_memory);
  unrolled<own_rows>([&](int i) {
    unrolled<own_columns>(
        [&](int j) { shared_sums[row + i * threads_down][column + j * threads_across] = sums[i][j]; });
  });
  __syncthreads();
  write_slab<float, tile>(arguments, share, shared_sums[0]);
}

ANYSIZE_KERNEL(plain_128x64.threads, plain_128x64.blocks) fp32_128x64(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  multiply_plainly<plain_128x64>(arguments);
}

ANYSIZE_KERNEL(plain_64x32.threads, plain_64x32.blocks) fp32_64x32(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  multiply_plainly<plain_64x32>(arguments);
}

ANYSIZE_KERNEL(block_threads) finish_gemm(ANYSIZE_ARGUMENTS GemmArguments arguments) {
  uint32_t batch = item_of_thread();
  if (batch >= arguments.items) return;
  const int column = split_off(batch, arguments.pieces) * pack_length;
  const int row = split_off(batch, arguments.row_count);
  Pack sums = pack_of(0);
  for (uint32_t split = 0; split < arguments.splits.value; ++split) {
    const int64_t line = int64_t{batch * arguments.splits.value + split} * arguments.rows + row;
    add_scaled(sums, load_aligned(arguments.partial_sums + line * arguments.pieces.value * pack_length + column), 1);
  }
  const Piece piece = in_row(arguments, piece_of_columns(arguments, batch, column), row);
  store(arguments.output, piece, finish(arguments.epilogue, piece, sums),
        batch_offset(arguments, batch, arguments.output_batch_strides));
}

}  // namespace anysize::cuda
