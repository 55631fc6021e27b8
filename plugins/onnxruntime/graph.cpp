#include "graph.h"

#include <fmt/core.h>

namespace anysize::provider {
namespace {

/// Both are numbered as in ONNX.
std::optional<DType> dtype_of(ONNXTensorElementDataType type) {
  using enum DType;
  for (const DType dtype :
       {float32, uint8, int8, uint16, int16, int32, int64, boolean, float16, float64, uint32, uint64, bfloat16}) {
    if (static_cast<int>(dtype) == type) return dtype;
  }
  return std::nullopt;
}

}  // namespace

Graph::Graph(Ort::ConstGraph handle) : opsets(handle.GetOperatorSets()) {
  for (const Ort::ConstNode& each : handle.GetNodes()) {
    const std::size_t place = nodes.size();
    Node& node = nodes.emplace_back(Node{each});
    std::vector<Ort::ConstValueInfo> inputs = each.GetInputs();
    for (const Ort::ConstValueInfo& captured : each.GetImplicitInputs()) {
      inputs.push_back(captured);
      ++node.captured;
    }
    for (const Ort::ConstValueInfo& info : inputs) {
      if (info == nullptr) continue;
      Value& input = value_of(info);
      input.consumers.push_back(place);
      node.inputs.push_back(&input);
    }
    for (const Ort::ConstValueInfo& info : each.GetOutputs()) {
      if (info == nullptr) continue;
      Value& output = value_of(info);
      if (!output.consumers.empty()) throw Error("ONNX Runtime lists the nodes in an order in which they cannot run");
      output.source = Value::Source::node;
      output.producer = place;
      node.outputs.push_back(&output);
    }
  }
}

Value& Graph::value_of(Ort::ConstValueInfo info) {
  const auto [place, is_new] = values_.try_emplace(info.GetName());
  Value& value = place->second;
  if (!is_new) return value;
  value = {.declared = declaration_of(info), .info = info, .is_graph_output = info.IsGraphOutput()};
  if (info.IsOptionalGraphInput()) value.source = Value::Source::overridable;
  if (info.IsConstantInitializer()) value.source = Value::Source::constant;
  return value;
}

DeclaredTensor declaration_of(Ort::ConstValueInfo info) {
  DeclaredTensor declared{info.GetName()};
  const OrtTypeInfo* type = nullptr;
  const bool has_type = Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(info, &type)).IsOK() && type != nullptr;
  if (!has_type || Ort::ConstTypeInfo(type).GetONNXType() != ONNX_TYPE_TENSOR) return declared;

  const Ort::ConstTensorTypeAndShapeInfo tensor = Ort::ConstTypeInfo(type).GetTensorTypeAndShapeInfo();
  declared.dtype = dtype_of(tensor.GetElementType());
  if (!tensor.HasShape()) return declared;
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  std::vector<Dimension>& shape = declared.shape.emplace();
  for (const int64_t length : tensor.GetShape())
    shape.push_back(length >= 0 ? Dimension(length) : Dimension(names[shape.size()]));
  return declared;
}

Tensor borrow(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const std::optional<DType> dtype = dtype_of(info.GetElementType());
  if (!dtype)
    throw ModelError(fmt::format("anysize lacks ONNX's type number {}", static_cast<int>(info.GetElementType())));
  return Tensor::borrow(*dtype, info.GetShape(), const_cast<void*>(value.GetTensorRawData()));
}

Tensor borrow_weight(Ort::ConstValueInfo info) {
  Ort::ConstValue weight;
  Ort::ThrowOnError(info.GetInitializer(weight));
  return borrow(weight);
}

std::string operator_of(Ort::ConstNode node) {
  const std::string domain = node.GetDomain();
  return domain.empty() || domain == "ai.onnx" ? node.GetOperatorType() : domain + "." + node.GetOperatorType();
}

std::string describe(const Node& node) {
  const std::string name = node.handle.GetName();
  return fmt::format("{} '{}'", node.handle.GetOperatorType(),
                     name.empty() && !node.outputs.empty() ? node.outputs[0]->declared.name : name);
}

}  // namespace anysize::provider
