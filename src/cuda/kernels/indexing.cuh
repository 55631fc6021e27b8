// The gathers and the scatters.
#pragma once

#include "cuda/kernels/numbers.cuh"
#include "cuda/kernels/position.cuh"

namespace anysize::cuda {

ANYSIZE_KERNEL(block_threads) move_indexed(ANYSIZE_ARGUMENTS IndexArguments arguments) {
  using Task = IndexArguments::Task;
  const uint32_t item = item_of_thread();
  if (item >= arguments.loops.items) return;
  const Position position(arguments.loops, item, 1);
  const Pointer& listed = arguments.listed.start;
  const int64_t own = position.in(arguments.listed);
  const int64_t first_index = position.in(arguments.indices);
  int64_t place = position.in(arguments.indexed);
#pragma unroll 1
  for (int axis = 0; axis < arguments.depth; ++axis) {
    const int64_t length = arguments.lengths[axis];
    const int64_t index = load_integer(arguments.indices.start, first_index + axis * arguments.index_stride);
    if (index < -length || index >= length) {
      FailedCheck* const failed = arguments.failed_check;
      if (failed != nullptr && atomicMax(&failed->has_failed, 1) == 0) *failed = {1, arguments.check, index, length};
      if (arguments.task == Task::gather) store_number(listed, own, NAN);
      return;
    }
    place += (index < 0 ? index + length : index) * arguments.strides[axis];
  }
  if (arguments.task == Task::gather) {
    move_number(arguments.indexed.start, place, listed, own);
  } else if (arguments.task == Task::clear_claims) {
    arguments.claims[place] = 0;
  } else if (arguments.task == Task::claim) {
    atomicMax(arguments.claims + place, static_cast<int>(item));
  } else if (arguments.claims[place] == item) {
    move_number(listed, own, arguments.indexed.start, place);
  }
}

}  // namespace anysize::cuda
