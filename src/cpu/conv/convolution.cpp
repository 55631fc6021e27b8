// Picks the layer for each convolution. The choice is made once, from the weights and a typical size, because each form
// packs its weights in its own way.
#include "lower/recipes/convolution.h"
#include <fmt/core.h>

#include "cpu/conv/layers.h"
#include "cpu/conv/sparse_gemm.h"
#include "cpu/conv/windows.h"
#include "cpu/primitives.h"
#include "ops/conv.h"

namespace anysize::cpu {
namespace {

/// Up to here, taps are too shallow to be worth a pointer each.
constexpr int64_t few_channels = 7;
/// A transposed convolution packs a filter for each phase.
constexpr int64_t most_phases = 4096;

ConvSpec spec_of(const PictureConvolution& convolution, const Tensor& weights, const Tensor& bias) {
  return {.window = place_window(convolution.axes).footprint,
          .groups = convolution.groups,
          .input_channels = convolution.input_channels,
          .output_channels = convolution.output_channels,
          .weights = {floats_of(weights), convolution.input_stride(), convolution.output_stride()},
          .group_stride = convolution.group_stride(),
          .bias = bias,
          .epilogue = epilogue_of(convolution.activation, convolution.residual_after_activation)};
}

/// The side of the Winograd tile that is fastest for an output of this size, or 0 if direct convolution is.
int64_t best_tile(const ConvSpec& spec, int64_t height, int64_t width, int64_t lanes) {
  const auto [y, x] = spec.window;
  if (spec.groups > 1 || y.kernel != 3 || x.kernel != 3 || y.stride != 1 || x.stride != 1 ||
      spec.input_channels <= few_channels)
    return 0;

  // Costs are in vector multiplications. Fetching a vector of weights from memory hides behind about this many.
  constexpr double fetch_cost = 32;
  const auto inputs = static_cast<double>(ceil_div(spec.input_channels, lanes));
  const auto outputs = static_cast<double>(ceil_div(spec.output_channels, lanes));
  const double matrix = static_cast<double>(spec.input_channels) * outputs;
  int64_t best = 0;
  double lowest = 9 * matrix * std::max(static_cast<double>(height) * static_cast<double>(width), fetch_cost);
  for (const int64_t tile : {2, 4}) {
    const auto along = [&](int64_t length, int64_t d) {
      return static_cast<double>(std::min(length, d) * ceil_div(length, tile * d));
    };
    const double tiles = along(height, y.dilation) * along(width, x.dilation);
    // A wide layer on a small map would spend tens of megabytes to save little of a model's time.
    if (tile == 4 && tiles < 128 && static_cast<double>(spec.input_channels * spec.output_channels) >= 4096 * tiles)
      continue;
    const double transforms = tiles * (8 * inputs + 6 * outputs);
    // The margin pays for the memory and the rounding error of the larger form.
    const double cost =
        1.1 * static_cast<double>((tile + 2) * (tile + 2)) * (matrix * std::max(tiles, fetch_cost) + transforms);
    if (cost < lowest) best = tile;
    lowest = std::min(lowest, cost);
  }
  return best;
}

/// The same text for convolutions that one layer can serve.
std::string key_of(const Tensor& weights, const ConvSpec& spec, std::string_view method) {
  const auto [y, x] = spec.window;
  const Epilogue& after = spec.epilogue;
  return fmt::format("convolution {}, {}, {} {} {} {}, {} {} {} {}, {} {} {} {} {} {} {}", fingerprint(weights),
                     fingerprint(spec.bias), spec.groups, spec.weights.row_stride, spec.weights.column_stride, method,
                     y.stride, y.dilation, x.stride, x.dilation, static_cast<int>(after.kind),
                     static_cast<int>(after.function), after.alpha, after.beta, after.scale, after.shift,
                     after.adds_residual_last);
}

bool is_first_layer(const ConvSpec& spec, const PlacedWindow& window) {
  return spec.groups == 1 && spec.input_channels <= few_channels && spec.window.x.kernel > 1 &&
         spec.window.x.dilation == 1 && window.pads[1].interval().min >= 0 && window.pads[3].interval().min >= 0;
}

std::vector<LayerStep> interleaved(const ConvSpec& spec, LayerStep step, const Machine& machine) {
  LayerStep interleave{make_interleave(machine), step.input, step.input, {}, {0, step.pads[1], 0, step.pads[3]}};
  interleave.output.shape[3] += step.pads[1] + step.pads[3];
  step.layer = make_interleaved_conv(machine, spec);
  step.pads[1] = step.pads[3] = 0;
  return {interleave, step};
}

/// For weights that a run computes, as modulated convolutions have: it packs them each time, which costs little beside
/// a picture's worth of arithmetic. Its inputs are the picture, the residual, the weights and the bias.
class ComputedFilter final : public Kernel {
 public:
  ComputedFilter(const Machine& machine, PictureConvolution convolution)
      : machine_(machine), convolution_(std::move(convolution)) {}

  std::string name() const override { return "computed-filter"; }

  void run(const Launch& launch) const override {
    const auto borrow = [](const Array& array) {
      return array.shape.empty() ? Tensor()
                                 : Tensor::borrow(array.dtype, {array.shape.begin(), array.shape.end()}, array.data);
    };
    const ConvSpec spec = spec_of(convolution_, borrow(launch.inputs[2]), borrow(launch.inputs[3]));
    const auto layer = (convolution_.transposed       ? make_transposed_conv
                        : convolution_.is_depthwise() ? make_depthwise_conv
                                                      : make_direct_conv)(machine_, spec);
    const auto pads = launch.parameters;
    const LayerCall call = {Image::of(launch.inputs[0]),
                            Image::of(launch.outputs[0]),
                            Image::of(launch.inputs[1]),
                            {pads[0], pads[1], pads[2], pads[3]}};
    Tensor scratch(DType::uint8, {layer->scratch_bytes(call)});
    layer->run(call, static_cast<std::byte*>(scratch.data()));
  }

 private:
  const Machine& machine_;
  PictureConvolution convolution_;
};

void emit_computed_filter(const Node& node, const PictureConvolution& convolution, Lowering& lowering,
                          const Machine& machine) {
  const ValueId residual = convolution.residual;
  const ValueId bias = node.input(Convolution::bias_input);
  lowering.emit(
      {std::make_shared<ComputedFilter>(machine, convolution),
       {read_picture(node.inputs[0], lowering), residual == absent ? View() : read_picture(residual, lowering),
        lowering.dense(node.inputs[1]), bias == absent ? View() : lowering.dense(bias)},
       {allocate_picture(node.outputs[0], lowering)},
       place_window(convolution.axes).pads});
}

}  // namespace

std::shared_ptr<const Layer> choose_layer(const Tensor& weights, const ConvSpec& spec, const Dims& output,
                                          Lowering& lowering, const Machine& machine) {
  if (spec.input_channels == 1 && spec.output_channels == 1) return make_depthwise_conv(machine, spec);
  const auto shared = [&](std::string_view method, const auto& make) {
    return lowering.packed_weights().find_or_pack<Layer>(key_of(weights, spec, method), make);
  };
  const auto side = [&](Expr length) { return std::clamp<int64_t>(lowering.typical(length), 1, longest_image_side); };
  const int64_t tile = machine.winograd ? best_tile(spec, side(output[2]), side(output[3]), machine.simd.lanes) : 0;
  if (tile != 0) return shared(tile == 4 ? "f4" : "f2", [&] { return make_winograd_conv(machine, spec, tile); });
  if (may_skip_zeros(spec, machine.simd)) return shared("sparse", [&] { return make_sparse_conv(machine, spec); });
  if (machine.winograd && strassen_pays(spec, side(output[2]) * side(output[3]), machine.simd))
    return shared("strassen", [&] { return make_strassen_conv(machine, spec); });
  return shared("direct", [&] { return make_direct_conv(machine, spec); });
}

bool VectorPrimitives::emit_convolution(const Node& node, const PictureConvolution& convolution,
                                        Lowering& lowering) const {
  if (convolution.phases() > most_phases) return false;
  if (convolution.has_computed_filter) {
    emit_computed_filter(node, convolution, lowering, machine_);
    return true;
  }

  const PlacedWindow window = place_window(convolution.axes);
  ConvSpec spec = spec_of(convolution, convolution.weights, convolution.bias);
  spec.follows_relu = comes_from_relu(node.inputs[0], lowering);
  const bool interleaves = !convolution.transposed && is_first_layer(spec, window);
  LayerStep step;
  step.input = interleaves ? as_picture(lowering.view(node.inputs[0])) : read_picture(node.inputs[0], lowering);
  if (convolution.residual != absent) step.side = read_picture(convolution.residual, lowering);
  step.output = allocate_picture(node.outputs[0], lowering);
  step.pads = window.pads;

  if (interleaves) {
    lowering.emit(step_of_layers(interleaved(spec, step, machine_), machine_));
  } else if (auto blocks = convolution.transposed ? transposed_in_blocks(spec, step, machine_) : std::nullopt) {
    lowering.emit(std::move(*blocks));
  } else {
    step.layer = convolution.transposed
                     ? make_transposed_conv(machine_, spec)
                     : choose_layer(convolution.weights, spec, step.output.shape, lowering, machine_);
    lowering.emit(step_of_layers({step}, machine_));
  }
  return true;
}

}  // namespace anysize::cpu
