// Undoing a fit on a drawing of an output, which is taken to cover the model's input evenly.
#pragma once

#include <cstdint>

#include "anysize/sliced_array.h"

namespace anysize::cli {

/// Along one axis: where the picture lies in an output.
struct PictureSpan {
  /// The picture's and the output's, each in its own pixels.
  std::int64_t length = 0;
  std::int64_t output = 0;
  /// A point of the picture lies at `point * scale + offset` in the output.
  double scale = 1;
  double offset = 0;
  /// The output's pixels that lie over the picture: `count` of them, at least one, from `first`.
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// `scale` and `offset` are the fit's, from the picture to the input. The other arguments are lengths.
PictureSpan locate_picture(std::int64_t picture, double scale, double offset, std::int64_t input, std::int64_t output);

/// Resizes a drawing of the pixels in `rows` and `columns` to the picture's size, as it is read with all its channels.
/// Only uint8 and float32 can be `blended`, and classes must not be.
SlicedArray at_picture_size(const SlicedArray& drawing, const PictureSpan& rows, const PictureSpan& columns,
                            bool blended);

}  // namespace anysize::cli
