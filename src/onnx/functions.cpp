#include "onnx/functions.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/fail.h"

namespace anysize::onnx {
namespace {

// Functions that each call the next twice would fill any memory.
constexpr int most_inlined_nodes = 200'000;

/// One call: what the function's names and attribute references stand for.
class Instance {
 public:
  Instance(const FunctionProto& function, const NodeProto& call, std::string prefix)
      : function_(function), call_(call), prefix_(std::move(prefix)) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      fail("{} has more inputs or outputs than the function that it calls", describe(call));
    }
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      names_[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    }
  }

  std::vector<NodeProto> nodes() {
    std::vector<NodeProto> copies;
    for (std::size_t i = 0; i < call_.outputs.size(); ++i) {
      if (call_.outputs[i].empty()) continue;
      // A result that is an input, or is returned twice, has a name already.
      const auto [known, is_new] = names_.emplace(function_.outputs[i], call_.outputs[i]);
      if (!is_new) copies.push_back({"Identity", {known->second}, {call_.outputs[i]}});
    }
    std::vector<NodeProto> body = function_.nodes;
    for (NodeProto& node : body) adapt(node);
    body.insert(body.end(), copies.begin(), copies.end());
    return body;
  }

 private:
  void rename(std::string& name) const {
    if (name.empty()) return;
    const auto known = names_.find(name);
    name = known != names_.end() ? known->second : prefix_ + name;
  }

  const AttributeProto* argument(const std::string& name) const {
    if (const AttributeProto* given = call_.attribute(name)) return given;
    const auto& defaults = function_.defaults;
    const auto found = std::find_if(defaults.begin(), defaults.end(), [&](const auto& a) { return a.name == name; });
    return found != defaults.end() ? &*found : nullptr;
  }

  void adapt(NodeProto& node) const {
    if (!node.name.empty()) node.name = prefix_ + node.name;
    if (node.source.empty()) node.source = call_.source;
    for (std::string& name : node.inputs) rename(name);
    for (std::string& name : node.outputs) rename(name);
    std::erase_if(node.attributes, [&](const auto& a) { return !a.refers_to.empty() && !argument(a.refers_to); });
    for (AttributeProto& attribute : node.attributes) {
      for (GraphProto& graph : attribute.graphs) adapt(graph);
      if (attribute.refers_to.empty()) continue;
      std::string name = std::move(attribute.name);
      attribute = *argument(attribute.refers_to);
      attribute.name = std::move(name);
    }
  }

  void adapt(GraphProto& graph) const {
    for (auto* infos : {&graph.inputs, &graph.outputs, &graph.value_info}) {
      for (ValueInfoProto& info : *infos) rename(info.name);
    }
    for (TensorProto& weight : graph.initializers) rename(weight.name);
    for (SparseTensorProto& weight : graph.sparse_initializers) rename(weight.values.name);
    for (NodeProto& node : graph.nodes) adapt(node);
  }

  const FunctionProto& function_;
  const NodeProto& call_;
  std::string prefix_;
  std::unordered_map<std::string, std::string> names_;
};

class Inliner {
 public:
  explicit Inliner(ModelProto& model) : opsets_(model.opsets) {
    for (const FunctionProto& f : model.functions) functions_[{f.domain, f.name, f.overload}] = &f;
    for_each_node(model.graph.nodes, [this](const NodeProto& node) {
      for (const std::string& name : node.inputs) reserve_prefixes_of(name);
      for (const std::string& name : node.outputs) reserve_prefixes_of(name);
    });
  }

  void expand(GraphProto& graph, int depth) {
    std::vector<NodeProto> nodes = std::exchange(graph.nodes, {});
    for (std::size_t i = 0; i < nodes.size(); ++i) expand(std::move(nodes[i]), static_cast<int>(i), depth, graph);
  }

 private:
  void reserve_prefixes_of(const std::string& name) {
    for (auto end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
      prefixes_.insert(name.substr(0, end + 1));
    }
  }

  std::string prefix_for(const NodeProto& call) {
    const std::string label = label_of(call);
    std::string prefix = label + "/";
    while (!prefixes_.insert(prefix).second) prefix = fmt::format("{}_{}/", label, ++clashes_);
    return prefix;
  }

  void expand(NodeProto node, int origin, int depth, GraphProto& into) {
    if (depth > 2 * deepest_nesting) {
      fail("functions and subgraphs nest more than {} deep at a {} node; a function may not call itself",
           2 * deepest_nesting, node.op_type);
    }
    if (depth > 0 && ++inlined_ > most_inlined_nodes) {
      fail("the model's functions expand to more than {} nodes", most_inlined_nodes);
    }
    const auto found = functions_.find({node.domain, node.op_type, node.overload});
    if (found == functions_.end()) {
      for (AttributeProto& attribute : node.attributes) {
        for (GraphProto& graph : attribute.graphs) expand(graph, depth + 1);
      }
      node.origin = origin;
      into.nodes.push_back(std::move(node));
      return;
    }
    // Where both import a domain, ONNX requires that the function's operators mean the same in either version.
    opsets_.insert(found->second->opsets.begin(), found->second->opsets.end());
    for (NodeProto& inner : Instance(*found->second, node, prefix_for(node)).nodes()) {
      expand(std::move(inner), origin, depth + 1, into);
    }
  }

  Opsets& opsets_;
  std::map<std::tuple<std::string, std::string, std::string>, const FunctionProto*> functions_;
  std::unordered_set<std::string> prefixes_;
  int clashes_ = 0;
  int inlined_ = 0;
};

}  // namespace

void inline_functions(ModelProto& model) {
  if (model.functions.empty()) return;
  Inliner(model).expand(model.graph, 0);
  model.functions.clear();
}

}  // namespace anysize::onnx
