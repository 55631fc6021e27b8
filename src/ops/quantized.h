// The one form of every operator on quantized tensors: dequantize the inputs, run a float operator, quantize.
//
// QLinearConv is a Conv whose operands are inputs {0, 1, 2}, {3, 4, 5} and {8}, with its output's parameters at 6 and
// 7. ConvInteger is the same with no scales. A pass gives this form to an operator between quantize pairs too.
// Nothing is rounded before the output, so integer kernels that sum exactly give the same result.
#pragma once

#include "graph/graph.h"
#include "graph/op.h"
#include "ops/activation.h"

namespace anysize {

struct Quantized final : Op {
  enum class Role {
    /// Goes to the float operator as it is.
    plain,
    quantized,
    /// Integers whose scale is the product of those of the first two operands.
    bias,
    /// Floats that are first quantized as DynamicQuantizeLinear would.
    dynamic,
  };

  /// Where among the node's inputs a tensor and its parameters are. A scale that is absent is 1, and a zero point 0.
  struct Operand {
    Role role = Role::plain;
    int64_t value = absent;
    int64_t scale = absent;
    int64_t zero_point = absent;
    /// Of parameters that are vectors; may count from the end.
    int64_t axis = 1;
  };

  std::shared_ptr<const Op> inner;
  /// The inputs of `inner`. With `is_variadic` the last one repeats, three places further on each time.
  std::vector<Operand> operands;
  bool is_variadic = false;
  /// Of the result of `inner`, before it is quantized.
  Activation activation;
  /// Without a scale the output is not quantized, and has `unquantized_dtype`.
  int64_t output_scale = absent;
  int64_t output_zero_point = absent;
  DType unquantized_dtype = DType::float32;
  /// Whether the first operand and the output have their channels last, unlike those of `inner`.
  bool channels_last = false;

  /// Those of one node, with `absent` for the inputs that it leaves out.
  std::vector<Operand> operands_of(const Operands& inputs) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

}  // namespace anysize
