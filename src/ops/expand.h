// Operators that repeat their input. The output's shape tells how often.
#pragma once

#include "graph/op.h"

namespace anysize {

/// Broadcasts input 0 against the shape in input 1.
struct Expand final : Op {
  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

struct Tile final : Op {
  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

}  // namespace anysize
