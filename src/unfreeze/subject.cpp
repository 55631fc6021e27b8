#include "unfreeze/subject.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "onnx/functions.h"
#include "onnx/import.h"
#include "unfreeze/edit/opset.h"

namespace anysize::unfreezer {
namespace {

void put_in_running_order(onnx::GraphProto& graph) {
  std::vector<onnx::NodeProto> sorted;
  for (const int index : onnx::running_order(graph)) {
    onnx::NodeProto& node = sorted.emplace_back(std::move(graph.nodes[index]));
    node.origin.reset();
    for (onnx::AttributeProto& attribute : node.attributes)
      std::ranges::for_each(attribute.graphs, put_in_running_order);
  }
  graph.nodes = std::move(sorted);
}

/// Everywhere but in the main graph's list of outputs.
void rename_tensor(onnx::GraphProto& graph, const std::string& old_name, const std::string& new_name) {
  const auto rename = [&](std::string& name) { name = name == old_name ? new_name : name; };
  for (onnx::ValueInfoProto& input : graph.inputs) rename(input.name);
  for (onnx::TensorProto& weight : graph.initializers) rename(weight.name);
  for (onnx::NodeProto& node : graph.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    for (onnx::AttributeProto& attribute : node.attributes) {
      for (onnx::GraphProto& body : attribute.graphs) {
        rename_tensor(body, old_name, new_name);
        for (onnx::ValueInfoProto& output : body.outputs) rename(output.name);
      }
    }
  }
}

/// Gives each constant output a node to be repaired at, by when every length of the model is known.
void end_constant_outputs_in_nodes(onnx::GraphProto& graph) {
  std::set<std::string> constants = {""};
  for (const onnx::TensorProto& weight : graph.initializers) constants.insert(weight.name);
  const auto is_constant = [&constants](const std::string& name) { return constants.contains(name); };
  for (const onnx::NodeProto& node : graph.nodes) {
    if (std::ranges::all_of(node.inputs, is_constant) && std::ranges::all_of(onnx::captured_names(node), is_constant))
      constants.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const onnx::ValueInfoProto& output : graph.outputs) {
    if (output.name.empty() || constants.erase(output.name) == 0) continue;
    Names names(graph);
    const std::string constant = names.fresh(output.name + "/constant");
    rename_tensor(graph, output.name, constant);
    graph.nodes.push_back({"Identity", {constant}, {output.name}});
  }
}

}  // namespace

std::string name_in_commands(const ModelFile& file) {
  const auto* path = std::get_if<std::string>(&file);
  if (path == nullptr) return "MODEL";
  return path->find(' ') == std::string::npos ? *path : "'" + *path + "'";
}

Subject::Subject(onnx::ModelProto model, Match match) : proto(std::move(model)) {
  onnx::inline_functions(proto);
  put_in_running_order(proto.graph);
  end_constant_outputs_in_nodes(proto.graph);
  graph = onnx::import_graph(proto, match);
}

Subject::Subject(const Subject& outer, const Node& node, std::size_t body) : graph(*node.op->subgraphs()[body]) {
  proto.ir_version = outer.proto.ir_version;
  proto.opsets = outer.proto.opsets;
  proto.producer_name = outer.proto.producer_name;
  proto.is_from_engine_file = outer.proto.is_from_engine_file;
  proto.graph = outer.proto_of(node).attribute(body_attribute(node, body))->graphs.at(0);
}

const char* body_attribute(const Node& node, std::size_t body) {
  return node.type != "If" ? "body" : body == 0 ? "then_branch" : "else_branch";
}

int Subject::opset() const {
  const auto found = proto.opsets.find("");
  return found != proto.opsets.end() ? found->second : 0;
}

std::vector<Fact> facts_at(const Graph& graph, const std::vector<Shape>& shapes) {
  std::vector<Fact> facts;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    facts.push_back({graph.values[graph.inputs[i]].declared_dtype.value_or(DType::float32), to_dims(shapes[i])});
  }
  return facts;
}

std::string describe_shapes(const std::vector<Shape>& shapes) {
  std::vector<std::string> parts;
  for (const Shape& shape : shapes) parts.push_back(describe_shape(shape));
  return join(parts, " with ");
}

bool is_resize(const Node& node) { return node.type == "Resize" || node.type == "Upsample"; }

bool has_old_coordinates(const onnx::ModelProto& model, const onnx::NodeProto& node) {
  if (!node.domain.empty() || (node.op_type != "Upsample" && node.op_type != "Resize")) return false;
  const onnx::AttributeProto* mode = node.attribute("mode");
  return model.opsets.at("") < 11 && mode != nullptr && !mode->texts.empty() && mode->texts[0].ends_with("linear");
}

}  // namespace anysize::unfreezer
