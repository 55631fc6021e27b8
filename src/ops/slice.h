#pragma once

#include "graph/op.h"

namespace anysize {

/// Inputs: data, starts, ends, and optionally axes and steps.
struct Slice final : Op {
  /// Element i of the output is element `start + i * step` of the input. With a length of 0, `start` means nothing.
  struct Axis {
    Expr start;
    Expr length;
    int64_t step = 1;
  };

  /// One for every axis of the data, or nothing where only a run will tell.
  static std::optional<std::vector<Axis>> axes(const Operands& inputs);

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

}  // namespace anysize
