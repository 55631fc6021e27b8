// Views: where a value's elements lie, as formulas.
//
// Layout is a matter of strides alone. Axes keep the model's order, so a channels-last image is still [N, C, H, W],
// with the strides [H*W*C, 1, W*C, C]. Transposing, slicing and most reshaping then cost nothing, and a producer can
// write straight into its part of a Concat.
#pragma once

#include <optional>
#include <vector>

#include "shape/expr.h"

namespace anysize {

using BufferId = int;

/// Axes from the outermost in memory to the innermost.
using Order = std::vector<int64_t>;

Order row_major(int64_t rank);

/// The same, but with the last two axes swapped.
Order column_major(int64_t rank);

/// Axis 1 innermost, and the others as they come.
Order channels_last(int64_t rank);

struct View {
  /// Negative for an input or output that a node leaves out.
  BufferId buffer = -1;
  DType dtype = DType::float32;
  Dims shape;
  /// In elements, as is `offset`. A stride may be zero or negative.
  Dims strides;
  Expr offset = 0;

  static View dense(BufferId buffer, DType dtype, Dims shape, const Order& order);

  int64_t rank() const { return ssize(shape); }
  bool is_dense(const Order& order) const;
  /// Whether neighbours along `axis` are neighbours in memory.
  bool is_contiguous_along(int64_t axis) const { return strides[axis] == 1 || shape[axis] == 1; }

  View permuted(const std::vector<int64_t>& axes) const;
  View sliced(int64_t axis, Expr start, Expr length, int64_t step = 1) const;
  /// With a new axis of length 1 at `axis`.
  View unsqueezed(int64_t axis) const;
  View broadcast_to(const Dims& target) const;
  /// Nothing where the elements would have to move.
  std::optional<View> reshaped(const Dims& target) const;
  /// The order closest to `current` in which a dense copy could be `reshaped(target)`.
  Order order_for_reshape(const Dims& target, const Order& current) const;

  bool operator==(const View& other) const = default;
};

}  // namespace anysize
