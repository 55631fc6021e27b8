#include "base/indexing.h"

#include <cstring>

#include "base/fail.h"
#include "base/text.h"

namespace anysize {
namespace {

template <int64_t Bytes>
void copy_line(int64_t count, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * Bytes);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride * Bytes, from + i * from_stride * Bytes, Bytes);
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
  const auto bytes = static_cast<int64_t>(element_bytes);
  if (shape.empty()) {
    std::memcpy(to, from, bytes);
    return;
  }
  if (element_count(shape) == 0) return;
  const auto copy = bytes == 1 ? copy_line<1> : bytes == 2 ? copy_line<2> : bytes == 4 ? copy_line<4> : copy_line<8>;
  for_each_index(shape.first(shape.size() - 1), [&](const Shape& line, int64_t /*position*/) {
    copy(shape.back(), static_cast<const std::byte*>(from) + offset_of(line, from_strides) * bytes, from_strides.back(),
         static_cast<std::byte*>(to) + offset_of(line, to_strides) * bytes, to_strides.back());
  });
}

}  // namespace anysize
