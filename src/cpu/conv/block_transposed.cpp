// A transposed convolution as a plain one to all the channels of a block of pixels, and a move. With few channels, that
// fills vectors far better than a convolution for each phase does.
#include "base/indexing.h"
#include "cpu/conv/layers.h"

namespace anysize::cpu {
namespace {

/// The input pixels, along one axis, that a block of outputs is made from.
int64_t reach_of(const Footprint::Axis& axis) { return ceil_div(axis.kernel, axis.stride); }

bool blocks_pay(const ConvSpec& spec, const Dims& pads, int64_t lanes) {
  const auto [y, x] = spec.window;
  if (spec.groups > 1 || y.dilation > 1 || x.dilation > 1 || !(pads[0].constant() >= 0) || !(pads[1].constant() >= 0))
    return false;
  const int64_t in_blocks = reach_of(y) * reach_of(x) * ceil_div(y.stride * x.stride * spec.output_channels, lanes);
  const int64_t in_phases = y.kernel * x.kernel * ceil_div(spec.output_channels, lanes);
  // One tap for all phases also reads each input once.
  return reach_of(y) * reach_of(x) == 1 ? in_blocks <= in_phases : in_blocks < in_phases;
}

std::shared_ptr<const Layer> convolution_to_blocks(const ConvSpec& spec, const Machine& machine) {
  const auto [y, x] = spec.window;
  const int64_t channels = spec.output_channels;
  const int64_t columns = y.stride * x.stride * channels;
  const int64_t taps = reach_of(y) * reach_of(x);
  Tensor weights(DType::float32, {spec.input_channels, columns, taps});
  for (int64_t given = 0; given < y.kernel * x.kernel; ++given) {
    const int64_t down = given / x.kernel;
    const int64_t across = given % x.kernel;
    const int64_t phase = down % y.stride * x.stride + across % x.stride;
    // Later taps of a transposed kernel come from earlier pixels.
    const int64_t tap = taps - 1 - (down / y.stride * reach_of(x) + across / x.stride);
    copy_box(Shape{spec.input_channels, channels}, sizeof(float), spec.weights.data + given,
             Shape{spec.weights.row_stride, spec.weights.column_stride},
             weights.values<float>().data() + phase * channels * taps + tap, Shape{columns * taps, taps});
  }
  Tensor bias(DType::float32, {y.stride * x.stride, channels});
  if (spec.bias) copy_box(bias.shape(), sizeof(float), spec.bias.data(), Shape{0, 1}, bias.data(), Shape{channels, 1});
  return make_direct_conv(machine, {.window = {{reach_of(y)}, {reach_of(x)}},
                                    .input_channels = spec.input_channels,
                                    .output_channels = columns,
                                    .weights = {floats_of(weights), columns * taps, taps},
                                    .bias = bias,
                                    .epilogue = spec.epilogue});
}

}  // namespace

std::optional<Step> transposed_in_blocks(const ConvSpec& spec, const LayerStep& step, const Machine& machine) {
  if (step.side.buffer >= 0 || !blocks_pay(spec, step.pads, machine.simd_for(spec.output_channels).lanes))
    return std::nullopt;
  LayerStep convolve{convolution_to_blocks(spec, machine), step.input, step.output};
  convolve.output.shape[1] *= spec.window.y.stride * spec.window.x.stride;
  // Whole blocks of the pad are never computed, and the rest of it is cropped from the first.
  const auto place = [&](const Footprint::Axis& window, int64_t axis) {
    const int64_t pad = *step.pads[axis].constant();
    const BlockAxis blocks = {window.stride, pad % window.stride};
    convolve.pads[axis] = reach_of(window) - 1 - pad / window.stride;
    convolve.output.shape[2 + axis] =
        floor_div(step.output.shape[2 + axis] + (blocks.cropped + blocks.length - 1), blocks.length);
    return blocks;
  };
  const BlockAxis rows = place(spec.window.y, 0);
  const BlockAxis columns = place(spec.window.x, 1);
  return step_of_layers({convolve, {make_unfold(machine, rows, columns), convolve.output, step.output}}, machine);
}

}  // namespace anysize::cpu
