// The passes. The runtime folds every module; a back end picks from the rest.
#pragma once

#include "ops/elementwise.h"
#include "passes/module.h"

namespace anysize {

/// Inlines each If that the shapes decide, and removes constant and size arithmetic, no-ops and dead nodes.
void fold(Module& module);

/// Whether all of a node's outputs follow from the input shapes alone.
bool is_known(const Node& node, const Module& module);

/// Spells out, in transposes, GEMMs and the like, the operators that are no more than those: an Einsum of two
/// inputs, plain Attention, a Gemm of batches, gated activations, and ONNX Runtime's fused and experimental operators.
void expand_composites(Module& module);

/// Computes in float32 what the model computes in float16 or bfloat16, rounding only where a result leaves the
/// operators that do so. The model's own Casts still round.
void widen_half_floats(Module& module);

/// Computes once what several nodes compute alike, such as the mask that each block of a Swin builds for itself.
void merge_duplicates(Module& module);

/// Turns the spelled-out forms of hard-swish, swish, GELU and their kin into one node each.
void recognize_activations(Module& module);

/// Turns the nodes that spell out a layer norm, over any one axis, into one.
void recognize_layer_norms(Module& module);

/// Turns two GEMMs around a Softmax, with their scales and masks, into a FusedAttention.
void fuse_attention(Module& module);

/// Moves a Pad with zeros into the convolution or average pool that reads it.
void fuse_pads(Module& module);

/// Moves what follows a convolution or GEMM into it: batch norm, scales and shifts into its weights, and
/// a residual and an activation that `can_fuse` allows into its epilogue. It sees through Transposes and reshapes.
void fuse_epilogues(Module& module, bool (*can_fuse)(Function));

/// Moves a 1x1 convolution ahead of an enlarging Resize, also through a Concat, where that saves time.
void convolve_before_enlarging(Module& module);

/// Makes one of two 1x1 convolutions or linear layers in a row, where that takes no more multiplications.
void merge_linear_layers(Module& module);

/// Makes one GEMM of those for an attention's queries, keys and values that read the same input.
void join_projections(Module& module);

/// Writes convolutions and pools over three axes with ones over two. It comes last, since fusion cannot see through it.
void flatten_volumes(Module& module);

/// Where the data decides a Resize's lengths, binds them in a small node before it, so that it can run on a fast kernel
/// in the next stage. Nothing reads that node's output, so no pass that removes dead nodes may follow.
void split_resize_lengths(Module& module);

}  // namespace anysize
