// What `check` says of tiling a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/warnings.h"

namespace anysize::checker {

struct Reach {
  /// For the outputs that are pictures, as `tiling::reach_of` gives it.
  Named<std::vector<std::optional<int64_t>>> outputs;
  /// The nodes that look at the whole picture, each named once.
  std::vector<std::string> global_nodes;
};

/// At a size of some thousands of pixels a side, if the model takes one. It is empty if no size works.
Reach find_reach(const Examined& model);

/// "18 pixels", or "4 pixels of the height and all of the width".
std::string in_words(const std::vector<std::optional<int64_t>>& reach);

}  // namespace anysize::checker
