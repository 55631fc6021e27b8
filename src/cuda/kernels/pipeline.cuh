// For the GEMMs of Ampere and Hopper: a ring of steps in shared memory, filled by asynchronous copies.
#pragma once

#include "cuda/kernels/async_copy.cuh"
#include "cuda/kernels/gemm.cuh"

namespace anysize::cuda {

/// A stage holds the lines of one step, `swizzled`.
template <class T, const Tile& tile>
class Pipeline {
 public:
  static constexpr int stage_bytes = (tile.rows + tile.columns) * step_bytes;

  ANYSIZE_INLINE Pipeline(const GemmArguments& arguments, const Share& share, int stages)
      : gather_(arguments, share), steps_(share.steps), ring_bytes_(stages * stage_bytes) {}

  /// Stages go by their offsets in shared memory, from 0.
  ANYSIZE_INLINE int after(int stage) const { return stage + stage_bytes == ring_bytes_ ? 0 : stage + stage_bytes; }

  /// Makes one group of copies, which past the last step is empty, so that waiting can always count alike.
  ANYSIZE_INLINE void fetch_next() {
    static_assert(Fetcher::lines_per_pass % step_chunks == 0);
    unsigned char* first = shared_memory + stage_ + own_place_;
    if (step_ < steps_) {
      gather_.step(step_, [&](int pass, const T* from, auto amount) {
        start_copy(first + pass * Fetcher::lines_per_pass * step_bytes, from, amount);
      });
    }
    end_group_of_copies();
    ++step_;
    stage_ = after(stage_);
  }

 private:
  using Fetcher = Gather<T, tile>;

  Fetcher gather_;
  int own_place_ = pinned(swizzled(Fetcher::first_line(), Fetcher::own_chunk()));
  int steps_;
  int ring_bytes_;
  int step_ = 0;
  int stage_ = 0;
};

}  // namespace anysize::cuda
