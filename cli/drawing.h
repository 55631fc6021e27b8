// Drawing the outputs that look like images: heat maps, masks of classes, and pictures.
#pragma once

#include "anysize/engine.h"

namespace anysize::cli {

/// Pictures with a pixel for each of the output's, by label. None if it does not look like an image.
///
/// `input` is the shape of the image that the model was given, whose proportions tell an output's sides from its
/// channels. With `bgr`, an output's colours are in that order too.
Named<Tensor> draw(const std::string& name, const Tensor& output, const Shape& input, bool bgr);

}  // namespace anysize::cli
