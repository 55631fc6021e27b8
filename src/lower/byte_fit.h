// How pictures of bytes become a model's input, as plain numbers from which a device can do it.
#pragma once

#include <vector>

#include "anysize/tensor.h"

namespace anysize {

struct ByteFit {
  /// Position `start + i` of a canvas is the sum over t below `width` of `weights[i * width + t]` times source pixel
  /// `first[i] + t`. The positions that `first` does not cover are filled.
  struct Axis {
    int64_t length = 0;
    int64_t start = 0;
    int64_t width = 1;
    std::vector<int64_t> first;
    std::vector<float> weights;
  };

  /// From one canvas of bytes to the next. Rows are blended first, and only the result is rounded.
  struct Pass {
    Axis rows;
    Axis columns;
  };

  /// Of the pictures: [count, height, width, channels].
  Shape pictures;
  /// Before the passes.
  bool makes_grey = false;
  std::vector<Pass> passes;
  int fill = 0;

  /// [channel, byte], in the input's type.
  Tensor table;
  bool swaps_red_and_blue = false;
  Shape input_shape;
  bool has_channels_last = false;
};

}  // namespace anysize
