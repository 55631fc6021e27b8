// Going through the values of an image, of height x width x channels, a few of its pixels at a time.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "anysize/sliced_array.h"
#include "progress.h"
#include "values.h"

namespace anysize::cli {

struct ValueRange {
  float low = INFINITY;
  float high = -INFINITY;

  bool within(float least, float most) const { return low >= least && high <= most; }
};

/// Of each channel's finite values.
std::vector<ValueRange> channel_ranges(const SlicedArray& image, const Progress& progress);

/// An image of the same size, whose pixels `convert` makes from the image's when they are read, with all channels.
SlicedArray converted_image(const SlicedArray& image, DType dtype, std::int64_t channels,
                            std::function<void(const Tensor& from, Tensor& to)> convert);

/// The same, where `pixel_of(values)` gives a std::array from one pixel's channels.
template <class PixelOf>
SlicedArray painted(const SlicedArray& image, PixelOf pixel_of) {
  using Pixel = decltype(pixel_of(nullptr));
  using Sample = typename Pixel::value_type;
  return converted_image(image, dtype_of<Sample>(), std::tuple_size_v<Pixel>, [=](const Tensor& from, Tensor& to) {
    const Tensor floats = as_float32(from);
    const std::span<const float> values = floats.values<float>();
    const std::size_t channels = from.shape()[2];
    // A local copy is known not to change as bytes are stored, and so can stay in registers.
    const PixelOf local = pixel_of;
    auto* next = static_cast<Pixel*>(to.data());
    for (std::size_t at = 0; at < values.size(); at += channels) *next++ = local(&values[at]);
  });
}

/// The first channel that has the largest value.
inline std::int64_t best_class(const float* scores, std::int64_t channels) {
  std::int64_t best = 0;
  float highest = -INFINITY;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    if (scores[channel] > highest) highest = scores[best = channel];
  }
  return best;
}

}  // namespace anysize::cli
