// Which elements along one axis of an input a range of a node's output needs.
//
//   const Access rows{.kind = Access::Kind::window, .output_axis = 2, .length = 100, .extent = 3, .pad_before = 1};
//   rows.input_for({0, 10});  // {0, 11}
#pragma once

#include <vector>

#include "base/range.h"
#include "ops/resize_sampling.h"

namespace anysize::tiling {

/// A range along each axis.
using Box = std::vector<Range>;

struct Access {
  enum class Kind {
    /// All of the axis, for any output.
    whole,
    same,
    /// Each `block` outputs come from their own `stride` inputs, as in a pixel shuffle or a reshape.
    scaled,
    /// Output `o` reads `extent` elements from `o * stride - pad_before` on, as far as they exist.
    window,
    /// Input `i` adds to `extent` outputs from `i * stride - pad_before` on.
    transposed,
    /// Output `o` is input `o * stride - pad_before`. The stride may be negative.
    sliced,
    /// The input lies in the output from `pad_before` on, and the pads are made from `extent` elements at its ends.
    padded,
    /// The input lies in the output from `pad_before` on, between others. Some ranges need none of it.
    joined,
    resampled,
  };

  Kind kind = Kind::whole;
  int64_t output_axis = -1;
  /// Of the input's axis.
  int64_t length = 0;
  int64_t stride = 1;
  int64_t extent = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t block = 1;
  AxisSampling sampling;

  /// Whether the node can compute only some ranges, such as whole blocks.
  bool may_widen() const;
  /// The least range that the node can compute and that holds `outputs`.
  Range widened(Range outputs) const;
  /// `outputs` is not empty, and has been widened.
  Range input_for(Range outputs) const;
};

}  // namespace anysize::tiling
