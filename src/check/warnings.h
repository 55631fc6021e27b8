// What `check` warns of.
#pragma once

#include "shape/working_sizes.h"
#include "unfreeze/subject.h"

namespace anysize::checker {

using unfreezer::is_resize;
using unfreezer::Subject;

/// A model with its free axes as symbols.
struct Examined {
  std::shared_ptr<const Subject> subject;
  const Analysis& analysis;
  const SizePool& pool;
  const WorkingSizes& sizes;
  /// The start of the command that repairs it: "anysize unfreeze model.onnx -o dynamic.onnx".
  std::string unfreeze_command;
};

/// Each thing that holds the model to one size, or is wrong at others.
std::vector<Finding> size_warnings(const Examined& model, const std::map<std::string, Shape>& exported_at);

}  // namespace anysize::checker
