// Which of a model's inputs take pictures, how they lay them out, and at which sizes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/size.h"
#include "runtime/compiled_model.h"

namespace anysize::image {

struct Layout {
  /// 4, or 3 without a batch axis.
  std::size_t rank = 4;
  bool channels_last = false;
  int64_t channels = 3;

  std::size_t channel_axis() const { return channels_last ? rank - 1 : rank - 3; }
  /// The width follows it.
  std::size_t height_axis() const { return channels_last ? rank - 3 : rank - 2; }
  Shape shape(int64_t batch, Size size) const;
};

struct PictureInput {
  InputSpec spec;
  Layout layout;
};

std::vector<PictureInput> find_picture_inputs(const CompiledModel& model);

/// The sizes from `least` to `most`. Where the two agree, that side is fixed.
struct Bounds {
  Size least;
  Size most;

  bool fixes_height() const { return least.height == most.height; }
  bool fixes_width() const { return least.width == most.width; }
};

/// One for each profile, or just one.
std::vector<Bounds> bounds_of(const PictureInput& input, const CompiledModel& model);

}  // namespace anysize::image
