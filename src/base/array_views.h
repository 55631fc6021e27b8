// Sliced arrays that are made from memory, from files, and from one another. None copies anything until it is read:
//
//   const SlicedArray planes = with_unit_axes(in_memory(output), {3, 480, 640});
//   const Tensor corner = read_piece(transposed(planes, {1, 2, 0}), {0, 0, 0}, {16, 16, 3});
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "anysize/sliced_array.h"

namespace anysize {

class ThreadPool;

/// Throws if that overflows.
std::size_t bytes_in(DType dtype, const Shape& shape);

/// Throws a ShapeError unless the piece is a part of an array of this type and shape.
void expect_piece(DType dtype, const Shape& shape, const Shape& start, const Tensor& piece);

Tensor read_piece(const SlicedArray& array, const Shape& start, Shape shape);
Tensor read_whole(const SlicedArray& array);

/// It shares the tensor's elements, to read and to write. A `pool` shares out the copying, and must outlive it.
SlicedArray in_memory(Tensor tensor, const ThreadPool* pool = nullptr);

using ReadAt = std::function<void(std::size_t offset, std::span<std::byte> into)>;
using WriteAt = std::function<void(std::size_t offset, std::span<const std::byte> bytes)>;

/// Elements that lie in row-major order, as in a file. There is a call for each run of adjacent elements in a piece.
SlicedArray in_row_major(DType dtype, const Shape& shape, ReadAt read, WriteAt write = {},
                         const ThreadPool* pool = nullptr);

// These three can only be read.

SlicedArray cropped(SlicedArray array, Shape start, Shape shape);
/// Axis `i` is the array's `axes[i]`. A read takes as many bytes again as its piece has.
SlicedArray transposed(SlicedArray array, Shape axes);
/// `shape` is the array's own, but for axes of length 1.
SlicedArray with_unit_axes(SlicedArray array, Shape shape);

/// A shape cut into boxes of limited size, whose elements follow one another in row-major order.
class Slabs {
 public:
  struct Slab {
    Shape start;
    Shape shape;
  };

  /// The last `whole_axes` axes are never cut, even if that makes a slab larger than `most_elements`.
  Slabs(Shape shape, std::int64_t most_elements, std::size_t whole_axes = 0);

  std::int64_t count() const { return count_; }
  Slab operator[](std::int64_t index) const;

 private:
  Shape shape_;
  /// Of each slab that the end of an axis does not cut short.
  Shape full_;
  std::int64_t count_ = 1;
};

}  // namespace anysize
