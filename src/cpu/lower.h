// The back end's lowerings, one for each family of operators. Each returns false for a node that it does not take.
#pragma once

#include <memory>

#include "cpu/machine.h"
#include "lower/lowering.h"
#include "lower/recipes/fused_elementwise.h"

namespace anysize::cpu {

using LowerFunction = bool(const Node& node, Lowering& lowering, const Machine& machine);

// These see only nodes whose first input and output are float32.
LowerFunction lower_attention;
LowerFunction lower_grid_sample;
LowerFunction lower_pool;
LowerFunction lower_channel_layer;
LowerFunction lower_cumulative_sum;
LowerFunction lower_deform_conv;
LowerFunction lower_dft;
LowerFunction lower_library_function;
LowerFunction lower_resize_of_any_axes;
LowerFunction lower_roi_align;

// These check types themselves.
LowerFunction lower_arg_extreme;
LowerFunction lower_cast;
LowerFunction lower_indexed_elements;
LowerFunction lower_indexed_slices;
LowerFunction lower_mask;
LowerFunction lower_recurrent;
LowerFunction lower_top_k;

/// For quantized operators and int8 tensors.
LowerFunction lower_quantized;
bool has_quantized_kernel(const Node& node, const Module& module);

/// For `Backend::fuse`: a Resize that also adds its result to another picture.
std::optional<Step> fuse_resize_and_sum(const Step& producer, const Step& consumer);

/// For a step that sums along the middle one of three axes, whether it averages. Nothing for any other step.
std::optional<bool> sum_averages(const Step& step);

std::shared_ptr<const Kernel> make_copy_kernel(const Machine& machine);

}  // namespace anysize::cpu
