#include "passes/linear_layer.h"

#include "base/convert.h"
#include "ops/matmul.h"
#include "ops/reference_gemm.h"

namespace anysize {

std::optional<LinearLayer> LinearLayer::of(const Rewriter& graph, const Node* node) {
  if (node == nullptr || node->inputs.size() < 2 || graph.fact(node->outputs[0]).is_known()) return std::nullopt;
  const auto* conv = op_as<Conv>(*node);
  const auto* gemm = op_as<MatMul>(*node);
  const Module& module = graph.module();
  LinearLayer layer;
  layer.node = node;
  layer.weights = module.constant(node->inputs[1]);
  layer.bias = module.constant(node->input(2));
  if (!layer.weights || layer.weights.size() == 0 || layer.weights.dtype() != DType::float32 ||
      (node->input(2) != absent && !layer.bias))
    return std::nullopt;
  const Shape& shape = layer.weights.shape();
  if (gemm != nullptr && shape.size() == 2) {
    layer.inputs = shape[0];
    layer.outputs = shape[1];
    layer.axis = graph.fact(node->inputs[0]).rank() - 1;
    layer.activation = gemm->activation;
    return layer;
  }
  if (conv == nullptr || conv->group != 1) return std::nullopt;
  for (const WindowAxis& axis : conv->axes(module.analysis.operands(*node))) {
    if (axis.kernel != 1 || axis.stride != 1 || axis.pad_before != 0 || axis.pad_after != 0) return std::nullopt;
  }
  layer.is_convolution = true;
  layer.inputs = shape[1];
  layer.outputs = shape[0];
  layer.activation = conv->activation;
  return layer;
}

std::vector<double> LinearLayer::matrix() const {
  const std::vector<double> values = read_as<double>(weights);
  return is_convolution ? transposed(values.data(), outputs, inputs) : values;
}

ValueId LinearLayer::add_weights(Rewriter& graph, std::span<const double> rows) const {
  const int64_t count = ssize(rows) / outputs;
  Shape shape = weights.shape();
  shape[is_convolution ? 1 : 0] = count;
  const std::vector<double> values =
      is_convolution ? transposed(rows.data(), count, outputs) : std::vector(rows.begin(), rows.end());
  return graph.add_constant(node->name + "/weights", make_tensor(DType::float32, shape, values));
}

}  // namespace anysize
