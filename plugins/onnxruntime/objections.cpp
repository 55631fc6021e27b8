#include "objections.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

namespace anysize::provider {
namespace {

/// ONNX Runtime runs these without touching the elements, while a subgraph must copy them to its outputs.
constexpr std::array free_operators = {"Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze"};

constexpr const char* changing_rank = "the rank of its result may change from run to run";

/// Empty if anysize has the operator of the node, and of each in its subgraphs.
std::string missing_operator(Ort::ConstNode node) {
  if (!has_operator(operator_of(node))) return operator_of(node);
  for (const auto& [name, body] : node.GetSubgraphs()) {
    for (const Ort::ConstNode& inner : body.GetNodes()) {
      if (std::string missing = missing_operator(inner); !missing.empty()) return missing;
    }
  }
  return "";
}

bool squeezes_unnamed_free_axes(const Node& node) {
  if (operator_of(node.handle) != "Squeeze" || node.inputs.size() > 1 || !node.handle.GetAttributes().empty())
    return false;
  const auto& shape = node.inputs[0]->declared.shape;
  return !shape || !std::ranges::all_of(*shape, [](const Dimension& length) { return length.index() == 0; });
}

bool has_branches_of_unequal_rank(const Node& node) {
  if (operator_of(node.handle) != "If") return false;
  std::vector<std::set<std::size_t>> ranks;
  for (const auto& [name, branch] : node.handle.GetSubgraphs()) {
    const std::vector<Ort::ConstValueInfo> outputs = branch.GetOutputs();
    ranks.resize(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (const auto shape = declaration_of(outputs[i]).shape) ranks[i].insert(shape->size());
    }
  }
  return std::ranges::any_of(ranks, [](const auto& of_output) { return of_output.size() > 1; });
}

/// anysize has only a reference kernel for these, and they are heavy enough to be worth a cut.
bool is_faster_in_the_host(const Node& node) {
  if (node.inputs.size() < 2 || node.inputs[0]->declared.dtype != DType::float32) return false;
  const std::string name = operator_of(node.handle);
  const auto& weights = node.inputs[1]->declared.shape;
  const std::size_t spatial_axes = weights ? weights->size() - 2 : 0;
  return (name == "DeformConv" && spatial_axes == 2 && host_release >= 25) ||
         (name == "ConvTranspose" && spatial_axes == 3);
}

/// Such a group is compiled again when a run shows the rank, and by then no node can be declined.
bool has_an_input_of_unknown_rank(const Graph& graph, const Group& group) {
  return std::ranges::any_of(group, [&](std::size_t place) {
    return std::ranges::any_of(graph.nodes[place].inputs, [&](const Value* input) {
      return !input->declared.shape && !is_computed_in(group, *input);
    });
  });
}

/// ONNX Runtime 1.24 hands a fused node only the values that its nodes list as inputs.
bool reaches(const Value* value, const Graph& graph, const Group& group) {
  if (value->source == Value::Source::constant || is_computed_in(group, *value)) return true;
  return std::ranges::any_of(group, [&](std::size_t place) {
    const Node& node = graph.nodes[place];
    return std::count(node.inputs.begin(), node.inputs.end() - node.captured, value) > 0;
  });
}

}  // namespace

std::string objection_to(const Node& node) {
  if (const std::string owner = node.handle.GetEpName(); !owner.empty()) return owner + " has it";
  if (const std::string missing = missing_operator(node.handle); !missing.empty())
    return "anysize lacks the operator " + missing;
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const Value* value : *values) {
      if (!value->declared.dtype) return "anysize lacks the type of one of its inputs or outputs";
    }
  }
  if (squeezes_unnamed_free_axes(node) || has_branches_of_unequal_rank(node)) return changing_rank;
  if (is_faster_in_the_host(node)) return "ONNX Runtime's kernel is several times faster";
  return "";
}

std::string objection_to(const Node& node, const Graph& graph, const Group& group) {
  for (const Value* value : std::span(node.inputs).last(node.captured)) {
    if (!reaches(value, graph, group))
      return fmt::format("its subgraphs read '{}', which ONNX Runtime may not hand over", value->declared.name);
  }
  const auto has_a_rank = [](const Value* output) { return output->declared.shape.has_value(); };
  if (operator_of(node.handle) == "If" && !std::ranges::all_of(node.outputs, has_a_rank) &&
      has_an_input_of_unknown_rank(graph, group))
    return changing_rank;
  const auto is_free = [&](std::size_t place) {
    return std::ranges::count(free_operators, operator_of(graph.nodes[place].handle)) > 0;
  };
  if (group.size() < graph.nodes.size() && std::ranges::all_of(group, is_free)) return "there is nothing to compute";
  return "";
}

}  // namespace anysize::provider
