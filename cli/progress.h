#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "stopwatch.h"

namespace anysize::cli {

/// Is told what share of some work is done, from 0 to 1.
using Progress = std::function<void(double done)>;

template <class Count>
double share_of(Count done, Count total) {
  return static_cast<double>(done) / static_cast<double>(total);
}

/// A bar on the last line of the terminal. It shows nothing where stderr is not a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(std::size_t total);

  /// Of the items, if there are several.
  void show(std::size_t done);
  /// Of one stage of the item at hand, such as "reading", which starts now. It shows once that has taken a moment.
  Progress stage(std::string name);
  /// Call it before printing anything else.
  void hide();

 private:
  void draw(double done, const std::string& text);

  std::size_t total_;
  std::size_t done_ = 0;
  bool has_terminal_;
  bool is_shown_ = false;
  Stopwatch watch_;
  double seconds_ = 0;
};

}  // namespace anysize::cli
