// What ONNX Runtime's optimiser makes of several standard operators, and leaves in the files that it saves.
#pragma once

#include "ops/matmul.h"
#include "ops/normalization.h"

namespace anysize {

/// A MatMul of transposed inputs. Its factor is the scale of `product.activation`.
struct FusedMatMul final : Op {
  struct Side {
    /// Whether the first axis moves in front of the last. This comes first.
    bool rotates_batch = false;
    /// Whether the last two axes change places.
    bool transposes = false;

    Shape permutation(int64_t rank) const;
  };

  Side a;
  Side b;
  MatMul product;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// A LayerNormalization of X + skip + bias. The inputs are X, skip, scale, the optional shift and the optional bias.
/// Output 3, which is optional, is the sum.
struct SkipLayerNormalization final : Op {
  LayerNormalization norm;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
