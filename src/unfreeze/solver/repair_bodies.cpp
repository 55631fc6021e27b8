// If, Loop and Scan. Each body is a problem of its own, with a walk that starts from what the outer one knows.
#include <algorithm>

#include "base/fail.h"
#include "onnx/import.h"
#include "onnx/tensors.h"
#include "unfreeze/solver/repair_rules.h"
#include "unfreeze/solver/search.h"
#include "unfreeze/unexplained.h"

namespace anysize::unfreezer {
namespace {

/// A body's own input has the shape of the node's input in its place, less the axis that a Scan runs along.
Fact own_input_of_body(const Walk& walk, std::size_t input, const Fact& traced) {
  const auto wanted = to_shape(traced.shape);
  if (!wanted || traced.is_known() || !walk.has_input(input)) return traced;
  const Dims& given = walk.input(input).shape;
  for (int64_t dropped = -1; dropped < ssize(given); ++dropped) {
    Dims shape = given;
    if (dropped >= 0) shape.erase(shape.begin() + dropped);
    if (shape_at(shape, walk.problem.original.symbols) == *wanted) return {traced.dtype, shape};
  }
  return traced;
}

std::vector<Fact> inputs_of_body(const Walk& walk, const Graph& body, const Analysis& trace) {
  const std::size_t own_count = body.inputs.size() - body.captured;
  const std::size_t first_captured = walk.node().inputs.size() - body.captured;
  std::vector<Fact> facts;
  for (std::size_t i = 0; i < body.inputs.size(); ++i) {
    facts.push_back(i < own_count ? own_input_of_body(walk, i, trace.facts[body.inputs[i]])
                                  : walk.input(first_captured + i - own_count));
  }
  return facts;
}

/// Runs the shape rule of the node as it has been edited, which takes reading it again.
void infer_edited_node(Walk& walk) {
  const onnx::ModelProto& file = walk.problem.subject().proto;
  onnx::ModelProto alone{.ir_version = std::max<int64_t>(file.ir_version, 4), .opsets = file.opsets};
  alone.is_from_engine_file = file.is_from_engine_file;
  onnx::NodeProto& node = alone.graph.nodes.emplace_back(walk.editor.edited());
  alone.graph.initializers = walk.editor.constants();
  std::vector<Fact> inputs;
  std::map<std::string, DType> dtypes;
  const auto declare = [&](const std::string& name, const Fact& fact) {
    if (!dtypes.emplace(name, fact.dtype).second) return;
    if (fact.constant) return alone.graph.initializers.push_back(onnx::to_proto(fact.constant, name));
    alone.graph.inputs.push_back({name, static_cast<int>(fact.dtype)});
    inputs.push_back(fact);
  };
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (walk.has_input(input)) declare(node.inputs[input], walk.input(input));
  }
  for (const std::string& name : onnx::captured_names(node)) {
    if (const Fact* fact = walk.fact_named(name)) declare(name, *fact);
  }
  for (const std::string& output : node.outputs) {
    if (!output.empty()) alone.graph.outputs.push_back({output});
  }
  raise_opset(alone, walk.editor.opset(), dtypes);
  walk.infer(onnx::import_graph(alone, Match::onnxruntime), std::move(inputs));
}

/// Returns whether the body was edited.
bool repair_body(Walk& walk, std::size_t index) {
  const Analysis* trace = trace_of_body(walk.problem.original, walk.node(), index);
  if (trace == nullptr) return false;
  const Problem problem(walk.problem, walk.node_index(), index,
                        inputs_of_body(walk, *walk.node().op->subgraphs()[index], *trace));
  const std::unique_ptr<Attempt> found = search(problem, &walk);
  const Walk& inner = *found->walk;
  if (inner.obstacle) {
    const Refusal refusal = refusal_of(inner);
    walk.record_guess(fmt::format("keeps its {}", body_attribute(walk.node(), index)),
                      fmt::format("{} in it {}", describe(*refusal.node), refusal.complaint));
    return false;
  }
  onnx::GraphProto body = inner.editor.edited_graph();
  refuse_unexplained_constants(inner, body);
  walk.adopt_decisions(inner, *walk.node().op->subgraphs()[index]);
  if (!inner.editor.has_edits()) return false;
  walk.editor.replace_body(body_attribute(walk.node(), index), std::move(body), inner.editor);
  return true;
}

}  // namespace

void repair_bodies(Walk& walk) {
  const auto bodies = walk.node().op->subgraphs();
  // A loop's first state may be a table, such as zeros of the picture's size.
  const std::size_t first_state = walk.node().type == "Loop" ? 2 : walk.node().type == "If" ? 1 : 0;
  for (std::size_t input = first_state; input + bodies[0]->captured < walk.node().inputs.size(); ++input) {
    if (walk.has_input(input)) repair_lone_table(walk, input);
  }
  bool is_edited = false;
  for (std::size_t index = 0; index < bodies.size(); ++index) is_edited |= repair_body(walk, index);
  if (is_edited) infer_edited_node(walk);
}

}  // namespace anysize::unfreezer
