#include "onnx_writer.h"

#include <fmt/core.h>

#include <limits>
#include <protozero/pbf_builder.hpp>

#include "graph.h"

namespace anysize::provider {
namespace {

using protozero::pbf_builder;
using Tag = protozero::pbf_tag_type;

// The numbers of the fields in onnx.proto.
enum class ModelField : Tag { ir_version = 1, graph = 7, opset_import = 8 };
enum class OpsetField : Tag { domain = 1, version = 2 };
enum class GraphField : Tag { node = 1, initializer = 5, input = 11, output = 12 };
enum class NodeField : Tag { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 };
enum class AttributeField : Tag {
  name = 1,
  f = 2,
  i = 3,
  s = 4,
  t = 5,
  g = 6,
  floats = 7,
  ints = 8,
  strings = 9,
  type = 20
};
enum class TensorField : Tag { dims = 1, data_type = 2, name = 8, raw_data = 9 };
enum class ValueInfoField : Tag { name = 1, type = 2 };
enum class TypeField : Tag { tensor_type = 1 };
enum class TensorTypeField : Tag { elem_type = 1, shape = 2 };
enum class ShapeField : Tag { dim = 1 };
enum class DimField : Tag { value = 1, param = 2 };

enum AttributeType { real = 1, integer = 2, text = 3, tensor = 4, subgraph = 5, reals = 6, integers = 7, texts = 8 };

constexpr int64_t ir_version = 10;

void expect_to_fit_a_message(std::size_t bytes) {
  if (bytes > std::numeric_limits<int32_t>::max()) throw ModelError("the weights of one subgraph exceed 2 GiB");
}

void write_tensor(pbf_builder<TensorField>&& message, const std::string& name, const Tensor& elements) {
  expect_to_fit_a_message(elements.bytes());
  for (const int64_t length : elements.shape()) message.add_int64(TensorField::dims, length);
  message.add_int32(TensorField::data_type, static_cast<int32_t>(elements.dtype()));
  message.add_string(TensorField::name, name);
  if (elements.size() > 0)
    message.add_bytes(TensorField::raw_data, static_cast<const char*>(elements.data()), elements.bytes());
}

std::string encode_shape(const std::vector<Dimension>& shape) {
  std::string encoded;
  pbf_builder<ShapeField> message(encoded);
  for (const Dimension& length : shape) {
    pbf_builder<DimField> dim(message, ShapeField::dim);
    if (const auto* fixed = std::get_if<int64_t>(&length)) {
      dim.add_int64(DimField::value, *fixed);
    } else {
      dim.add_string(DimField::param, std::get<std::string>(length));
    }
  }
  return encoded;
}

void write_value_info(std::string& graph, GraphField field, const DeclaredTensor& declared) {
  pbf_builder<GraphField> parent(graph);
  pbf_builder<ValueInfoField> info(parent, field);
  info.add_string(ValueInfoField::name, declared.name);
  if (!declared.dtype) return;
  pbf_builder<TypeField> type(info, ValueInfoField::type);
  pbf_builder<TensorTypeField> tensor_type(type, TypeField::tensor_type);
  tensor_type.add_int32(TensorTypeField::elem_type, static_cast<int32_t>(*declared.dtype));
  // protozero drops a nested message that is empty, and a scalar's shape is one.
  if (declared.shape) tensor_type.add_message(TensorTypeField::shape, encode_shape(*declared.shape));
}

template <class T>
T value_in(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> values_in(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

AttributeType write_attribute_value(pbf_builder<AttributeField>& message, Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_FLOAT: message.add_float(AttributeField::f, value_in<float>(attribute)); return real;
    case ORT_OP_ATTR_INT: message.add_int64(AttributeField::i, value_in<int64_t>(attribute)); return integer;
    case ORT_OP_ATTR_STRING: message.add_string(AttributeField::s, value_in<std::string>(attribute)); return text;
    case ORT_OP_ATTR_FLOATS:
      for (const float each : values_in<float>(attribute)) message.add_float(AttributeField::floats, each);
      return reals;
    case ORT_OP_ATTR_INTS:
      for (const int64_t each : values_in<int64_t>(attribute)) message.add_int64(AttributeField::ints, each);
      return integers;
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& each : values_in<std::string>(attribute))
        message.add_string(AttributeField::strings, each);
      return texts;
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value value;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
      write_tensor({message, AttributeField::t}, "", borrow(value.GetConst()));
      return tensor;
    }
    default: throw ModelError(fmt::format("ONNX Runtime does not show the attribute '{}'", attribute.GetName()));
  }
}

std::string encode_subgraph(Ort::ConstGraph source) {
  std::string graph;
  for (const Ort::ConstValueInfo& input : source.GetInputs()) write_input(graph, declaration_of(input));
  for (const Ort::ConstValueInfo& weight : source.GetInitializers())
    write_weight(graph, weight.GetName(), borrow_weight(weight));
  for (const Ort::ConstNode& node : source.GetNodes()) write_node(graph, node);
  for (const Ort::ConstValueInfo& output : source.GetOutputs()) write_output(graph, declaration_of(output));
  return graph;
}

}  // namespace

void write_node(std::string& graph, Ort::ConstNode node) {
  const auto name_or_gap = [](Ort::ConstValueInfo value) { return value != nullptr ? value.GetName() : ""; };
  pbf_builder<GraphField> parent(graph);
  pbf_builder<NodeField> message(parent, GraphField::node);
  for (const Ort::ConstValueInfo& input : node.GetInputs()) message.add_string(NodeField::input, name_or_gap(input));
  for (const Ort::ConstValueInfo& output : node.GetOutputs())
    message.add_string(NodeField::output, name_or_gap(output));
  message.add_string(NodeField::name, node.GetName());
  message.add_string(NodeField::op_type, node.GetOperatorType());
  message.add_string(NodeField::domain, node.GetDomain());
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() == ORT_OP_ATTR_GRAPH) continue;
    pbf_builder<AttributeField> field(message, NodeField::attribute);
    field.add_string(AttributeField::name, attribute.GetName());
    field.add_int32(AttributeField::type, write_attribute_value(field, attribute));
  }
  for (const auto& [name, body] : node.GetSubgraphs()) {
    pbf_builder<AttributeField> field(message, NodeField::attribute);
    field.add_string(AttributeField::name, name);
    field.add_message(AttributeField::g, encode_subgraph(body));
    field.add_int32(AttributeField::type, subgraph);
  }
}

void write_weight(std::string& graph, const std::string& name, const Tensor& tensor) {
  pbf_builder<GraphField> parent(graph);
  write_tensor({parent, GraphField::initializer}, name, tensor);
}

void write_input(std::string& graph, const DeclaredTensor& input) { write_value_info(graph, GraphField::input, input); }

void write_output(std::string& graph, const DeclaredTensor& output) {
  write_value_info(graph, GraphField::output, output);
}

std::string write_model(std::span<const Ort::OperatorSet> opsets, std::string_view graph, std::string_view more) {
  expect_to_fit_a_message(graph.size() + more.size());
  std::string model;
  pbf_builder<ModelField> message(model);
  message.add_int64(ModelField::ir_version, ir_version);
  for (const auto& [domain, version] : opsets) {
    pbf_builder<OpsetField> opset(message, ModelField::opset_import);
    opset.add_string(OpsetField::domain, domain);
    opset.add_int64(OpsetField::version, version);
  }
  message.add_bytes_vectored(ModelField::graph, graph, more);
  return model;
}

std::string write_trivial_model() {
  const DeclaredTensor value{"x", DType::float32, std::vector<Dimension>{1}};
  std::string graph;
  write_input(graph, value);
  write_output(graph, value);
  return write_model({{{"", 17}}}, graph, {});
}

}  // namespace anysize::provider
