// Walking a sliding window one tap at a time, for reference kernels of any rank.
//
// For one tap, the windows of a row read evenly spaced elements of the map. So all the index arithmetic is done once
// for each tap, and what is left for each channel are plain loops:
//
//   for (Sweep sweep(axes, map, windows); sweep.next_tap();) {
//     sweep.for_each([&](int64_t element, int64_t window) { sums[window] += values[element]; });
//   }
#pragma once

#include "ops/window.h"

namespace anysize {

class Sweep {
 public:
  /// `map` and `windows` are spatial shapes: what the window slides over, and how many places it takes.
  Sweep(std::vector<WindowAxis> axes, std::span<const int64_t> map, std::span<const int64_t> windows);

  int64_t map_size() const { return map_size_; }
  int64_t window_count() const { return window_count_; }
  int64_t tap_count() const { return tap_count_; }

  /// Moves to the first tap, or the next in row-major order. False after the last.
  bool next_tap();
  int64_t tap() const { return tap_; }

  /// Calls `visit(element, window)`, with row-major positions, for each window whose tap is not on a pad.
  template <class Visit>
  void for_each(Visit visit) const {
    const int64_t stride = axes_.back().stride;
    for (const Row& row : rows_) {
      for (int64_t i = 0; i < row_length_; ++i) visit(row.element + i * stride, row.window + i);
    }
  }

 private:
  struct Row {
    int64_t element;
    int64_t window;
  };

  std::vector<WindowAxis> axes_;
  Shape map_;
  Shape windows_;
  Shape kernel_;
  int64_t map_size_;
  int64_t window_count_;
  int64_t tap_count_ = 0;

  int64_t tap_ = -1;
  Shape tap_index_;
  std::vector<Row> rows_;
  int64_t row_length_ = 0;
};

}  // namespace anysize
