#pragma once

#include "graph/op.h"

namespace anysize {

/// The outputs are consecutive pieces of input 0, of the lengths in the optional input 1.
struct Split final : Op {
  /// May count from the end.
  int64_t axis = 0;
  /// Without input 1: whether the last piece may be shorter than the others, as from opset 18 on.
  bool uneven = false;
  int64_t piece_count = 1;

  /// The length of each piece, also of those that the node leaves out; or nothing where only a run will tell.
  std::optional<std::vector<Expr>> lengths(const Operands& inputs) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

}  // namespace anysize
