// Counting and walking the elements of concrete shapes.
#pragma once

#include <span>

#include "anysize/tensor.h"
#include "base/arithmetic.h"

namespace anysize {

/// Throws if a length is negative or the product overflows.
int64_t element_count(std::span<const int64_t> shape);

/// The product of the lengths of axes `first` up to, and without, `last`.
inline int64_t element_count(const Shape& shape, int64_t first, int64_t last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

/// Row-major, in elements.
Shape dense_strides(std::span<const int64_t> shape);

/// The strides that read a dense tensor of `shape` as if it were broadcast to `rank` axes.
Shape broadcast_strides(std::span<const int64_t> shape, int64_t rank);

inline int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// Steps `index` on in row-major order. After the last element it returns false, with `index` back at zero.
inline bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Calls `visit(index, position)` for each element in row-major order.
template <class Visit>
void for_each_index(std::span<const int64_t> shape, Visit&& visit) {
  Shape index(shape.size(), 0);
  const int64_t count = element_count(shape);
  for (int64_t position = 0; position < count; ++position, next_index(index, shape)) {
    visit(static_cast<const Shape&>(index), position);
  }
}

/// Copies a box of elements between two strided arrays. Strides count elements, and may be zero or negative.
void copy_box(std::span<const int64_t> shape, std::size_t element_bytes, const void* from,
              std::span<const int64_t> from_strides, void* to, std::span<const int64_t> to_strides);

}  // namespace anysize
