// Cameras store a picture as the sensor lay, with an EXIF tag that says how to turn it.
#pragma once

#include "anysize/tensor.h"
#include "base/file.h"

namespace anysize::image {

/// The orientation, 1 to 8, in an EXIF block that starts at its TIFF header. 1, upright, if it is absent or damaged.
int exif_orientation(Bytes exif);

/// `picture` is height x width x channels.
Tensor turned_upright(const Tensor& picture, int orientation);

}  // namespace anysize::image
