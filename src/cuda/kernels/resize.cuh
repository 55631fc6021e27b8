// Resize, from a table of taps for each axis. A thread makes one piece of one pixel, or one element of a plane.
#pragma once

#include "cuda/kernels/pictures.cuh"

namespace anysize::cuda {

ANYSIZE_INLINE void add_scaled(float& sum, float term, float factor) { sum = fmaf(term, factor, sum); }

/// `read(offset)` gives a Pack or a float. Columns go in pairs, so that a row's two loads are under way together.
template <class Read>
ANYSIZE_INLINE auto blend_taps(const ResizeArguments& arguments, const Piece& piece, Read read) {
  const Picture& input = arguments.input;
  const Samples& rows = arguments.rows;
  const Samples& columns = arguments.columns;
  const int64_t plane = offset_of(input, {piece.image, 0, 0, piece.channel});
  decltype(read(plane)) sum = {};
#pragma unroll 1
  for (int column = 0; column < columns.count; column += 2) {
    const bool is_pair = column + 1 < columns.count;
    const int64_t across = int64_t{piece.x} * columns.count + column;
    const int64_t left = plane + columns.indices[across] * input.pixel_stride;
    const int64_t right = plane + columns.indices[across + is_pair] * input.pixel_stride;
    const float left_weight = columns.weights[across];
    const float right_weight = columns.weights[across + is_pair];
    const int* indices = rows.indices + int64_t{piece.y} * rows.count;
    const float* weights = rows.weights + int64_t{piece.y} * rows.count;
#pragma unroll 1
    for (int row = 0; row < rows.count; ++row) {
      const int64_t line = indices[row] * input.row_stride;
      const auto first = read(line + left);
      const auto second = read(line + right);
      add_scaled(sum, first, weights[row] * left_weight);
      if (is_pair) add_scaled(sum, second, weights[row] * right_weight);
    }
  }
  return sum;
}

ANYSIZE_KERNEL(block_threads, 4) resize(ANYSIZE_ARGUMENTS ResizeArguments arguments) {
  if (item_of_thread() >= arguments.pixels.items) return;
  const Picture& input = arguments.input;
  const Picture& output = arguments.output;
  if (arguments.is_planar) {
    const Piece element = locate_in_plane(arguments.pixels, item_of_thread());
    const float result = with_floats(input.start, [&](const auto* start) {
      return blend_taps(arguments, element, [&](int64_t offset) { return static_cast<float>(start[offset]); });
    });
    return store(output.start, offset_of(output, element), result);
  }
  const Piece piece = with_channels(locate(arguments.pixels, item_of_thread()), output.channels);
  const auto from_aligned = [&]<class T>(const T* start) {
    return blend_taps(arguments, piece, [&](int64_t offset) { return Stored<T>::at(start + offset).widened(); });
  };
  const auto read_any = [&](int64_t offset) { return load(input.start, offset, input.channel_stride, piece.count); };
  store(output, piece,
        arguments.has_aligned_packs ? with_floats(input.start, from_aligned) : blend_taps(arguments, piece, read_any));
}

}  // namespace anysize::cuda
