#pragma once

#include "graph/op.h"

namespace anysize {

/// Inputs: data, pads, and optionally the constant's value (0 by default) and axes.
struct Pad final : Op {
  enum class Mode { constant, reflect, edge, wrap };

  /// A negative amount crops, and cropping comes first: what it removes is not reflected, repeated or wrapped.
  struct Axis {
    Expr before;
    Expr after;
  };

  Mode mode = Mode::constant;

  /// One for every axis of the data, or nothing where only a run will tell.
  static std::optional<std::vector<Axis>> axes(const Operands& inputs);

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0 || index == 2; }
};

}  // namespace anysize
