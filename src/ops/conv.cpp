#include "ops/conv.h"

#include <algorithm>
#include <functional>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/resource_limits.h"
#include "base/text.h"
#include "ops/reference_gemm.h"
#include "ops/sweep.h"
#include "ops/table.h"

namespace anysize {
namespace {

Window window_for(const Window& window, const Dims& weights) {
  const auto kernel = to_shape(spatial(weights));
  if (!kernel) fail("its weights are {}; the kernel's size must be fixed", to_string(weights));
  return window.with_kernel(*kernel);
}

/// The output's shape, or an open one where the kernel's size is only known in a run, as in a correlation.
Dims shape_with_channels(const Convolution& op, Inference& node, const Dims& input, const Dims& weights,
                         Expr channels) {
  if (to_shape(spatial(weights))) return windowed_shape(node, input, channels, op.axes(input, weights));
  Dims shape = {input[0], channels};
  while (shape.size() < input.size()) shape.push_back(node.unknown_length());
  return shape;
}

void check_ranks_and_groups(Inference& node, const Dims& input, const Dims& weights, int64_t group) {
  if (input.size() < 3 || weights.size() != input.size()) {
    fail("its input is {} and its weights are {}; both need the same rank, at least 3", to_string(input),
         to_string(weights));
  }
  node.require(equal(floor_mod(weights[0], group), 0), "cannot share {} channels between {} groups",
               {weights[0], group});
}

void read_common(const Attributes& attributes, Convolution& op) {
  op.window = Window::read(attributes);
  op.group = attributes.get<int64_t>("group", 1);
  if (op.group < 1) fail("group is {}; it must be at least 1", op.group);
}

}  // namespace

void Convolution::infer(Inference& node) const {
  node.expect_float(0);
  node.expect_same_dtype(1, 0);
  const Dims shape = output_dims(node, node.shape(0), node.shape(1));
  if (node.has_input(bias_input)) {
    node.expect_same_dtype(bias_input, 0);
    node.expect_rank(bias_input, 1);
    node.require_equal(node.shape(bias_input)[0], shape[1], "has {} biases for {} channels");
  }
  if (node.has_input(residual_input)) {
    node.expect_same_dtype(residual_input, 0);
    node.expect_rank(residual_input, ssize(shape));
    for (std::size_t a = 0; a < shape.size(); ++a) node.require_equal(shape[a], node.shape(residual_input)[a]);
  }
  node.set_output(0, node.dtype(0), shape);
}

void Convolution::finish(std::vector<double>& sums, Call& call) const {
  const auto add = [&sums](const std::vector<double>& terms) {
    std::transform(sums.begin(), sums.end(), terms.begin(), sums.begin(), std::plus());
  };
  const Shape& shape = call.output().shape();
  if (call.has_input(bias_input)) {
    Shape along_channels(shape.size(), 1);
    along_channels[1] = shape[1];
    add(read_broadcast(call.input(bias_input).reshaped(along_channels), shape));
  }
  if (residual_after_activation) activation.apply_to(sums);
  if (call.has_input(residual_input)) add(read_as<double>(call.input(residual_input)));
  if (!residual_after_activation) activation.apply_to(sums);
  write_from(sums, call.output());
}

std::vector<WindowAxis> Conv::axes(const Dims& input, const Dims& weights) const {
  return window_for(window, weights).slide(spatial(input));
}

Dims Conv::output_dims(Inference& node, const Dims& input, const Dims& weights) const {
  check_ranks_and_groups(node, input, weights, group);
  node.require_equal(input[1], weights[1] * group, "gets {} channels, but its weights are for {}");
  return shape_with_channels(*this, node, input, weights, weights[0]);
}

void Conv::run(Call& call) const {
  const Shape& input = call.input(0).shape();
  const Shape& weights = call.input(1).shape();
  const auto x = read_as<double>(call.input(0));
  const auto w = read_as<double>(call.input(1));
  std::vector<double> sums(call.output().size());

  Sweep sweep(axes(to_dims(input), to_dims(weights)), spatial(input), spatial(call.output().shape()));
  const int64_t pixels = sweep.window_count();
  const int64_t taps = sweep.tap_count();
  const int64_t depth = weights[1];
  const int64_t filters = weights[0] / group;
  auto seen = checked_zeros<double>(checked_multiply(depth, pixels));
  while (!sums.empty() && !x.empty() && sweep.next_tap()) {
    std::fill(seen.begin(), seen.end(), 0);
    for (int64_t part = 0; part < input[0] * group; ++part) {
      for (int64_t c = 0; c < depth; ++c) {
        const double* from = &x[(part * depth + c) * sweep.map_size()];
        double* to = &seen[c * pixels];
        sweep.for_each([=](int64_t element, int64_t pixel) { to[pixel] = from[element]; });
      }
      const Strided<double> tap{&w[(part % group) * filters * depth * taps + sweep.tap()], depth * taps, taps};
      multiply_add(filters, pixels, depth, tap, seen.data(), &sums[part * filters * pixels]);
    }
  }
  finish(sums, call);
}

Expr Conv::flops(const Operands& inputs, const Dims& output) const {
  return 2 * product(output) * product(std::span(inputs.shape(1)).subspan(1));
}

std::vector<WindowAxis> ConvTranspose::axes(const Dims& input, const Dims& weights) const {
  const int64_t rank = ssize(input) - 2;
  if (!output_padding.empty() && ssize(output_padding) != rank) {
    fail("output_padding is {}; this input needs {} values", describe_list(output_padding), rank);
  }
  // Some exporters write the batch and the channels too.
  if (!output_shape.empty() && ssize(output_shape) != rank && output_shape.size() != input.size()) {
    fail("output_shape is {}; this input needs {} values", describe_list(output_shape), rank);
  }
  const bool same = window.auto_pad == AutoPad::same_upper || window.auto_pad == AutoPad::same_lower;
  std::vector<WindowAxis> result = window_for(window, weights).by_axis(rank);
  for (int64_t a = 0; a < rank; ++a) {
    WindowAxis& axis = result[a];
    const Expr reach = (input[2 + a] - 1) * axis.stride + axis.extent();
    const Expr full = reach + (output_padding.empty() ? 0 : output_padding[a]);
    if (output_shape.empty() && !same) {
      axis.output = full - axis.pad_before - axis.pad_after;
    } else {
      axis.output = output_shape.empty() ? min(input[2 + a] * axis.stride, full) : output_shape.end()[a - rank];
      const Expr cropped = max(full - axis.output, 0);
      axis.pad_before = window.auto_pad == AutoPad::same_upper ? floor_div(cropped, 2) : ceil_div(cropped, 2);
    }
    axis.pad_after = reach - axis.pad_before - axis.output;
  }
  window.apply_pieces(result);
  return result;
}

Dims ConvTranspose::output_dims(Inference& node, const Dims& input, const Dims& weights) const {
  check_ranks_and_groups(node, input, weights, group);
  node.require_equal(input[1], weights[0], "gets {} channels, but its weights are for {}");
  return shape_with_channels(*this, node, input, weights, weights[1] * group);
}

void ConvTranspose::run(Call& call) const {
  const Shape& input = call.input(0).shape();
  const Shape& weights = call.input(1).shape();
  const auto x = read_as<double>(call.input(0));
  const auto w = read_as<double>(call.input(1));
  std::vector<double> sums(call.output().size());

  Sweep sweep(axes(to_dims(input), to_dims(weights)), spatial(call.output().shape()), spatial(input));
  const int64_t pixels = sweep.window_count();
  const int64_t taps = sweep.tap_count();
  const int64_t depth = weights[0] / group;
  const int64_t filters = weights[1];
  auto spread = checked_zeros<double>(checked_multiply(filters, pixels));
  while (!sums.empty() && !x.empty() && sweep.next_tap()) {
    for (int64_t part = 0; part < input[0] * group; ++part) {
      std::fill(spread.begin(), spread.end(), 0);
      const Strided<double> tap{&w[(part % group) * depth * filters * taps + sweep.tap()], taps, filters * taps};
      multiply_add(filters, pixels, depth, tap, &x[part * depth * pixels], spread.data());
      for (int64_t f = 0; f < filters; ++f) {
        const double* from = &spread[f * pixels];
        double* to = &sums[(part * filters + f) * sweep.map_size()];
        sweep.for_each([=](int64_t element, int64_t pixel) { to[element] += from[pixel]; });
      }
    }
  }
  finish(sums, call);
}

Expr ConvTranspose::flops(const Operands& inputs, const Dims& /*output*/) const {
  return 2 * product(inputs.shape(0)) * product(std::span(inputs.shape(1)).subspan(1));
}

Conv read_conv(const Attributes& attributes) {
  Conv op;
  read_common(attributes, op);
  return op;
}

std::shared_ptr<const Op> make_conv(const OpSpec& spec) { return std::make_shared<Conv>(read_conv(spec.attributes)); }

std::shared_ptr<const Op> make_fused_conv(const OpSpec& spec) {
  auto op = std::make_shared<Conv>(read_conv(spec.attributes));
  op->activation = Activation::read(spec.attributes);
  return op;
}

std::shared_ptr<const Op> make_conv_transpose(const OpSpec& spec) {
  auto op = std::make_shared<ConvTranspose>();
  read_common(spec.attributes, *op);
  op->output_padding = read_window_list(spec.attributes, "output_padding", 0);
  op->output_shape = spec.attributes.get<Shape>("output_shape", {});
  return op;
}

}  // namespace anysize
