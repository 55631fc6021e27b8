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
};

/// The same text for convolutions that one layer can serve. `tile` is the side of Winograd's, or 0.
std::string key_of(const Tensor& weights, const ConvSpec& spec, int64_t tile);

/// Any convolution, as a GEMM over pointers to pixels.
std::shared_ptr<const Layer> make_direct_conv(const Machine& machine, const ConvSpec& spec);
/// The same for an input from `make_interleave`: a kernel row is then one run of memory, so few channels do no harm.
std::shared_ptr<const Layer> make_interleaved_conv(const Machine& machine, const ConvSpec& spec);
std::shared_ptr<const Layer> make_transposed_conv(const Machine& machine, const ConvSpec& spec);

/// For 3x3, stride 1 and one group. `tile` is the side of an output tile: 2 or 4.
std::shared_ptr<const Layer> make_winograd_conv(const Machine& machine, const ConvSpec& spec, int64_t tile);

/// For groups of one channel.
std::shared_ptr<const Layer> make_depthwise_conv(const Machine& machine, const ConvSpec& spec);

/// Copies a picture of few channels, in any layout, to dense pixels with zeros for the left and right pads.
std::shared_ptr<const Layer> make_interleave(const Machine& machine);

/// Spreads each pixel's channels, which are [row][column][channel], over a block of pixels.
std::shared_ptr<const Layer> make_unfold(const Machine& machine, int64_t rows, int64_t columns, int64_t channels);

}  // namespace anysize::cpu
