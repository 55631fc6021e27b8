// From a picture's bytes to a model's input. Each sum has the host's order and roundings, and so gives its bytes.
#pragma once

#include "cuda/kernels/pictures.cuh"

namespace anysize::cuda {

ANYSIZE_INLINE const uint8_t* byte_at(const Picture& picture, const Piece& piece) {
  return static_cast<const uint8_t*>(picture.start.data) + offset_of(picture, piece);
}

ANYSIZE_KERNEL(block_threads) resample_bytes(ANYSIZE_ARGUMENTS FitArguments arguments) {
  if (item_of_thread() >= arguments.pixels.items) return;
  const Piece sample = locate(arguments.pixels, item_of_thread());
  const Filter& rows = arguments.rows;
  const Filter& columns = arguments.columns;
  const int y = sample.y - rows.start;
  const int x = sample.x - columns.start;
  int result = arguments.fill;
  if (y >= 0 && y < rows.count && x >= 0 && x < columns.count) {
    const uint8_t* corner = byte_at(arguments.input, {sample.image, rows.first[y], columns.first[x], sample.channel});
    const float* down = rows.weights + int64_t{y} * rows.width;
    const float* across = columns.weights + int64_t{x} * columns.width;
    float sum = 0;
#pragma unroll 1
    for (int column = 0; column < columns.width; ++column, corner += arguments.input.pixel_stride) {
      float blend = 0;
#pragma unroll 2
      for (int row = 0; row < rows.width; ++row)
        blend = __fadd_rn(blend, __fmul_rn(down[row], corner[row * arguments.input.row_stride]));
      sum = __fadd_rn(sum, __fmul_rn(blend, across[column]));
    }
    result = min(max(static_cast<int>(sum + 0.5F), 0), 255);
  }
  static_cast<uint8_t*>(arguments.output.start.data)[item_of_thread()] = static_cast<uint8_t>(result);
}

ANYSIZE_KERNEL(block_threads) convert_bytes(ANYSIZE_ARGUMENTS FitArguments arguments) {
  constexpr int alpha = 3;
  constexpr int opaque = 255;
  if (item_of_thread() >= arguments.pixels.items) return;
  const Piece sample = locate_in_plane(arguments.pixels, item_of_thread());
  const uint8_t* pixel = byte_at(arguments.input, {sample.image, sample.y, sample.x, 0});
  const int channel = sample.channel;
  const int channels = arguments.input.channels;
  float result = 0;
  if (arguments.table == nullptr) {
    // The weights of ITU-R BT.601, in 16 bits.
    result = (19595U * pixel[0] + 38470U * pixel[1] + 7471U * pixel[2] + 0x8000) >> 16;
  } else {
    const int source = channels == 1 ? 0 : arguments.swaps_red_and_blue && channel < alpha ? 2 - channel : channel;
    result = arguments.table[channel * 256 + (channel == alpha && channels <= alpha ? opaque : pixel[source])];
  }
  store(arguments.output.start, offset_of(arguments.output, sample), result);
}

}  // namespace anysize::cuda
