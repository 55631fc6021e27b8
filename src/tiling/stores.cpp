#include "tiling/stores.h"

#include <cstring>

#include "base/indexing.h"
#include "base/range.h"

namespace anysize::tiling {
namespace {

constexpr int64_t bytes_per_task = 1 << 20;

/// Calls `copy(offset in the whole, offset in the piece, bytes)`, on the pool's threads, until the piece is covered.
template <class Copy>
void for_each_stretch(const Shape& whole, const Shape& start, const Tensor& piece, const ThreadPool& pool,
                      const Copy& copy) {
  const Shape& shape = piece.shape();
  const auto bytes = static_cast<int64_t>(piece.bytes());
  if (bytes == 0) return;
  // The piece is adjacent in the whole from this axis inwards.
  int64_t axis = std::max<int64_t>(ssize(shape) - 1, 0);
  while (axis > 0 && shape[axis] == whole[axis]) --axis;
  const int64_t stretch_bytes = bytes / element_count(shape, 0, axis);
  const Shape strides = dense_strides(whole);
  const int64_t first = offset_of(start, strides);
  const auto element_bytes = static_cast<int64_t>(size_of(piece.dtype()));
  const int64_t tasks = ceil_div(bytes, bytes_per_task);
  pool.for_each(tasks, [&](int64_t task, int /*thread*/) {
    Range{0, bytes}.part(task, tasks).for_each_line(stretch_bytes, [&](int64_t stretch, Range within) {
      int64_t element = first;
      for (int64_t outer = axis - 1, rest = stretch; outer >= 0; rest /= shape[outer--])
        element += rest % shape[outer] * strides[outer];
      copy(element * element_bytes + within.begin, stretch * stretch_bytes + within.begin, within.size());
    });
  });
}

/// `load` and `save` take an offset and a span of bytes.
template <class Load, class Save>
SlicedArray store_of(DType dtype, const Shape& shape, const ThreadPool& pool, const Load& load, const Save& save) {
  const auto read = [shape, load, &pool](const Shape& start, Tensor& piece) {
    auto* data = static_cast<std::byte*>(piece.data());
    for_each_stretch(shape, start, piece, pool, [&](int64_t offset, int64_t in_piece, std::size_t bytes) {
      load(offset, std::span(data + in_piece, bytes));
    });
  };
  const auto write = [shape, save, &pool](const Shape& start, const Tensor& piece) {
    const auto* data = static_cast<const std::byte*>(piece.data());
    for_each_stretch(shape, start, piece, pool, [&](int64_t offset, int64_t in_piece, std::size_t bytes) {
      save(offset, std::span(data + in_piece, bytes));
    });
  };
  return {dtype, shape, read, write};
}

}  // namespace

SlicedArray store_in_memory(const Tensor& tensor, const ThreadPool& pool) {
  auto* data = static_cast<std::byte*>(Tensor(tensor).data());
  return store_of(
      tensor.dtype(), tensor.shape(), pool,
      [data](int64_t offset, std::span<std::byte> into) { std::memcpy(into.data(), data + offset, into.size()); },
      [data](int64_t offset, Bytes bytes) { std::memcpy(data + offset, bytes.data(), bytes.size()); });
}

SlicedArray store_on_disk(DType dtype, const Shape& shape, const ScratchFile& file, int64_t offset,
                          const ThreadPool& pool) {
  return store_of(
      dtype, shape, pool, [&file, offset](int64_t at, std::span<std::byte> into) { file.read(offset + at, into); },
      [&file, offset](int64_t at, Bytes bytes) { file.write(offset + at, bytes); });
}

}  // namespace anysize::tiling
