#pragma once

#include "graph/op.h"

namespace anysize {

/// Softmax, LogSoftmax and Hardmax.
struct Softmax final : Op {
  enum class Kind { softmax, log_softmax, hardmax };

  Kind kind = Kind::softmax;
  /// May count from the end.
  int64_t axis = -1;
  /// Before opset 13, `axis` and all the axes after it count as one.
  bool flattens = false;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Softmax over adjacent values, in place. A row with nothing but -infinity becomes NaN.
void softmax_row(std::span<double> row);

}  // namespace anysize
