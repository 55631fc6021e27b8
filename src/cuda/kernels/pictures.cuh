// Work on pictures that memory bounds: thin convolutions and pools. A thread makes one piece of one pixel.
#pragma once

#include "cuda/kernels/functions.cuh"

namespace anysize::cuda {

/// With the piece's number in place of its first channel.
ANYSIZE_INLINE Piece locate(const Pixels& pixels, uint32_t item) {
  const int number = split_off(item, pixels.pieces);
  const int x = split_off(item, pixels.width);
  const int y = split_off(item, pixels.height);
  return {static_cast<int>(item), y, x, number, 0};
}

ANYSIZE_INLINE Piece with_channels(Piece piece, int channels) {
  piece.channel *= pack_length;
  piece.count = min(pack_length, channels - piece.channel);
  return piece;
}

/// Calls `visit(tap, piece of the input)` for the taps that fall inside the input.
template <class Visit>
ANYSIZE_INLINE void for_each_tap(const WindowArguments& arguments, Piece piece, Visit visit) {
  const int top = piece.y * arguments.y.stride - arguments.y.before;
  const int left = piece.x * arguments.x.stride - arguments.x.before;
#pragma unroll 1
  for (int row = 0; row < arguments.y.count; ++row) {
    piece.y = top + row * arguments.y.dilation;
#pragma unroll 1
    for (int column = 0; column < arguments.x.count; ++column) {
      piece.x = left + column * arguments.x.dilation;
      if (is_inside(arguments.input, piece.y, piece.x)) visit(row * arguments.x.count + column, piece);
    }
  }
}

/// Calls `visit(tap, values)` for the same taps. Aligned packs are asked for several at a time.
template <class Visit>
ANYSIZE_INLINE void read_window(const WindowArguments& arguments, const Piece& piece, Visit visit) {
  constexpr int taps_at_once = 3;
  const Picture& input = arguments.input;
  if (!arguments.has_aligned_packs)
    return for_each_tap(arguments, piece, [&](int tap, const Piece& source) { visit(tap, load(input, source)); });
  const Taps& across = arguments.x;
  const int top = piece.y * arguments.y.stride - arguments.y.before;
  const int left = piece.x * across.stride - across.before;
  const int64_t tap_stride = across.dilation * input.pixel_stride;
  with_floats(input.start, [&]<class T>(const T* start) {
#pragma unroll 1
    for (int row = 0; row < arguments.y.count; ++row) {
      const int y = top + row * arguments.y.dilation;
      if (static_cast<uint32_t>(y) >= input.height) continue;
      const T* pixels = start + offset_of(input, {piece.image, y, left}) + piece.channel;
#pragma unroll 1
      for (int column = 0; column < across.count; column += taps_at_once, pixels += taps_at_once * tap_stride) {
        bool exists[taps_at_once];
        Stored<T> stored[taps_at_once];
        unrolled<taps_at_once>([&](int i) {
          const uint32_t tap = column + i;
          exists[i] = tap < across.count && left + tap * across.dilation < input.width;
          if (exists[i]) stored[i] = Stored<T>::at(pixels + i * tap_stride);
        });
        unrolled<taps_at_once>([&](int i) {
          if (exists[i]) visit(row * across.count + column + i, stored[i].widened());
        });
      }
    }
  });
}

ANYSIZE_KERNEL(block_threads, 2) depthwise(ANYSIZE_ARGUMENTS WindowArguments arguments) {
  if (item_of_thread() >= arguments.pixels.items) return;
  const Piece piece = with_channels(locate(arguments.pixels, item_of_thread()), arguments.output.channels);
  const int64_t tap_stride = arguments.pixels.pieces.value * pack_length;
  Pack sums = pack_of(0);
  read_window(arguments, piece, [&](int tap, const Pack& values) {
    const Pack weights = load_aligned(arguments.weights + tap * tap_stride + piece.channel);
    unrolled<pack_length>([&](int i) { sums.at[i] = fmaf(values.at[i], weights.at[i], sums.at[i]); });
  });
  store(arguments.output, piece, finish(arguments.epilogue, piece, sums));
}

/// For few inputs in each group, as in a first layer. It reads them one by one, in any layout.
ANYSIZE_KERNEL(block_threads, 3) direct(ANYSIZE_ARGUMENTS WindowArguments arguments) {
  if (item_of_thread() >= arguments.pixels.items) return;
  Piece piece = locate(arguments.pixels, item_of_thread());
  const float* weights = arguments.weights + piece.channel * pack_length;
  const int64_t input_stride = arguments.pixels.pieces.value * pack_length;
  uint32_t group = piece.channel;
  piece.channel = split_off(group, arguments.pieces_per_group);
  piece = with_channels(piece, arguments.group_outputs);
  piece.channel += group * arguments.group_outputs;

  Pack sums = pack_of(0);
  for_each_tap(arguments, piece, [&](int tap, Piece source) {
    source.channel = group * arguments.group_inputs;
    const int64_t first = offset_of(arguments.input, source);
    for (int i = 0; i < arguments.group_inputs; ++i) {
      add_scaled(sums, load_aligned(weights + (tap * arguments.group_inputs + i) * input_stride),
                 load(arguments.input.start, first + i * arguments.input.channel_stride));
    }
  });
  store(arguments.output, piece, finish(arguments.epilogue, piece, sums));
}

/// The taps of one output position that lie on the input or its pads.
ANYSIZE_INLINE int taps_with_pads(const Taps& taps, int position, int length) {
  const int room = length + taps.after + taps.before - position * taps.stride;
  return min(taps.count, (room + taps.dilation - 1) / taps.dilation);
}

ANYSIZE_KERNEL(block_threads, 4) pool(ANYSIZE_ARGUMENTS WindowArguments arguments) {
  if (item_of_thread() >= arguments.pixels.items) return;
  const Piece piece = with_channels(locate(arguments.pixels, item_of_thread()), arguments.output.channels);
  Pack result = pack_of(arguments.averages ? 0 : -INFINITY);
  int count = 0;
  read_window(arguments, piece, [&](int, const Pack& values) {
    result = arguments.averages ? apply(Math::add, result, values) : apply(Math::max, result, values);
    ++count;
  });
  if (arguments.counts_pads) {
    count = taps_with_pads(arguments.y, piece.y, arguments.input.height) *
            taps_with_pads(arguments.x, piece.x, arguments.input.width);
  }
  const float factor = arguments.averages && count > 0 ? 1.0F / count : 1;
  store(arguments.output, piece, make_pack([&](int i) { return result.at[i] * factor; }));
}

ANYSIZE_INLINE Piece locate_in_plane(const Pixels& pixels, uint32_t item) {
  const int x = split_off(item, pixels.width);
  const int y = split_off(item, pixels.height);
  const int channel = split_off(item, pixels.pieces);
  return {static_cast<int>(item), y, x, channel, 1};
}

}  // namespace anysize::cuda
