// Depthwise convolution in strips. A thread makes one piece of several neighbours in a row, which share their weights
// and most of their inputs.
#pragma once

#include "cuda/kernels/pictures.cuh"

namespace anysize::cuda {

using Strip = Pack[WindowArguments::strip_length];

/// The input's channels are whole aligned packs, and the taps of a row are adjacent. It takes those a few at a time.
template <int Stride, class T>
ANYSIZE_INLINE void convolve_strip(const WindowArguments& arguments, const T* start, const Piece& first, Strip& sums) {
  constexpr int taps_at_once = 3;
  constexpr int span = (WindowArguments::strip_length - 1) * Stride + taps_at_once;
  const Picture& input = arguments.input;
  const int pixel_stride = static_cast<int>(input.pixel_stride);
  const int64_t tap_stride = int64_t{arguments.pixels.pieces.value} * pack_length;
  const int top = first.y * arguments.y.stride - arguments.y.before;
  const int left = first.x * Stride - arguments.x.before;
  const T* const image = start + first.image * input.image_stride + first.channel;
#pragma unroll 1
  for (int row = 0; row < arguments.y.count; ++row) {
    const int y = top + row * arguments.y.dilation;
    if (static_cast<uint32_t>(y) >= input.height) continue;
    const T* pixels = image + y * input.row_stride + int64_t{left} * pixel_stride;
    const float* weights = arguments.weights + int64_t{row} * arguments.x.count * tap_stride + first.channel;
#pragma unroll 1
    for (int column = 0; column < arguments.x.count; column += taps_at_once) {
      Stored<T> stored[span] = {};
      unrolled<span>([&](int i) {
        if (static_cast<uint32_t>(left + column + i) < input.width)
          stored[i] = Stored<T>::at(pixels + int64_t{i} * pixel_stride);
      });
      Pack values[span];
      unrolled<span>([&](int i) { values[i] = stored[i].widened(); });
      unrolled<taps_at_once>([&](int tap) {
        if (tap > 0 && column + tap >= arguments.x.count) return;
        const Pack factors = load_aligned(weights + tap * tap_stride);
        unrolled<WindowArguments::strip_length * pack_length>([&](int i) {
          float& sum = sums[i / pack_length].at[i % pack_length];
          sum = fmaf(values[i / pack_length * Stride + tap].at[i % pack_length], factors.at[i % pack_length], sum);
        });
      });
      pixels += int64_t{taps_at_once} * pixel_stride;
      weights += taps_at_once * tap_stride;
    }
  }
}

ANYSIZE_KERNEL(WindowArguments::strip_threads, 3) depthwise_strips(ANYSIZE_ARGUMENTS WindowArguments arguments) {
  const uint32_t item = blockIdx.x * WindowArguments::strip_threads + threadIdx.x;
  if (item >= arguments.pixels.items) return;
  Piece piece = locate(arguments.pixels, item);
  piece.x *= WindowArguments::strip_length;
  piece.channel *= pack_length;
  piece.count = pack_length;
  Strip sums = {};
  with_floats(arguments.input.start, [&](const auto* start) {
    arguments.x.stride == 1 ? convolve_strip<1>(arguments, start, piece, sums)
                            : convolve_strip<2>(arguments, start, piece, sums);
  });
  const Epilogue& epilogue = arguments.epilogue;
  const Pack bias = bias_of(epilogue, piece);
  const int end = min(piece.x + WindowArguments::strip_length, arguments.output.width);
#pragma unroll 1
  for (; piece.x < end; ++piece.x, shift_forward(sums))
    store(arguments.output, piece, finish(epilogue, sums[0], bias, residual_of(epilogue, piece)));
}

}  // namespace anysize::cuda
