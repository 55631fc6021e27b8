#pragma once

#include "graph/op.h"

namespace anysize {

struct LpNormalization final : Op {
  /// May count from the end.
  int64_t axis = -1;
  bool is_euclidean = true;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

struct MeanVarianceNormalization final : Op {
  /// Empty for all.
  Shape axes;
  float epsilon = 1e-9F;
  bool normalizes_variance = true;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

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
