// Each channel's sum or mean over a picture, as squeeze-and-excite and instance norms need it. A chain adds up its rows
// while they are still in cache.
#pragma once

#include "cpu/conv/layer.h"

namespace anysize::cpu {

/// Each row is summed by itself, so the result does not depend on which thread had it.
class ChannelTotals {
 public:
  ChannelTotals(const Machine& machine, bool averages) : machine_(machine), averages_(averages) {}

  /// [image][row][channel]
  static Target allocate_row_sums(const Image& picture, ScratchAllocator& allocator);

  /// `slab` has all columns, and its channels are those of `row_sums` from the first on.
  void add_rows(const Image& slab, int64_t image, Range rows, Target row_sums) const;
  /// On all threads.
  void add_all_rows(const Image& picture, Target row_sums) const;
  /// `totals` is a dense [image][channel].
  void finish(const Image& picture, Target row_sums, float* totals) const;

 private:
  const Machine& machine_;
  bool averages_;
};

}  // namespace anysize::cpu
