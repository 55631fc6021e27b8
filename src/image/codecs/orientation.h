// Cameras store a picture in the sensor's orientation, with an EXIF tag that says how to turn it.
#pragma once

#include "anysize/sliced_array.h"
#include "anysize/tensor.h"
#include "base/file.h"

namespace anysize::image {

/// What precedes the block in a JPEG file.
inline constexpr std::string_view exif_label("Exif\0\0", 6);

/// The orientation, 1 to 8, in an EXIF block that starts at its TIFF header. 1, upright, if it is absent or damaged.
int exif_orientation(Bytes exif);

/// What makes a stored picture upright, in this order.
struct Turn {
  explicit Turn(int orientation);

  bool transposes;
  bool mirrors_x;
  bool mirrors_y;
};

// `picture` is height x width x channels.
Tensor turned_upright(const Tensor& picture, int orientation);
/// It can only be read, and a read takes as many bytes again as its piece has.
SlicedArray turned_upright(const SlicedArray& picture, int orientation);

}  // namespace anysize::image
