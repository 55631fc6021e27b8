// Convolution and transposed convolution, along any number of spatial axes.
#pragma once

#include "graph/op.h"
#include "ops/activation.h"
#include "ops/window.h"

namespace anysize {

/// What the two have in common. The inputs are X, W, an optional bias, and an optional residual of the output's shape.
/// The result is activation(sum + bias + residual), or activation(sum + bias) + residual.
struct Convolution : Op {
  static constexpr int64_t bias_input = 2;
  static constexpr int64_t residual_input = 3;

  Window window;
  int64_t group = 1;
  Activation activation;
  bool residual_after_activation = false;

  /// One for each spatial axis, from the shapes of X and W. The kernel's lengths must be constants.
  virtual std::vector<WindowAxis> axes(const Dims& input, const Dims& weights) const = 0;
  std::vector<WindowAxis> axes(const Operands& inputs) const { return axes(inputs.shape(0), inputs.shape(1)); }

  /// Checks that X and W suit each other.
  virtual Dims output_dims(Inference& node, const Dims& input, const Dims& weights) const = 0;

  void infer(Inference& node) const final;

 protected:
  /// Adds the bias and the residual, applies the activation and writes the output.
  void finish(std::vector<double>& sums, Call& call) const;
};

/// W is [output channels, input channels / group, kernel...].
struct Conv final : Convolution {
  using Convolution::axes;
  std::vector<WindowAxis> axes(const Dims& input, const Dims& weights) const override;
  Dims output_dims(Inference& node, const Dims& input, const Dims& weights) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

/// W is [input channels, output channels / group, kernel...]. Tap `k` of input `i` adds to the output at
/// `i * stride + k * dilation - pad_before`, so the pads are what is cropped. `pad_after` is negative where the output
/// goes on past the last tap.
struct ConvTranspose final : Convolution {
  Shape output_padding;
  /// Where given, it decides the pads.
  Shape output_shape;

  using Convolution::axes;
  std::vector<WindowAxis> axes(const Dims& input, const Dims& weights) const override;
  Dims output_dims(Inference& node, const Dims& input, const Dims& weights) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

/// The window and the group, for the operators that are built on Conv.
Conv read_conv(const Attributes& attributes);

}  // namespace anysize
