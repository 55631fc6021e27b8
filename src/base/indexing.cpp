#include "base/indexing.h"

#include <cstring>

#include "base/fail.h"
#include "base/text.h"

namespace anysize {
namespace {

/// A length and its two strides.
struct BoxAxis {
  int64_t length;
  int64_t from;
  int64_t to;
};

template <int64_t Bytes>
void copy_axes(std::span<const BoxAxis> axes, const std::byte* from, std::byte* to) {
  const BoxAxis axis = axes.front();
  if (axes.size() > 1) {
    for (int64_t i = 0; i < axis.length; ++i) {
      copy_axes<Bytes>(axes.subspan(1), from + i * axis.from * Bytes, to + i * axis.to * Bytes);
    }
  } else if (axis.from == 1 && axis.to == 1) {
    std::memcpy(to, from, axis.length * Bytes);
  } else {
    for (int64_t i = 0; i < axis.length; ++i)
      std::memcpy(to + i * axis.to * Bytes, from + i * axis.from * Bytes, Bytes);
  }
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  int64_t span = 1;  // with empty axes taken as 1, so that strides cannot overflow either
  for (const int64_t length : shape) {
    if (length < 0) fail<ShapeError>("the shape {} has a negative length", describe_list(shape));
    span = checked_multiply(span, length == 0 ? 1 : length);
    count *= length;
  }
  return count;
}

Shape dense_strides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (int64_t axis = ssize(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast_strides(std::span<const int64_t> shape, int64_t rank) {
  Shape strides = dense_strides(shape);
  for (int64_t axis = 0; axis < ssize(shape); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - ssize(shape), 0);
  return strides;
}

void copy_box(std::span<const int64_t> shape, std::size_t element_bytes, const void* from,
              std::span<const int64_t> from_strides, void* to, std::span<const int64_t> to_strides) {
  if (element_count(shape) == 0) return;
  const auto bytes = static_cast<int64_t>(element_bytes);
  // Axes that run on into the next are merged, so that lines are as long as they can be.
  std::vector<BoxAxis> axes = {{1, 1, 1}};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const BoxAxis next = {shape[axis], from_strides[axis], to_strides[axis]};
    if (next.length == 1) continue;
    BoxAxis& last = axes.back();
    if (last.length == 1 || (last.from == next.from * next.length && last.to == next.to * next.length)) {
      last = {last.length * next.length, next.from, next.to};
    } else {
      axes.push_back(next);
    }
  }
  const auto copy = bytes == 1 ? copy_axes<1> : bytes == 2 ? copy_axes<2> : bytes == 4 ? copy_axes<4> : copy_axes<8>;
  copy(axes, static_cast<const std::byte*>(from), static_cast<std::byte*>(to));
}

}  // namespace anysize
