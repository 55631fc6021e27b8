// Copies to shared memory that run behind the thread, on compute capability 8.0 and later.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace anysize::cuda {

/// Fills the rest of the chunk with zeros. CUTLASS's copies take a whole chunk or none, and a pixel's last chunk may be
/// partly filled.
ANYSIZE_INLINE void start_copy(void* to, const void* from, int bytes) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
}

/// The whole chunk or only zeros, which takes the card one instruction where a length takes six.
ANYSIZE_INLINE void start_copy(void* to, const void* from, bool exists) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile(
      "{ .reg .pred is_ignored; setp.eq.u32 is_ignored, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, is_ignored; "
      "}" ::"r"(address),
      "l"(from), "r"(static_cast<uint32_t>(exists))
      : "memory");
}

ANYSIZE_INLINE void end_group_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// For all of this thread's groups but the last `Pending`.
template <int Pending>
ANYSIZE_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace anysize::cuda
