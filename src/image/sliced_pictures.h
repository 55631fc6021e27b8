// Between sliced arrays and pictures: one picture of an array as a source of pixels, and sources as a model's input.
#pragma once

#include <functional>

#include "anysize/sliced_array.h"
#include "image/colours.h"
#include "image/pixel_source.h"

namespace anysize::image {

/// Picture `index` of a batch, or the only one. It refers to `pictures`, which is HxW, HxWxC or NxHxWxC.
PixelSource source_of(const SlicedArray& pictures, int64_t index);

/// The input that a model gets from a batch of pictures.
struct SlicedInput {
  Layout layout;
  const Normalizer& normalizer;
  const ThreadPool& pool;
  /// How many buffers of pixels are alive at once, at most. They share the memory that a read may use.
  int64_t buffers = 1;
  /// Picture `index` at the input's size, drawn through buffers of at most `buffer_bytes`.
  std::function<PixelSource(int64_t index, int64_t buffer_bytes)> picture;

  /// As `SlicedArray::read`. It works in about as many bytes as `piece` has, or in 1 MiB.
  void read(const Shape& start, Tensor& piece) const;
};

}  // namespace anysize::image
