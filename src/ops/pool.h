// Pooling over a sliding window, and over whole maps.
#pragma once

#include "graph/op.h"
#include "ops/window.h"

namespace anysize {

enum class PoolKind { max, average, lp };

/// Padding never wins a maximum. A max pool has a second, optional output: where in the input each maximum lies.
struct Pool final : Op {
  PoolKind kind = PoolKind::max;
  Window window;
  /// Whether an average divides by the taps on the pads too. Those past `pad_after` never count.
  bool count_include_pad = false;
  int64_t p = 2;
  /// Whether the positions of maxima count the first spatial axis fastest.
  bool column_major_indices = false;

  std::vector<WindowAxis> axes(const Operands& inputs) const { return window.slide(spatial(inputs.shape(0))); }

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

struct GlobalPool final : Op {
  PoolKind kind = PoolKind::average;
  int64_t p = 2;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

Pool read_pool(PoolKind kind, const Attributes& attributes);

}  // namespace anysize
