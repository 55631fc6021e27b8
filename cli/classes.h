// A classifier's most likely classes, and their names.
#pragma once

#include <string>
#include <vector>

#include "anysize/engine.h"

namespace anysize::cli {

class Classes {
 public:
  /// The names come from `labels_file`, or without one from the model's metadata.
  Classes(const Engine& engine, const std::string& labels_file);

  /// A line for each of the top classes of `output`, which is one of `all`. Empty if it is not a classifier's.
  std::string describe_top(const SlicedArray& output, const Named<SlicedArray>& all) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace anysize::cli
