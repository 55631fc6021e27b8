// Placing buffers in one block of memory, at any size, in linear time.
//
// Packing well is slow, so it is done once, for typical sizes. What is kept is only which block lies on which.
// At a new size each block drops onto the highest of those under it, which is valid whatever the sizes are.
#pragma once

#include <span>
#include <vector>

#include "base/arithmetic.h"

namespace anysize {

/// The first and the last step that use a block.
struct Lifetime {
  int first = 0;
  int last = 0;
};

class ArenaLayout {
 public:
  static constexpr int64_t alignment = 64;

  ArenaLayout() = default;
  ArenaLayout(std::span<const Lifetime> lifetimes, std::span<const int64_t> typical_bytes);

  /// Fills in each block's offset and returns the bytes needed.
  int64_t place(std::span<const int64_t> bytes, std::span<int64_t> offsets) const;

 private:
  /// From the bottom up.
  std::vector<int> order_;
  /// For each block, those that it rests on directly at some time of its life.
  std::vector<std::vector<int>> under_;
};

}  // namespace anysize
