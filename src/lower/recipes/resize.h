#pragma once

#include "lower/kernel.h"
#include "ops/resize.h"

namespace anysize {

/// Of a dense list, such as the scales. It is empty if it was left out.
template <class T>
std::span<const T> elements_of(const Array& list) {
  return {list.as<const T>(), list.shape.empty() ? 0 : static_cast<std::size_t>(list.shape[0])};
}

/// A Resize of height and width. Its kernel's inputs are the picture as [N, C, H, W], and in host memory the node's
/// scales and sizes.
struct PictureResize {
  Resize op;
  /// Among the node's own axes. The width's is the next.
  int64_t height_axis = 2;
  /// Whether both pictures lie in planes, and not in pixels.
  bool planar = false;

  /// Of the height (0) or the width (1).
  AxisSampling sampling(const Launch& launch, int64_t which) const;
};

}  // namespace anysize
