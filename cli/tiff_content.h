// What --tiff writes of an output that looks like an image.
#pragma once

#include <string>
#include <vector>

#include "drawing.h"

namespace anysize::cli {

enum class TiffContent {
  /// One of the others, by the output's channels and type.
  usual,
  /// What --png draws.
  picture,
  /// The number of each pixel's class.
  classes,
  /// The output's values, with a band for each channel.
  raw,
};

struct TiffPicture {
  SlicedArray pixels;
  std::vector<Colour> palette = {};
};

/// Never `usual`.
TiffContent content_for(const OutputImage& image, TiffContent asked);

/// By label. They are made as they are read, but this may first go through the image, to find its range.
Named<TiffPicture> tiff_pictures(const std::string& label, const OutputImage& image, TiffContent asked,
                                 const Progress& progress);

}  // namespace anysize::cli
