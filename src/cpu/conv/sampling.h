// Reading a picture between its pixels, for GridSample, DeformConv and RoiAlign.
#pragma once

#include <array>

#include "cpu/conv/layer.h"

namespace anysize::cpu {

/// The elements on either side of a point along one axis, or a negative number for one that is outside.
struct Neighbours {
  std::array<int64_t, 2> elements;
  std::array<float, 2> weights;

  /// For linear interpolation, with zeros beyond the ends.
  static Neighbours of(double place, int64_t length) {
    // From -2 on, rounding toward zero serves to round down. NaN goes there too.
    const double near = place > -2 ? std::min(place, static_cast<double>(length)) : -2;
    const int64_t first = static_cast<int64_t>(near + 2) - 2;
    const auto fraction = static_cast<float>(near - static_cast<double>(first));
    return {{first < length ? first : -1, first + 1 < length ? first + 1 : -1}, {1 - fraction, fraction}};
  }
};

template <int Most>
struct WeightedPixels {
  std::array<const float*, Most> pixels;
  std::array<float, Most> weights;
  int64_t count = 0;

  void add(const float* pixel, float weight) {
    pixels[count] = pixel;
    weights[count++] = weight;
  }

  /// Writes the weighted sum of their first `channels`, which are adjacent.
  void blend(const Kernels& simd, float* to, int64_t channels) const {
    simd.blend_rows(pixels.data(), weights.data(), count, {to}, 1, channels);
  }
};

/// Those that lie on the picture, which is no ring.
inline WeightedPixels<4> corners_of(const Image& picture, int64_t image, const Neighbours& down,
                                    const Neighbours& across) {
  WeightedPixels<4> corners = {};
  for (int corner = 0; corner < 4; ++corner) {
    const int64_t row = down.elements[corner / 2];
    const int64_t column = across.elements[corner % 2];
    if (row < 0 || column < 0) continue;
    corners.add(picture.data + image * picture.image_stride + row * picture.row_stride + column * picture.pixel_stride,
                down.weights[corner / 2] * across.weights[corner % 2]);
  }
  return corners;
}

}  // namespace anysize::cpu
