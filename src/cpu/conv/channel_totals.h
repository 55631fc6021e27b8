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

  /// On all threads, of what `layer` has written.
  void sum_all_rows(const Layer& layer, const Image& picture, Target row_sums) const;
  /// `totals` is a dense [image][channel].
  void finish(const Image& picture, Target row_sums, float* totals) const;

 private:
  const Machine& machine_;
  bool averages_;
};

}  // namespace anysize::cpu
