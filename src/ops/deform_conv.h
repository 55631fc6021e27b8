#pragma once

#include "ops/conv.h"

namespace anysize {

/// A convolution whose taps are moved, and weighted, by further inputs. The offsets' channels are
/// [offset group][tap][axis], and the mask's [offset group][tap].
struct DeformConv final : Op {
  static constexpr int64_t offset_input = 2;
  static constexpr int64_t bias_input = 3;
  static constexpr int64_t mask_input = 4;

  Conv conv;
  int64_t offset_groups = 1;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

}  // namespace anysize
