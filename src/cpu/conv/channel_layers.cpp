// Work on each pixel's channels, as layers, so that it can join the chain of the convolutions around it.
#include "base/convert.h"
#include "cpu/conv/panels.h"
#include "cpu/conv/windows.h"
#include "cpu/lower.h"
#include "ops/conv.h"
#include "ops/normalization.h"
#include "ops/reference_gemm.h"
#include "passes/rewriter.h"

namespace anysize::cpu {
namespace {

/// Combines each channel with a number that its side input has for that image and channel.
class PerChannel final : public Layer {
 public:
  /// `numbers` are absent unless they are constant, and the same for every image.
  PerChannel(const Machine& machine, Function function, int64_t channels, Tensor numbers)
      : Layer(machine, channels),
        function_(function),
        vectors_(ceil_div(channels, simd().lanes)),
        numbers_(std::move(numbers)) {}

  Tensor slopes() const override { return function_ == Function::prelu ? numbers_ : Tensor(); }

  std::string name() const override { return function_ == Function::prelu ? "prelu" : "scale"; }
  Traits traits() const override {
    return {.cycles = 3 * static_cast<double>(vectors_), .is_scale = function_ == Function::multiply};
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      simd().binary_rows(function_, call.input.read(image, y), {call.side.row(image, 0), 0},
                         call.output.pixels(image, y), call.output.width, call.output.channels);
    }
  }

 private:
  Function function_;
  int64_t vectors_;
  Tensor numbers_;
};

/// Multiplies the first half of the channels by the second.
class Gate final : public Layer {
 public:
  Gate(const Machine& machine, int64_t channels)
      : Layer(machine, channels), vectors_(ceil_div(channels, simd().lanes)) {}

  std::string name() const override { return "gate"; }
  Traits traits() const override { return {.cycles = 4 * static_cast<double>(vectors_)}; }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    const Image& output = call.output;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const Source first = call.input.read(image, y);
      simd().binary_rows(Function::multiply, first, {first.data + output.channels, first.stride},
                         output.pixels(image, y), output.width, output.channels);
    }
  }

 private:
  int64_t vectors_;
};

class ChannelNorm final : public Layer {
 public:
  ChannelNorm(const Machine& machine, LayerNormalization op, Tensor scales, Tensor shifts)
      : Layer(machine, scales.size()), op_(std::move(op)), scales_(std::move(scales)), shifts_(std::move(shifts)) {}

  std::string name() const override { return "layer-norm"; }
  Traits traits() const override { return {.cycles = 20 + static_cast<double>(scales_.size()) / 2}; }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      simd().normalize(call.input.read(image, y), op_.subtracts_mean, op_.epsilon, floats_of(scales_),
                       floats_of(shifts_), call.output.pixels(image, y), call.output.width, call.output.channels);
    }
  }

 private:
  LayerNormalization op_;
  Tensor scales_;
  Tensor shifts_;
};

bool is_convolution(int node, const Lowering& lowering) {
  return node >= 0 && op_as<Conv>(lowering.module().graph.nodes[node]) != nullptr;
}

/// The last step of squeeze-and-excite before a convolution, and a PRelu after one.
bool lower_per_channel(const Node& node, Function function, Lowering& lowering, const Machine& machine) {
  const Uses& uses = lowering.uses();
  if (!is_convolution(function == Function::prelu ? uses.producer(node.inputs[0]) : uses.sole_consumer(node.outputs[0]),
                      lowering))
    return false;
  const Dims& shape = lowering.fact(node.outputs[0]).shape;
  const Dims for_each_image = {shape[0], shape[1], 1, 1};
  for (int side = 0; side < (function == Function::prelu ? 1 : 2); ++side) {
    const ValueId picture = node.inputs[side];
    const ValueId numbers = node.inputs[1 - side];
    const Dims& given = lowering.fact(numbers).shape;
    if (lowering.fact(picture).shape != shape ||
        (given != for_each_image && given != Dims{shape[1], 1, 1} && given != Dims{1, shape[1], 1, 1}))
      continue;
    const Tensor constants = product(given) == shape[1] ? lowering.module().constant(numbers) : Tensor();
    const LayerStep step = {.layer = std::make_shared<PerChannel>(machine, function, *shape[1].constant(), constants),
                            .input = read_picture(picture, lowering),
                            .output = allocate_picture(node.outputs[0], lowering),
                            .side = (given.size() == 4 ? read_picture(numbers, lowering) : lowering.dense(numbers))
                                        .broadcast_to(for_each_image)};
    lowering.emit(step_of_layers({step}, machine));
    return true;
  }
  return false;
}

bool lower_gate(const Node& node, Lowering& lowering, const Machine& machine) {
  const Dims& shape = lowering.fact(node.outputs[0]).shape;
  if (lowering.fact(node.inputs[0]).shape != shape || lowering.fact(node.inputs[1]).shape != shape) return false;
  View whole = lowering.view(node.inputs[0]);
  const View second = lowering.view(node.inputs[1]);
  if (whole.strides[1] != 1 || second != whole.sliced(1, shape[1], shape[1])) return false;
  whole.shape[1] *= 2;
  const auto layer = std::make_shared<Gate>(machine, *shape[1].constant());
  lowering.emit(step_of_layers({{layer, whole, allocate_picture(node.outputs[0], lowering)}}, machine));
  return true;
}

bool lower_channel_norm(const Node& node, const LayerNormalization& op, Lowering& lowering, const Machine& machine) {
  const Dims& shape = lowering.fact(node.outputs[0]).shape;
  const Tensor scales = lowering.module().constant(node.input(1));
  const Tensor shifts =
      node.input(2) == absent ? Tensor(DType::float32, {}) : lowering.module().constant(node.inputs[2]);
  if (normalize_axis(op.axis, 4) != 3 || !(shape[3].constant() > 0) || !scales || !shifts ||
      scales.shape().size() > 1 || shifts.shape().size() > 1)
    return false;
  // Threads share out a layer's rows, so it needs enough of them.
  constexpr int64_t fewest_rows = 16;
  if (lowering.typical(shape[0] * shape[1]) < fewest_rows) return false;
  const Shape channels = {*shape[3].constant()};
  const auto for_each_channel = [&](const Tensor& values) {
    return make_tensor(DType::float32, channels, read_broadcast(values, channels));
  };
  const auto layer = std::make_shared<ChannelNorm>(machine, op, for_each_channel(scales), for_each_channel(shifts));
  const View input = rows_as_pixels(lowering.contiguous(node.inputs[0], row_major(4)));
  lowering.emit(
      step_of_layers({{layer, input, rows_as_pixels(lowering.allocate(node.outputs[0], row_major(4)))}}, machine));
  return true;
}

}  // namespace

bool lower_channel_layer(const Node& node, Lowering& lowering, const Machine& machine) {
  const Dims& shape = lowering.fact(node.outputs[0]).shape;
  if (shape.size() != 4) return false;
  if (const auto* norm = op_as<LayerNormalization>(node)) return lower_channel_norm(node, *norm, lowering, machine);
  const auto function = function_of(node);
  if (!shape[1].is_constant() || (function != Function::multiply && function != Function::prelu)) return false;
  return lower_per_channel(node, *function, lowering, machine) ||
         (function == Function::multiply && lower_gate(node, lowering, machine));
}

}  // namespace anysize::cpu
