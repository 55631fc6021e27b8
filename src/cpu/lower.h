// The back end's lowerings, one for each family of operators. Each returns false for a node that it does not take.
#pragma once

#include <memory>

#include "cpu/machine.h"
#include "ops/elementwise.h"
#include "runtime/lowering.h"

namespace anysize::cpu {

using LowerFunction = bool(const Node& node, Lowering& lowering, const Machine& machine);

// These see only nodes whose first input and output are float32.
LowerFunction lower_convolution;
LowerFunction lower_pool;
LowerFunction lower_channel_scale;
LowerFunction lower_matmul;
LowerFunction lower_elementwise;
LowerFunction lower_resize;
LowerFunction lower_reduction;
LowerFunction lower_softmax;
LowerFunction lower_normalization;

// These check types themselves.
LowerFunction lower_cast;
LowerFunction lower_recurrent;

/// The passes and the lowering for quantized operators and 8-bit tensors.
void optimize_quantized(Module& module);
LowerFunction lower_quantized;

std::shared_ptr<const Kernel> make_copy_kernel(const Machine& machine);

bool has_unary_kernel(Function function);

}  // namespace anysize::cpu
