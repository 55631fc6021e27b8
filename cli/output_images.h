// Finding the outputs that look like images, and where those lie over the picture that went in.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "anysize/engine.h"
#include "unfitting.h"

namespace anysize::cli {

enum class ImageSize {
  /// A pixel for each of the output's.
  output,
  /// The same, without those that lie over the fit's padding.
  unpadded,
  /// A pixel for each of the picture's. What a crop cut off is black.
  picture,
};

/// The model's main input, and how it came from a picture.
struct ImageSource {
  /// Its shape's proportions tell an output's sides from its channels.
  Placement placement;
  /// HxW, HxWxC or NxHxWxC, before the fit. Empty if there was no fit.
  Shape picture;
  /// Whether the input, and so an output's colours, have blue first.
  bool bgr = false;
  /// The output's shape for another shape of the input, if there is one. It shows a border that the model trims off.
  /// Without it, the output is taken to cover the input evenly.
  std::function<std::optional<Shape>(const Shape& input)> output_for = {};
};

struct OutputImage {
  /// Height x width x channels, in the output's type. They are cut to the picture, unless the size is the output's.
  SlicedArray pixels;
  ImageSize size = ImageSize::output;
  PictureSpan rows;
  PictureSpan columns;
  bool bgr = false;
  bool input_is_grey = false;

  std::int64_t channels() const { return pixels.shape[2]; }

  /// Brings what was made from `pixels` to the size that was asked for. Classes must not be `blended`.
  SlicedArray at_its_size(const SlicedArray& made, bool blended) const;
  /// At that size: how many pixels it has, and where the picture lies in it.
  std::int64_t pixel_count() const;
  Placement placement() const;
};

/// One for each item of the batch, by label. None if the output does not look like an image. Nothing is read yet.
Named<OutputImage> images_in(const std::string& name, const SlicedArray& output, const ImageSource& source,
                             ImageSize size);

}  // namespace anysize::cli
