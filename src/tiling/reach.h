// How far a model looks: what someone who cuts tiles by hand would have to guess.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tiling/sized_model.h"

namespace anysize::tiling {

/// How many of the input's pixels an output's pixel reads on each side of its own, along each side of the picture,
/// apart from what it learns through the nodes that look at all of it. Nothing along a side where that is all there is.
/// It is empty if the output is no picture, or has no way to the input but through those nodes.
std::vector<std::optional<int64_t>> reach_of(const SizedModel& model, ValueId output);

/// Those that need all of some side of a picture for one element of their result.
std::vector<int> nodes_that_look_at_everything(const SizedModel& model);

}  // namespace anysize::tiling
