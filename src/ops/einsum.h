#pragma once

#include <string>

#include "graph/op.h"

namespace anysize {

struct Einsum final : Op {
  /// One character for each axis of each input and of the output. The axes of an ellipsis are 1, 2... from the last.
  struct Labels {
    std::vector<std::string> inputs;
    std::string output;
  };

  std::string equation;

  /// Throws a ModelError unless the equation is sound and suits these ranks.
  Labels labels(const Shape& ranks) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

}  // namespace anysize
