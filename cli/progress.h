#pragma once

#include <cstddef>

#include "stopwatch.h"

namespace anysize::cli {

/// A bar on the last line of the terminal. It shows nothing where stderr is not a terminal, or for a single item.
class ProgressBar {
 public:
  explicit ProgressBar(std::size_t total);

  void show(std::size_t done);
  /// Call it before printing anything else.
  void hide() const;

 private:
  std::size_t total_;
  bool is_visible_;
  Stopwatch watch_;
  double seconds_ = 0;
};

}  // namespace anysize::cli
