// A picture's bytes, wherever they lie, and a loop over its rows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/thread_pool.h"
#include "image/size.h"

namespace anysize::image {

/// Rows of pixels with adjacent channels. It owns nothing.
struct Pixels {
  std::uint8_t* data = nullptr;
  Size size;
  int64_t channels = 0;
  /// Bytes from one row to the next.
  int64_t stride = size.width * channels;

  std::uint8_t* row(int64_t y) const { return data + y * stride; }
  int64_t row_bytes() const { return size.width * channels; }
  Pixels window(int64_t top, int64_t left, Size part) const {
    return {row(top) + left * channels, part, channels, stride};
  }
};

/// Calls `body(y, thread)` for each row. `work` is the bytes that one row handles; a small picture wakes no thread.
template <class Body>
void for_each_row(ThreadPool& pool, int64_t rows, int64_t work, const Body& body) {
  constexpr int64_t work_worth_a_task = 128 << 10;
  const int64_t band = ceil_div(work_worth_a_task, work);
  pool.for_each(ceil_div(rows, band), [&](int64_t task, int thread) {
    for (int64_t y = task * band; y < std::min(rows, (task + 1) * band); ++y) body(y, thread);
  });
}

}  // namespace anysize::image
