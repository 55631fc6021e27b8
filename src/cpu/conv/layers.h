// The layers.
#pragma once

#include <memory>

#include "cpu/conv/epilogue.h"
#include "cpu/conv/layer.h"
#include "cpu/conv/panels.h"

namespace anysize::cpu {

/// A convolution with its weights as the model has them. Its side input is the residual.
struct ConvSpec {
  Footprint window;
  int64_t groups = 1;
  /// Both for one group.
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  /// A tap's weights, by input channel and output channel, are `weights` moved on by `group * group_stride + tap`.
  MatrixView weights;
  int64_t group_stride = 0;
  /// May be absent.
  Tensor bias;
  Epilogue epilogue;
  /// Many of its inputs are then zero.
  bool follows_relu = false;
};

/// The fastest layer for a convolution that is not transposed, at the typical size of its [N, C, H, W] output.
/// `weights` are what `spec` points into.
std::shared_ptr<const Layer> choose_layer(const Tensor& weights, const ConvSpec& spec, const Dims& output,
                                          Lowering& lowering, const Machine& machine);

/// Any convolution, as a GEMM over pointers to pixels.
std::shared_ptr<const Layer> make_direct_conv(const Machine& machine, const ConvSpec& spec);
/// The same where `may_skip_zeros`.
std::shared_ptr<const Layer> make_sparse_conv(const Machine& machine, const ConvSpec& spec);
/// The same for an input from `make_interleave`: a kernel row is then one run of memory, so few channels do no harm.
std::shared_ptr<const Layer> make_interleaved_conv(const Machine& machine, const ConvSpec& spec);
std::shared_ptr<const Layer> make_transposed_conv(const Machine& machine, const ConvSpec& spec);

/// For 3x3, stride 1 and one group. `tile` is the side of an output tile: 2 or 4.
std::shared_ptr<const Layer> make_winograd_conv(const Machine& machine, const ConvSpec& spec, int64_t tile);

/// Whether a layer is wide enough for Strassen's method, when a run gives it this many pixels.
bool strassen_pays(const ConvSpec& spec, int64_t pixels, const Kernels& simd);
/// Weights that cannot be balanced get a direct convolution.
std::shared_ptr<const Layer> make_strassen_conv(const Machine& machine, const ConvSpec& spec);

/// For groups of one channel.
std::shared_ptr<const Layer> make_depthwise_conv(const Machine& machine, const ConvSpec& spec);

/// Copies a picture of few channels, in any layout, to dense pixels with zeros for the left and right pads.
std::shared_ptr<const Layer> make_interleave(const Machine& machine);

struct BlockAxis {
  int64_t length = 1;
  /// Pixels of the first block that are left out.
  int64_t cropped = 0;
};

/// Spreads each pixel's channels, which are [row][column][channel], over a block of pixels.
std::shared_ptr<const Layer> make_unfold(const Machine& machine, BlockAxis rows, BlockAxis columns);

/// A transposed convolution as a plain one and an unfold, where that is faster. `step` needs no layer.
std::optional<Step> transposed_in_blocks(const ConvSpec& spec, const LayerStep& step, const Machine& machine);

}  // namespace anysize::cpu
