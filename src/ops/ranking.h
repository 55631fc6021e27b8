#pragma once

#include "graph/op.h"

namespace anysize {

/// ArgMax and ArgMin. A NaN wins only if it comes first.
struct ArgExtreme final : Op {
  bool largest = true;
  /// May count from the end.
  int64_t axis = 0;
  bool keepdims = true;
  bool last_of_equals = false;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Its results are always sorted, with NaN as the largest, and of equal elements the earlier comes first.
struct TopK final : Op {
  /// May count from the end.
  int64_t axis = -1;
  bool largest = true;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
