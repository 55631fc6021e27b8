#include "passes/pointwise_forms.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "ops/normalization.h"

namespace anysize {
namespace {

std::optional<Affine> from_batch_norm(const Node& node, const BatchNormalization& op, const Module& module) {
  std::vector<std::vector<double>> parameters;
  for (std::size_t i = 1; i <= 4; ++i) {
    const Tensor tensor = module.constant(node.input(i));
    if (op.training || !tensor || tensor.shape().size() != 1 || module.fact(node.inputs[0]).rank() < 2)
      return std::nullopt;
    parameters.push_back(read_as<double>(tensor));
  }
  Affine affine{node.inputs[0], parameters[0], parameters[1], 1};
  for (std::size_t channel = 0; channel < affine.scale.size(); ++channel) {
    affine.scale[channel] /= std::sqrt(parameters[3][channel] + op.epsilon);
    affine.shift[channel] -= parameters[2][channel] * affine.scale[channel];
  }
  return affine;
}

std::optional<Affine> from_arithmetic(const Node& node, Function function, const Module& module) {
  if (node.inputs.size() != 2) return std::nullopt;
  const bool constant_first = module.fact(node.inputs[0]).is_known();
  const ValueId x = node.inputs[constant_first ? 1 : 0];
  const Tensor constant = module.constant(node.inputs[constant_first ? 0 : 1]);
  if (!constant || constant.size() == 0 || module.fact(x).shape != module.fact(node.outputs[0]).shape)
    return std::nullopt;

  const Shape& shape = constant.shape();
  const auto varying = std::find(shape.begin(), shape.end(), constant.size());
  if (varying == shape.end() && !shape.empty()) return std::nullopt;
  Affine affine{x, std::vector<double>(constant.size(), 1), std::vector<double>(constant.size(), 0),
                module.fact(x).rank() - (shape.end() - varying)};
  const std::vector<double> values = read_as<double>(constant);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (function == Function::add) {
      affine.shift[i] = values[i];
    } else if (function == Function::subtract) {
      affine.scale[i] = constant_first ? -1 : 1;
      affine.shift[i] = constant_first ? values[i] : -values[i];
    } else if (function == Function::multiply) {
      affine.scale[i] = values[i];
    } else if (function == Function::divide && !constant_first) {
      affine.scale[i] = 1 / values[i];
    } else {
      return std::nullopt;
    }
  }
  return affine;
}

bool gives_float32(const Node& node, const Module& module) {
  return !node.outputs.empty() && node.outputs[0] != absent && module.fact(node.outputs[0]).dtype == DType::float32;
}

}  // namespace

std::optional<Affine> as_affine(const Node& node, const Module& module) {
  if (!gives_float32(node, module)) return std::nullopt;
  std::optional<Affine> affine;
  if (const auto* norm = op_as<BatchNormalization>(node)) affine = from_batch_norm(node, *norm, module);
  if (const auto* op = op_as<Elementwise>(node)) affine = from_arithmetic(node, op->function, module);
  const auto all_finite = [](const std::vector<double>& values) {
    return std::all_of(values.begin(), values.end(), [](double value) { return std::abs(value) < 1e30; });
  };
  return affine && all_finite(affine->scale) && all_finite(affine->shift) ? affine : std::nullopt;
}

std::optional<Activation> as_activation(const Node& node, const Module& module) {
  const auto* op = op_as<Elementwise>(node);
  if (op == nullptr || !gives_float32(node, module)) return std::nullopt;
  if (is_unary(op->function)) return Activation{op->function, op->alpha, op->beta};

  const auto parameter = [&](std::size_t index, float fallback) -> std::optional<float> {
    if (node.input(index) == absent) return fallback;
    const Tensor tensor = module.constant(node.inputs[index]);
    return tensor && tensor.size() == 1 ? std::optional(read_as<float>(tensor)[0]) : std::nullopt;
  };
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto first = parameter(1, -infinity);
  const auto second = parameter(2, infinity);
  if (!first || !second || module.fact(node.inputs[0]).shape != module.fact(node.outputs[0]).shape) return std::nullopt;
  if (op->function == Function::clip) return Activation{Function::clip, *first, *second};
  if (op->function == Function::prelu) return Activation{Function::leaky_relu, *first};
  return std::nullopt;
}

}  // namespace anysize
