#pragma once

#include "ops/conv.h"
#include "passes/rewriter.h"

namespace anysize {

/// A 1x1 Conv or a MatMul, in float32 and with constant weights.
struct LinearLayer {
  static std::optional<LinearLayer> of(const Rewriter& graph, const Node* node);

  bool has_residual() const { return node->input(Convolution::residual_input) != absent; }

  /// A row for each input channel.
  std::vector<double> matrix() const;

  /// Rows of such a matrix, as weights for a node like this one.
  ValueId add_weights(Rewriter& graph, std::span<const double> rows) const;

  const Node* node = nullptr;
  bool is_convolution = false;
  int64_t inputs = 0;
  int64_t outputs = 0;
  /// Of the channels.
  int64_t axis = 1;
  Tensor weights;
  Tensor bias;
  Activation activation;
};

}  // namespace anysize
