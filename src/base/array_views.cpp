#include "base/array_views.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/indexing.h"
#include "base/range.h"
#include "base/text.h"
#include "base/thread_pool.h"

namespace anysize {
namespace {

constexpr int64_t bytes_per_task = 1 << 20;

/// Calls `visit(offset in the array, offset in the piece, length)`, all in bytes, for runs of adjacent elements.
template <class Visit>
void for_each_adjacent_run(DType dtype, const Shape& whole, const Shape& start, const Tensor& piece,
                           const ThreadPool* pool, const Visit& visit) {
  expect_piece(dtype, whole, start, piece);
  const Shape& shape = piece.shape();
  const auto bytes = static_cast<int64_t>(piece.bytes());
  if (bytes == 0) return;
  // A run is the last axis that the piece does not fill, and the axes after it.
  int64_t axis = std::max<int64_t>(ssize(shape) - 1, 0);
  while (axis > 0 && shape[axis] == whole[axis]) --axis;
  const int64_t run_bytes = bytes / element_count(shape, 0, axis);
  const Shape strides = dense_strides(whole);
  const int64_t first = offset_of(start, strides);
  const auto visit_run = [&](int64_t run, Range within) {
    int64_t element = first;
    for (int64_t outer = axis - 1, rest = run; outer >= 0; rest /= shape[outer--])
      element += rest % shape[outer] * strides[outer];
    visit(element * size_of(dtype) + within.begin, run * run_bytes + within.begin, within.size());
  };
  const Range all = {0, bytes};
  if (pool == nullptr) return all.for_each_line(run_bytes, visit_run);
  const int64_t tasks = ceil_div(bytes, bytes_per_task);
  pool->for_each(tasks,
                 [&](int64_t task, int /*thread*/) { all.part(task, tasks).for_each_line(run_bytes, visit_run); });
}

}  // namespace

std::size_t bytes_in(DType dtype, const Shape& shape) {
  return checked_multiply(element_count(shape), static_cast<int64_t>(size_of(dtype)));
}

void expect_piece(DType dtype, const Shape& shape, const Shape& start, const Tensor& piece) {
  bool is_inside = piece.dtype() == dtype && start.size() == shape.size() && piece.shape().size() == shape.size();
  for (std::size_t axis = 0; is_inside && axis < shape.size(); ++axis)
    is_inside = start[axis] >= 0 && start[axis] <= shape[axis] - piece.shape()[axis];
  if (is_inside && piece) return;
  fail<ShapeError>("a piece of {} {} at {} is no part of an array of {} {}", name_of(piece.dtype()),
                   describe_shape(piece.shape()), describe_list(start), name_of(dtype), describe_shape(shape));
}

Tensor read_piece(const SlicedArray& array, const Shape& start, Shape shape) {
  Tensor piece(array.dtype, std::move(shape));
  array.read(start, piece);
  return piece;
}

Tensor read_whole(const SlicedArray& array) { return read_piece(array, Shape(array.shape.size()), array.shape); }

SlicedArray in_memory(Tensor tensor, const ThreadPool* pool) {
  auto* data = static_cast<std::byte*>(tensor.data());
  return in_row_major(
      tensor.dtype(), tensor.shape(),
      [tensor, data](std::size_t at, std::span<std::byte> into) { std::copy_n(data + at, into.size(), into.data()); },
      [tensor, data](std::size_t at, std::span<const std::byte> from) {
        std::copy_n(from.data(), from.size(), data + at);
      },
      pool);
}

SlicedArray scratch_array(DType dtype, const Shape& shape, const std::optional<std::string>& folder) {
  const auto file = std::make_shared<ScratchFile>(folder, bytes_in(dtype, shape));
  return in_row_major(
      dtype, shape, [file](std::size_t offset, std::span<std::byte> into) { file->read(offset, into); },
      [file](std::size_t offset, Bytes bytes) { file->write(offset, bytes); });
}

SlicedArray in_row_major(DType dtype, const Shape& shape, ReadAt read, WriteAt write, const ThreadPool* pool) {
  SlicedArray array{dtype, shape};
  array.read = [dtype, shape, pool, read = std::move(read)](const Shape& start, Tensor& piece) {
    for_each_adjacent_run(dtype, shape, start, piece, pool,
                          [&](std::size_t offset, std::size_t at, std::size_t length) {
                            read(offset, {static_cast<std::byte*>(piece.data()) + at, length});
                          });
  };
  if (!write) return array;
  array.write = [dtype, shape, pool, write = std::move(write)](const Shape& start, const Tensor& piece) {
    for_each_adjacent_run(dtype, shape, start, piece, pool,
                          [&](std::size_t offset, std::size_t at, std::size_t length) {
                            write(offset, {static_cast<const std::byte*>(piece.data()) + at, length});
                          });
  };
  return array;
}

SlicedArray cropped(SlicedArray array, Shape start, Shape shape) {
  return {array.dtype, std::move(shape),
          [read = std::move(array.read), origin = std::move(start)](Shape place, Tensor& piece) {
            for (std::size_t axis = 0; axis < origin.size(); ++axis) place[axis] += origin[axis];
            read(place, piece);
          }};
}

SlicedArray transposed(SlicedArray array, Shape axes) {
  const auto in_new_order = [axes](const Shape& values) {
    Shape reordered;
    for (const int64_t axis : axes) reordered.push_back(values[axis]);
    return reordered;
  };
  const auto in_old_order = [axes](const Shape& values) {
    Shape reordered(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) reordered[axes[i]] = values[i];
    return reordered;
  };
  const Shape shape = in_new_order(array.shape);
  std::erase_if(axes, [&](int64_t axis) { return array.shape[axis] == 1; });
  if (std::ranges::is_sorted(axes)) return with_unit_axes(std::move(array), shape);
  return {array.dtype, shape, [=](const Shape& start, Tensor& piece) {
            const Tensor stored = read_piece(array, in_old_order(start), in_old_order(piece.shape()));
            const Shape from = dense_strides(stored.shape());
            const Shape to = dense_strides(piece.shape());
            // The inner loop takes the last axis of one or the other, and is slow over a pixel's few channels.
            if (piece.shape().back() >= std::min<int64_t>(8, stored.shape().back())) {
              copy_box(piece.shape(), size_of(array.dtype), stored.data(), in_new_order(from), piece.data(), to);
            } else {
              copy_box(stored.shape(), size_of(array.dtype), stored.data(), from, piece.data(), in_old_order(to));
            }
          }};
}

SlicedArray with_unit_axes(SlicedArray array, Shape shape) {
  const DType dtype = array.dtype;
  return {dtype, shape, [array = std::move(array), shape](const Shape& start, Tensor& piece) {
            if (piece.size() == 0) return;
            Shape own_start(array.shape.size(), 0);
            Shape own_shape(array.shape.size(), 1);
            for (std::size_t axis = 0, own = 0; axis < shape.size(); ++axis) {
              if (shape[axis] == 1) continue;
              while (array.shape.at(own) == 1) ++own;
              own_start[own] = start[axis];
              own_shape[own++] = piece.shape()[axis];
            }
            Tensor same_elements = piece.reshaped(own_shape);
            array.read(own_start, same_elements);
          }};
}

Slabs::Slabs(Shape shape, int64_t most_elements, std::size_t whole_axes) : shape_(std::move(shape)), full_(shape_) {
  int64_t room = most_elements;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    const bool is_whole = axis + whole_axes >= shape_.size();
    full_[axis] = std::max<int64_t>(1, is_whole ? shape_[axis] : std::min(shape_[axis], room));
    room = full_[axis] < shape_[axis] ? 0 : room / full_[axis];
    count_ *= ceil_div(shape_[axis], full_[axis]);
  }
}

Slabs::Slab Slabs::operator[](int64_t index) const {
  Slab slab{Shape(shape_.size()), full_};
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    const int64_t across = ceil_div(shape_[axis], full_[axis]);
    slab.start[axis] = index % across * full_[axis];
    slab.shape[axis] = std::min(full_[axis], shape_[axis] - slab.start[axis]);
    index /= across;
  }
  return slab;
}

}  // namespace anysize
