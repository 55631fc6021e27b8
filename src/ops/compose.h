// For operators that are built from other operators.
#pragma once

#include "graph/op.h"

namespace anysize {

/// Runs the shape rule of `op` on `inputs`, and gives its first output. What it requires, `node` requires.
Fact infer_part(const Op& op, const Inference& node, std::vector<const Fact*> inputs);

/// Runs the kernel of `op` into a float64 output of this shape.
Tensor run_part(const Op& op, std::vector<Tensor> inputs, Shape output);

/// Entry `i` of the result is entry `order[i]` of `shape`.
template <class Length>
std::vector<Length> reordered(const std::vector<Length>& shape, const Shape& order) {
  std::vector<Length> result;
  result.reserve(order.size());
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

/// A transposed copy: axis `i` of the result is axis `order[i]` of `tensor`.
Tensor permuted(const Tensor& tensor, const Shape& order);

/// The order that moves one of `rank` axes to another place.
Shape moving_axis(int64_t rank, int64_t from, int64_t to);

}  // namespace anysize
