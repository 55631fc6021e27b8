// The operators that subtract a mean, divide by a deviation, then scale and shift.
#pragma once

#include "graph/op.h"

namespace anysize {

/// The inputs are X, scale, bias, mean and variance: one value for each channel, or before opset 9, with `spatial` off,
/// for each element of a sample.
struct BatchNormalization final : Op {
  float epsilon = 1e-5F;
  /// Normalises by the batch's own statistics, and gives the updated running ones as two further outputs.
  bool training = false;
  float momentum = 0.9F;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Over `axis` and all the axes after it. The inputs are X, scale and an optional bias, which broadcast to X.
/// The further outputs, the mean and the inverse deviation, are optional.
struct LayerNormalization final : Op {
  /// May count from the end.
  int64_t axis = -1;
  float epsilon = 1e-5F;
  /// Off for RMSNormalization, which takes the mean to be 0.
  bool subtracts_mean = true;
  DType statistics_dtype = DType::float32;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Over each channel of each sample. The inputs are X, and a scale and a bias for each channel.
struct InstanceNormalization final : Op {
  float epsilon = 1e-5F;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Over each group of channels of each sample. The inputs are X, and a scale and a bias for each channel or, as
/// before opset 21, for each group.
struct GroupNormalization final : Op {
  int64_t groups = 1;
  float epsilon = 1e-5F;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
