#pragma once

#include "graph/op.h"

namespace anysize {

struct ConstantOfShape final : Op {
  /// One element.
  Tensor value;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// The Range operator. Inputs: start, limit and step.
struct Progression final : Op {
  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
