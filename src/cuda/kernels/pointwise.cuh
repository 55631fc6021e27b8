// Copies, changes of layout and fused elementwise operations, over any strides.
#pragma once

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/position.cuh"

namespace anysize::cuda {

ANYSIZE_KERNEL(block_threads) copy(ANYSIZE_ARGUMENTS CopyArguments arguments) {
  if (item_of_thread() >= arguments.loops.items) return;
  const Position position(arguments.loops, item_of_thread(), pack_length);
  position.write(arguments.to, position.read(arguments.from));
}

/// The target is contiguous along the first loop and the source along the second.
ANYSIZE_KERNEL(block_threads) transpose(ANYSIZE_ARGUMENTS CopyArguments arguments) {
  constexpr int side = CopyArguments::tile;
  __shared__ float tile[side][side + 1];
  const auto& [loops, second_length, to, from] = arguments;
  Position corner(loops, blockIdx.x, side);
  corner.along[1] *= side;
  const int64_t lines = second_length - corner.along[1];
  const int lane = threadIdx.x % side;

  for (int first = threadIdx.x / side; first < corner.count && lane < lines; first += block_threads / side) {
    tile[first][lane] = load(from.start, corner.in(from) + first * from.strides[0] + lane * from.strides[1]);
  }
  __syncthreads();
  for (int second = threadIdx.x / side; second < side && second < lines && lane < corner.count;
       second += block_threads / side) {
    store(to.start, corner.in(to) + lane * to.strides[0] + second * to.strides[1], tile[lane][second]);
  }
}

ANYSIZE_KERNEL(block_threads) fused_elementwise(ANYSIZE_ARGUMENTS FusedElementwiseArguments arguments) {
  if (item_of_thread() >= arguments.loops.items) return;
  const Position position(arguments.loops, item_of_thread(), pack_length);
  // Most instructions read only inputs and the latest result. The few others go through local memory.
  Pack latest = pack_of(0);
  Pack kept[FusedElementwiseArguments::most_instructions];
#pragma nv_diag_suppress used_before_set
  const auto value = [&](int term) {
    if (term == FusedElementwiseArguments::latest) return latest;
    if (term < FusedElementwiseArguments::latest) return position.read(arguments.inputs[term]);
    return kept[term - FusedElementwiseArguments::first_kept];
  };
#pragma unroll 1
  for (int i = 0; i < arguments.length; ++i) {
    const auto& [operation, a, b, is_kept] = arguments.instructions[i];
    const Pack first = value(a);
    latest = operation.math < Math::add ? apply(operation, first) : apply(operation.math, first, value(b));
    if (is_kept) kept[i] = latest;
  }
  position.write(arguments.output, latest);
}

}  // namespace anysize::cuda
