// Made-up inputs for timing a model: their shapes and their values.
#pragma once

#include <optional>
#include <vector>

#include "anysize/engine.h"
#include "notation.h"

namespace anysize::cli {

/// Up to `count` different sets of input shapes that the model takes, the same on every call. Inputs in `pinned`
/// keep that shape. Of the others, a free batch is 1, free channels are 3, and each free side is drawn from `sides`.
/// Without `sides`, a profile's usual shapes are used, or else sides of 224 to 512.
std::vector<Named<Shape>> draw_shapes(const Engine& engine, const Named<Shape>& pinned, std::optional<SideRange> sides,
                                      int count);

/// The inputs in `given`, and for the others values that resemble a picture's.
Named<Tensor> make_inputs(const Engine& engine, const Named<Shape>& shapes, const Named<Tensor>& given);

}  // namespace anysize::cli
