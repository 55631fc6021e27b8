#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/cast.h"
#include "ops/concat.h"
#include "ops/expand.h"
#include "ops/pad.h"
#include "ops/quantize.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace anysize {
namespace {

/// Appends the nodes of `branch` in place of `node`, whose last inputs are the ones that it captures.
void inline_branch(const Node& node, const Graph& branch, const Analysis& analysis, Module& module,
                   std::vector<Node>& nodes) {
  std::vector<ValueId> renamed(branch.values.size(), absent);
  for (int64_t back = 1; back <= ssize(branch.inputs); ++back)
    renamed[branch.inputs.end()[-back]] = node.inputs.end()[-back];
  for (std::size_t value = 0; value < renamed.size(); ++value) {
    if (renamed[value] == absent) renamed[value] = module.add_value(branch.values[value].name, analysis.facts[value]);
  }
  for (const auto& [value, details] : analysis.nodes) module.analysis.nodes[renamed[value]] = details;
  module.analysis.rules.insert(module.analysis.rules.end(), analysis.rules.begin(), analysis.rules.end());

  for (Node inner : branch.nodes) {
    for (auto* values : {&inner.inputs, &inner.outputs}) {
      for (ValueId& value : *values) value = value == absent ? absent : renamed[value];
    }
    nodes.push_back(std::move(inner));
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == absent) continue;
    module.analysis.nodes.erase(node.outputs[i]);
    nodes.push_back({.type = node.type,
                     .name = node.name,
                     .op = std::make_shared<Identity>(),
                     .inputs = {renamed[branch.outputs[i]]},
                     .outputs = {node.outputs[i]}});
  }
}

/// Returns whether it found any. Those nested in them are left for the next call.
bool inline_decided_branches(Module& module) {
  std::vector<Node> nodes;
  bool found = false;
  for (Node& node : std::exchange(module.graph.nodes, {})) {
    const NodeAnalysis* details = module.analysis.of(node);
    const auto branches =
        details != nullptr && details->binds.empty() ? details->subgraphs : std::vector<SubgraphAnalysis>();
    const auto taken = std::find_if(branches.begin(), branches.end(), [](const auto& b) { return b.always_taken; });
    if (taken == branches.end()) {
      nodes.push_back(std::move(node));
      continue;
    }
    inline_branch(node, *node.op->subgraphs()[taken - branches.begin()], *taken->analysis, module, nodes);
    found = true;
  }
  module.graph.nodes = std::move(nodes);
  return found;
}

bool is_no_op(const Node& node, const Module& module) {
  if (node.inputs.empty() || node.inputs[0] == absent || node.outputs.size() != 1 || node.outputs[0] == absent)
    return false;
  const Fact& input = module.fact(node.inputs[0]);
  const Fact& output = module.fact(node.outputs[0]);
  if (input.dtype != output.dtype || input.shape != output.shape) return false;
  const Operands operands = module.analysis.operands(node);
  if (op_as<Pad>(node) != nullptr) {
    const auto axes = Pad::axes(operands);
    return axes && std::all_of(axes->begin(), axes->end(), [](const Pad::Axis& axis) { return axis.before == 0; });
  }
  if (const auto* resize = op_as<Resize>(node)) {
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      if (!resize->keeps_axis(operands, axis)) return false;
    }
    return true;
  }
  // A Dropout that is told its mode at run time must stay, to refuse training.
  if (op_as<Dropout>(node) != nullptr) return node.input(2) == absent || module.constant(node.input(2));
  return op_as<Reshaping>(node) != nullptr || op_as<Cast>(node) != nullptr || op_as<Expand>(node) != nullptr ||
         op_as<Tile>(node) != nullptr || op_as<Concat>(node) != nullptr;
}

}  // namespace

bool is_known(const Node& node, const Module& module) {
  // Once folded it has no inputs, and those of its constants that nothing reads have been freed.
  return node.inputs.empty() || std::all_of(node.outputs.begin(), node.outputs.end(), [&](ValueId output) {
           return output == absent || module.fact(output).is_known();
         });
}

void fold(Module& module) {
  while (inline_decided_branches(module)) {
  }
  std::vector<ValueId> same_as(module.graph.values.size());
  std::iota(same_as.begin(), same_as.end(), 0);
  for (Node& node : module.graph.nodes) {
    for (ValueId& input : node.inputs) input = input == absent ? absent : same_as[input];
    const NodeAnalysis* details = module.analysis.of(node);
    if (details != nullptr && !details->binds.empty()) continue;
    // Its integers are what a quantized kernel packs.
    if (op_as<DequantizeLinear>(node) != nullptr && module.constant(node.outputs[0])) continue;
    if (is_known(node, module)) {
      // The node stays only to define its outputs, which the size program computes, and no pass will match it.
      for (const ValueId output : node.outputs) module.analysis.nodes.erase(output);
      node.op = std::make_shared<Identity>();
      node.inputs.clear();
    } else if (is_no_op(node, module)) {
      same_as[node.outputs[0]] = node.inputs[0];
    }
  }
  for (ValueId& output : module.graph.outputs) output = same_as[output];
  Rewriter::remove_dead_nodes(module);
}

}  // namespace anysize
