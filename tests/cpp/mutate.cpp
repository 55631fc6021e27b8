#include "mutate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include <utility>
#include "anysize/error.h"
#include "base/convert.h"
#include "base/dtype.h"
#include "base/indexing.h"
#include "onnx/tensors.h"
#include "ops/table.h"

namespace anysize::test {
namespace {

using namespace onnx;
using Type = AttributeProto::Type;

// clang-format off
const std::vector<std::string> integer_names = {
    "axis", "axis", "group", "keepdims", "ceil_mode", "count_include_pad", "blocksize", "to", "transA", "transB", "k",
    "largest", "allowzero", "antialias", "exclude_outside", "batch_dims", "align_corners", "block_size", "num_groups",
    "num_outputs", "size", "p", "fmod", "inverse", "onesided", "layout", "channels_last", "sampling_ratio"};
const std::vector<std::string> list_names = {
    "kernel_shape", "strides", "pads", "dilations", "axes", "perm", "output_padding", "output_shape"};
const std::vector<std::string> real_names = {"alpha", "beta", "epsilon", "cubic_coeff_a", "spatial_scale"};
const std::vector<std::string> text_names = {"mode", "auto_pad", "coordinate_transformation_mode", "reduction"};
const std::vector<std::string> words = {
    "nearest", "linear", "cubic", "reflect", "edge", "wrap", "SAME_UPPER", "SAME_LOWER", "VALID", "align_corners",
    "asymmetric", "tf_crop_and_resize", "add", "max", "CRD", "not_larger", "bidirectional", "...ij,...jk->...ik", "ii"};
// clang-format on

constexpr int64_t most_drawn_elements = 2048;

ValueInfoProto declared(const std::string& name, DType dtype, const Shape& shape) {
  ValueInfoProto info{.name = name, .elem_type = static_cast<int>(dtype), .shape = std::vector<DimProto>()};
  for (const int64_t length : shape) info.shape->push_back({length});
  return info;
}

class Mutator {
 public:
  Mutator(ModelProto& model, std::uint64_t seed) : model_(model), random_(seed) {}

  void run() {
    for (int64_t edits = 1 + below(5) / 2; edits > 0; --edits) {
      GraphProto& graph = some_graph(model_.graph);
      const int64_t choice = graph.nodes.empty() ? 0 : below(16);
      if (choice < 2) add_node(graph);
      if (choice >= 2 && choice < 6) edit_attributes(any(graph.nodes));
      if (choice >= 6 && choice < 9) edit_node(graph, any(graph.nodes));
      if (choice >= 9 && choice < 13 && !graph.initializers.empty()) edit_weight(graph);
      if (choice >= 13 && !graph.inputs.empty()) edit_input(graph);
      if (below(40) == 0) model_.opsets[""] = static_cast<int>(7 + below(20));
    }
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  template <class List>
  auto any(List& list) -> decltype(list[0]) {
    return list[below(std::ssize(list))];
  }

  /// Mostly small, and else at an edge. What lies between would be valid and slow.
  int64_t integer() {
    static constexpr int64_t edges[] = {17,          33,        65,        1 << 24,   INT32_MAX, INT32_MIN,
                                        1LL << 32,   1LL << 40, 1LL << 62, INT64_MAX, INT64_MIN, INT64_MIN + 1,
                                        -(1LL << 62)};
    return below(8) == 0 ? any(edges) : below(3) == 0 ? below(14) - 4 : below(4);
  }

  double real() {
    static const double edges[] = {0, -0.0, 1e-30, 1e30, -1e30, 3e9, INFINITY, -INFINITY, NAN, 1.0 / 3};
    return below(8) == 0 ? any(edges) : static_cast<double>(below(17) - 4) / 4;
  }

  DType dtype() {
    static constexpr DType common[] = {DType::float32, DType::float32, DType::int64, DType::uint8, DType::boolean};
    return below(2) == 0 ? any(common) : dtype_from_onnx(below(17)).value_or(DType::int64);
  }

  Shape edited(Shape list) {
    const int64_t choice = list.empty() ? 0 : below(6);
    if (choice == 0) list.insert(list.begin() + below(ssize(list) + 1), integer());
    if (choice == 1) list.erase(list.begin() + below(ssize(list)));
    if (choice == 2) std::swap(any(list), list.back());
    if (choice > 2) any(list) = integer();
    return list;
  }

  /// A shape that is too large for its elements to be drawn gets an empty axis.
  TensorProto tensor(const std::string& name, DType type, Shape shape) {
    double count = 1;
    for (int64_t& length : shape) count *= static_cast<double>(length = std::clamp<int64_t>(length, 0, 1 << 15));
    if (count > most_drawn_elements) any(shape) = 0;
    shape.resize(std::min<std::size_t>(shape.size(), 4));
    if (element_count(shape) > most_drawn_elements) shape = {};
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(below(4)) / (is_float(type) ? 2 : 1);
    return to_proto(make_tensor(type, shape, values), name);
  }

  GraphProto& some_graph(GraphProto& graph) {
    if (graph.nodes.empty()) return graph;
    for (AttributeProto& attribute : any(graph.nodes).attributes) {
      if (!attribute.graphs.empty() && below(2) == 0) return some_graph(attribute.graphs[0]);
    }
    return graph;
  }

  std::string new_name() { return "v" + std::to_string(below(1'000'000)); }

  /// A value that is there, or a new weight.
  std::string operand(GraphProto& graph) {
    const int64_t choice = below(6);
    GraphProto& scope = below(4) == 0 ? model_.graph : graph;
    if (choice == 0 && !scope.inputs.empty()) return any(scope.inputs).name;
    if (choice == 1 && !scope.initializers.empty()) return any(scope.initializers).name;
    if (choice == 2 && !scope.nodes.empty()) {
      if (const auto& outputs = any(scope.nodes).outputs; !outputs.empty()) return any(outputs);
    }
    Shape shape(below(3) == 0 ? below(5) : 1);
    for (int64_t& length : shape) length = 1 + below(4);
    return graph.initializers.emplace_back(tensor(new_name(), dtype(), shape)).name;
  }

  void choose_operator(NodeProto& node) {
    const auto table = op_table();
    const std::string name(any(table).name);
    const std::size_t dot = name.rfind('.');
    node.domain = dot == std::string::npos ? "" : name.substr(0, dot);
    node.op_type = name.substr(dot + 1);
  }

  void add_node(GraphProto& graph) {
    NodeProto node{.outputs = {new_name()}};
    choose_operator(node);
    node.inputs = {graph.outputs.empty() || below(4) == 0 ? operand(graph) : graph.outputs.back().name};
    while (below(2) == 0) node.inputs.push_back(operand(graph));
    while (below(3) == 0) add_attribute(node);
    if (graph.outputs.empty() || below(4) == 0) graph.outputs.emplace_back();
    graph.outputs.back() = {node.outputs[0]};
    graph.nodes.push_back(std::move(node));
  }

  void add_attribute(NodeProto& node) {
    const int64_t choice = below(6);
    AttributeProto& attribute = node.attributes.emplace_back();
    if (choice == 0) attribute = {.name = any(real_names), .type = Type::real, .reals = {static_cast<float>(real())}};
    if (choice == 1) attribute = {.name = any(text_names), .type = Type::text, .texts = {any(words)}};
    if (choice == 2 || choice == 3)
      attribute = {.name = any(integer_names), .type = Type::integer, .integers = {integer()}};
    if (choice > 3) {
      attribute = {.name = any(list_names), .type = Type::integers, .integers = Shape(below(2) == 0 ? 2 : below(5))};
      for (int64_t& value : attribute.integers) value = below(2) == 0 ? 1 + below(3) : integer();
    }
  }

  void edit_attributes(NodeProto& node) {
    if (node.attributes.empty() || below(4) == 0) return add_attribute(node);
    if (below(8) == 0) return node.attributes.pop_back();
    AttributeProto& attribute = any(node.attributes);
    if (attribute.type == Type::integer) attribute.integers = {integer()};
    if (attribute.type == Type::integers) attribute.integers = edited(attribute.integers);
    if (!attribute.reals.empty()) any(attribute.reals) = static_cast<float>(real());
    if (!attribute.texts.empty()) any(attribute.texts) = any(words);
    if (!attribute.tensors.empty()) edit_tensor(attribute.tensors[0]);
  }

  void edit_node(GraphProto& graph, NodeProto& node) {
    switch (node.inputs.empty() || node.outputs.empty() ? below(2) : below(9)) {
      case 0: return node.inputs.push_back(operand(graph));
      case 1: node.outputs.push_back(new_name()); return graph.outputs.push_back({node.outputs.back()});
      case 2: return node.inputs.pop_back();
      case 3: return any(node.inputs).clear();
      case 4: {
        const std::string name = std::exchange(any(node.outputs), "");
        std::erase_if(graph.outputs, [&](const ValueInfoProto& output) { return output.name == name; });
        return;
      }
      case 5: return graph.outputs.push_back({any(node.outputs)});
      case 6: return choose_operator(node);
      default: any(node.inputs) = operand(graph);
    }
  }

  void edit_tensor(TensorProto& proto) {
    Tensor value;
    try {
      value = to_tensor(proto);
    } catch (const Error&) {
      value = Tensor(DType::float32, {});
    }
    const int64_t choice = value.size() == 0 ? 0 : below(6);
    if (choice == 0) {
      proto = tensor(proto.name, value.dtype(), edited(value.shape()));
    } else if (choice == 1) {
      proto = to_proto(converted(value, dtype()), proto.name);
    } else if (is_float(value.dtype())) {
      auto values = read_as<double>(value);
      any(values) = real();
      proto = to_proto(make_tensor(value.dtype(), value.shape(), values), proto.name);
    } else {
      Shape values = edited(read_as<int64_t>(value));
      const Shape shape = ssize(values) == value.size() ? value.shape() : Shape{ssize(values)};
      proto = to_proto(make_tensor(value.dtype(), shape, values), proto.name);
    }
  }

  /// A weight that becomes an input turns what was folded into a run's work, and known sizes into open ones.
  void edit_weight(GraphProto& graph) {
    TensorProto& weight = any(graph.initializers);
    if (below(8) > 0 || &graph != &model_.graph) return edit_tensor(weight);
    graph.inputs.push_back(declared(weight.name, dtype_from_onnx(weight.data_type).value_or(dtype()), weight.dims));
    std::swap(weight, graph.initializers.back());
    graph.initializers.pop_back();
  }

  void edit_input(GraphProto& graph) {
    ValueInfoProto& input = any(graph.inputs);
    if (!input.shape) input.shape.emplace();
    std::vector<DimProto>& shape = *input.shape;
    const int64_t choice = shape.empty() ? below(3) : below(10);
    if (choice == 0) input.elem_type = static_cast<int>(dtype());
    if (choice == 1) shape.insert(shape.begin() + below(ssize(shape) + 1), {1 + below(3)});
    if (choice == 2) {
      Shape lengths;
      for (const DimProto& dim : shape) lengths.push_back(dim.value.value_or(std::atoi(dim.param.c_str())));
      graph.initializers.push_back(tensor(input.name, dtype_from_onnx(input.elem_type).value_or(dtype()), lengths));
    }
    if (choice == 3) shape.erase(shape.begin() + below(ssize(shape)));
    if (choice == 4 || choice == 5) any(shape) = {integer()};
    if (choice > 5) any(shape) = {std::nullopt, std::to_string(below(2) == 0 ? below(5) : below(40))};
  }

  ModelProto& model_;
  std::mt19937_64 random_;
};

void rename_all(GraphProto& graph, const std::function<void(std::string&)>& rename) {
  for (auto* infos : {&graph.inputs, &graph.outputs}) {
    for (ValueInfoProto& info : *infos) rename(info.name);
  }
  for (TensorProto& weight : graph.initializers) rename(weight.name);
  for (NodeProto& node : graph.nodes) {
    std::for_each(node.inputs.begin(), node.inputs.end(), rename);
    std::for_each(node.outputs.begin(), node.outputs.end(), rename);
    for (AttributeProto& attribute : node.attributes) {
      for (GraphProto& inner : attribute.graphs) rename_all(inner, rename);
    }
  }
}

}  // namespace

ModelProto plain_model() {
  ModelProto model{.ir_version = 10, .opsets = {{"", 21}}};
  model.graph.nodes = {{"Relu", {"x"}, {"y"}}};
  model.graph.inputs = {declared("x", DType::float32, {-1, 3, -1, -1})};
  model.graph.outputs = {{"y"}};
  return model;
}

void mutate(ModelProto& model, std::uint64_t seed) { Mutator(model, seed).run(); }

void append(ModelProto& model, ModelProto next, std::uint64_t seed) {
  GraphProto& graph = model.graph;
  GraphProto& more = next.graph;
  if (graph.outputs.empty() || more.inputs.empty()) return;
  const std::string joint = more.inputs[0].name;
  const std::string suffix = std::to_string(seed % 100);
  rename_all(more, [&](std::string& name) {
    if (!name.empty()) name = name == joint ? graph.outputs[0].name : name + suffix;
  });
  graph.nodes.insert(graph.nodes.end(), more.nodes.begin(), more.nodes.end());
  graph.initializers.insert(graph.initializers.end(), more.initializers.begin(), more.initializers.end());
  graph.inputs.insert(graph.inputs.end(), more.inputs.begin() + 1, more.inputs.end());
  graph.outputs = more.outputs;
}

}  // namespace anysize::test
