#pragma once

#include <chrono>

namespace anysize::cli {

class Stopwatch {
 public:
  /// Milliseconds since the last lap, or since it was made.
  double lap() {
    const auto start = last_;
    last_ = std::chrono::steady_clock::now();
    return std::chrono::duration<double, std::milli>(last_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace anysize::cli
