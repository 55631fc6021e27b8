// Drawing the outputs that look like images: heat maps, masks of classes, and pictures.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "output_images.h"
#include "progress.h"

namespace anysize::cli {

using Colour = std::array<std::uint8_t, 3>;

/// Class 0 is black. The others go round the hues by the golden angle, so that neighbours differ most.
std::array<Colour, 256> class_colours();

/// Pictures by label, which are painted as they are read. This may first go through the image, to find its range.
Named<SlicedArray> draw(const std::string& label, const OutputImage& image, const Progress& progress);

}  // namespace anysize::cli
