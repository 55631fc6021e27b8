#pragma once

#include "graph/op.h"

namespace anysize {

/// LRN: x / (bias + alpha * mean)^beta, where mean is that of the squares in `size` neighbouring channels.
struct LocalResponseNormalization final : Op {
  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
