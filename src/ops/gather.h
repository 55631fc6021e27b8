#pragma once

#include "graph/op.h"

namespace anysize {

/// Picks slices of input 0 along one axis. The indices, input 1, may count from the end.
struct Gather final : Op {
  /// May count from the end.
  int64_t axis = 0;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

}  // namespace anysize
