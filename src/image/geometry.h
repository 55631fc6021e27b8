// From a picture's size and the steps of a fit to what is done with its pixels.
//
// "scale:1.5,limit:1280,multiple:32" makes one stage of a 600x1000 picture: resized to 768x1280, on a canvas of the
// same size. "shortest:256,crop:224" makes one too: resized to 256x426, lying at -16, -101 on a canvas of 224x224.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "anysize/picture.h"
#include "image/size_rules.h"
#include "image/steps.h"

namespace anysize::image {

/// One resampling, whose result is laid on a canvas. What sticks out is cut off, and what stays bare is filled.
struct FitStage {
  Size resized;
  Size canvas;
  int64_t top = 0;
  int64_t left = 0;
};

/// A picture that is held whole has a limit on its pixels. One that is drawn in pieces has one only on its sides.
enum class Held { whole, in_pieces };

/// Throws a ShapeError. `subject` starts the message, and the size follows it.
void check_size(Held held, Size size, std::string_view subject, int64_t channels = 1);

/// The sizes that the model takes, for the steps that name none.
struct Target {
  std::span<const Bounds> bounds;
  std::function<std::optional<Size>(Size wanted, Prefer prefer, const Bounds& bounds)> nearest;
};

/// At least one stage. A fit that cannot be done is a ShapeError.
std::vector<FitStage> plan_stages(Size picture, std::span<const FitStep> steps, const Target& target, Held held);

/// The caller fills in the placement's shape.
Placement placement_of(Size picture, std::span<const FitStage> stages);

}  // namespace anysize::image
