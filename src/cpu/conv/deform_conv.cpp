// DeformConv as a chain of two layers. The first samples each pixel's taps, and the second is a pointwise convolution
// of those, so the samples of a large picture never leave the cache.
#include "ops/deform_conv.h"

#include <numeric>

#include "base/indexing.h"
#include "cpu/conv/layers.h"
#include "cpu/conv/sampling.h"
#include "cpu/conv/windows.h"
#include "cpu/lower.h"

namespace anysize::cpu {
namespace {

/// Its side input has the offsets' channels and then the mask's, if there is one, with any strides. Its output's
/// channels are [group][tap][channel of the group].
class DeformedTaps final : public Layer {
 public:
  DeformedTaps(const Machine& machine, const DeformConv& op, const Footprint& window, int64_t channels)
      : Layer(machine),
        window_(window),
        taps_(window.y.kernel * window.x.kernel),
        offset_groups_(op.offset_groups),
        in_group_(channels / op.conv.group),
        in_offset_group_(channels / op.offset_groups),
        run_(std::gcd(in_group_, in_offset_group_)) {}

  std::string name() const override { return "deform"; }

  Traits traits() const override {
    return {.cycles = static_cast<double>(taps_ * offset_groups_ * (80 + in_offset_group_)) / 2, .can_follow = false};
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    const int64_t fields = offset_groups_ * taps_;
    const int64_t field_stride = call.side.channel_stride;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const Source moves = call.side.read(image, y);
      const Target pixels = call.output.pixels(image, y);
      for (int64_t field = 0; field < fields; ++field) {
        const int64_t tap = field % taps_;
        const int64_t row = y * window_.y.stride - call.pads.top + tap / window_.x.kernel * window_.y.dilation;
        const int64_t first_column =
            call.first_column * window_.x.stride + tap % window_.x.kernel * window_.x.dilation - call.pads.left;
        for (int64_t x = 0; x < call.output.width; ++x) {
          const float* move = moves[x] + 2 * field * field_stride;
          Neighbours down = Neighbours::of(static_cast<double>(row) + move[0], call.input.height);
          const Neighbours across = Neighbours::of(
              static_cast<double>(first_column + x * window_.x.stride) + move[field_stride], call.input.width);
          if (call.side.channels > 2 * fields) {
            for (float& weight : down.weights) weight *= moves[x][(2 * fields + field) * field_stride];
          }
          write(call.input, image, down, across, field / taps_, tap, pixels[x]);
        }
      }
    }
  }

 private:
  void write(const Image& input, int64_t image, const Neighbours& down, const Neighbours& across, int64_t offset_group,
             int64_t tap, float* pixel) const {
    const int64_t first = offset_group * in_offset_group_;
    for (int64_t channel = first; channel < first + in_offset_group_; channel += run_) {
      float* to = pixel + (channel / in_group_ * taps_ + tap) * in_group_ + channel % in_group_;
      corners_of(input.slab({channel, channel + run_}), image, down, across).blend(simd(), to, run_);
    }
  }

  Footprint window_;
  int64_t taps_;
  int64_t offset_groups_;
  /// In channels, as is the run that is of one group and one offset group.
  int64_t in_group_;
  int64_t in_offset_group_;
  int64_t run_;
};

std::shared_ptr<const Layer> convolution_of_taps(const Tensor& weights, const Tensor& bias, int64_t groups,
                                                 const Dims& output, Lowering& lowering, const Machine& machine) {
  const int64_t channels = weights.shape()[1];
  const int64_t taps = weights.shape()[2] * weights.shape()[3];
  const Shape shape = {weights.shape()[0], taps, channels};
  Tensor by_tap(DType::float32, shape);
  copy_box(shape, sizeof(float), weights.data(), Shape{taps * channels, 1, taps}, by_tap.data(), dense_strides(shape));
  return choose_layer(by_tap,
                      {.groups = groups,
                       .input_channels = taps * channels,
                       .output_channels = shape[0] / groups,
                       .weights = {floats_of(by_tap), 1, taps * channels},
                       .group_stride = by_tap.size() / groups,
                       .bias = bias},
                      output, lowering, machine);
}

/// A layer has one side input, so a mask is put behind the offsets.
View offsets_and_mask(const Node& node, Lowering& lowering) {
  View offsets = lowering.view(node.inputs[DeformConv::offset_input]);
  if (node.input(DeformConv::mask_input) == absent) return offsets;
  const View mask = lowering.view(node.inputs[DeformConv::mask_input]);
  Dims shape = offsets.shape;
  shape[1] += mask.shape[1];
  View both = lowering.temporary(DType::float32, shape, lowering.order_of(offsets));
  lowering.copy(offsets, both.sliced(1, 0, offsets.shape[1]));
  lowering.copy(mask, both.sliced(1, offsets.shape[1], mask.shape[1]));
  return both;
}

}  // namespace

bool lower_deform_conv(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<DeformConv>(node);
  if (op == nullptr) return false;
  const auto is_float32 = [&](ValueId value) {
    return value == absent || lowering.fact(value).dtype == DType::float32;
  };
  const Tensor weights = lowering.module().constant(node.inputs[1]);
  const Tensor bias = lowering.module().constant(node.input(DeformConv::bias_input));
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_float32) || !weights || weights.size() == 0 ||
      weights.shape().size() != 4 || (!bias && node.input(DeformConv::bias_input) != absent))
    return false;

  const PlacedWindow window = place_window(op->conv.axes(lowering.module().analysis.operands(node)));
  const int64_t channels = weights.shape()[1] * op->conv.group;
  LayerStep sample = {.layer = std::make_shared<DeformedTaps>(machine, *op, window.footprint, channels),
                      .input = read_picture(node.inputs[0], lowering),
                      .side = offsets_and_mask(node, lowering),
                      .pads = window.pads};
  const LayerStep convolve = {.layer = convolution_of_taps(weights, bias, op->conv.group,
                                                           lowering.fact(node.outputs[0]).shape, lowering, machine),
                              .output = allocate_picture(node.outputs[0], lowering)};
  sample.output = convolve.output;
  sample.output.shape[1] = channels * weights.shape()[2] * weights.shape()[3];
  lowering.emit(step_of_layers({sample, convolve}, machine));
  return true;
}

}  // namespace anysize::cpu
