// An item's place in several strided arrays that a kernel goes through in step.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace anysize::cuda {

/// Where an item lies along each loop. Along the first, it covers `width` elements.
class Position {
 public:
  ANYSIZE_INLINE Position(const Loops& loops, uint32_t item, int width) {
    unrolled<most_loops>([&](int i) { along[i] = i < loops.depth ? split_off(item, loops.counts[i]) : 0; });
    along[0] *= width;
    count = static_cast<int>(min(static_cast<int64_t>(width), loops.line_length - along[0]));
  }

  ANYSIZE_INLINE int64_t in(const Strided& array) const {
    int64_t offset = 0;
    unrolled<most_loops>([&](int i) { offset += along[i] * array.strides[i]; });
    return offset;
  }

  ANYSIZE_INLINE Pack read(const Strided& array) const { return load(array.start, in(array), array.strides[0], count); }

  ANYSIZE_INLINE void write(const Strided& array, const Pack& pack) const {
    store(array.start, in(array), array.strides[0], count, pack);
  }

  int along[most_loops];
  int count;
};

}  // namespace anysize::cuda
