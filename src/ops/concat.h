#pragma once

#include "graph/op.h"

namespace anysize {

struct Concat final : Op {
  /// May count from the end.
  int64_t axis = 0;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t /*index*/) const override { return true; }
};

}  // namespace anysize
