// The loops of the kernels that go through several strided arrays in step.
#pragma once

#include <algorithm>

#include "cuda/operands.h"
#include "lower/recipes/loop_nest.h"

namespace anysize::cuda {

using Nest = LoopNest<FusedElementwiseArguments::most_inputs + 1>;

/// The loops of a nest that one launch takes. The host goes round the others, which is rare.
class LaunchLoops {
 public:
  /// An item is `width` elements of the first loop by `height` of the second.
  LaunchLoops(const Nest& nest, int width, int height) : nest_(nest) {
    loops.depth = static_cast<int>(std::min<int64_t>(nest.count(), most_loops));
    loops.line_length = narrowed(nest[0].length);
    int64_t items = 1;
    for (int i = 0; i < loops.depth; ++i) {
      loops.counts[i] = divisor_of(ceil_div(nest[i].length, i == 0 ? width : i == 1 ? height : 1));
      items = narrowed(items * loops.counts[i].value);
    }
    loops.items = static_cast<uint32_t>(items);
  }

  int64_t launches() const { return nest_.trips(loops.depth); }

  Strided strided(const Array& array, std::size_t which, int64_t launch) const {
    Strided result = {pointer_to(array)};
    result.start.data = array.as<std::byte>() + nest_.offsets(loops.depth, launch)[which] * ssize_of(array.dtype);
    for (int i = 0; i < loops.depth; ++i) result.strides[i] = nest_[i].strides[which];
    return result;
  }

  Loops loops;

 private:
  static int64_t ssize_of(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

  const Nest& nest_;
};

}  // namespace anysize::cuda
