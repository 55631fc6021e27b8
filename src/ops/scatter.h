#pragma once

#include "graph/op.h"

namespace anysize {

/// Each index replaces its own coordinate along `axis`.
struct GatherElements final : Op {
  /// May count from the end.
  int64_t axis = 0;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

/// The last axis of the indices holds coordinates, which follow `batch_dims` shared axes.
struct GatherND final : Op {
  int64_t batch_dims = 0;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

enum class ScatterReduction { none, add, mul, max, min, mean };

/// ScatterElements, or without an axis ScatterND. With no reduction, the last update of a place wins.
struct Scatter final : Op {
  std::optional<int64_t> axis;
  ScatterReduction reduction = ScatterReduction::none;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index != 1 && reduction == ScatterReduction::none; }
};

}  // namespace anysize
