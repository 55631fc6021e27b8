#pragma once

#include "graph/op.h"

namespace anysize {

/// The Reduce operators. The optional input 1 lists the axes.
struct Reduce final : Op {
  enum class Kind { sum, mean, max, min, prod, l1, l2, log_sum, log_sum_exp, sum_square };

  Kind kind = Kind::sum;
  bool keepdims = true;
  /// Whether naming no axis means none, rather than all.
  bool noop_with_empty_axes = false;

  /// The reduced axes, ascending and counted from the front, or nothing where only a run will tell.
  std::optional<std::vector<int64_t>> axes(const Operands& inputs) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// CumSum and CumProd. Input 1 is the axis.
struct Cumulative final : Op {
  bool multiplies = false;
  bool exclusive = false;
  bool reverse = false;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
