#include "unfreeze/unexplained.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "base/convert.h"
#include "base/fail.h"
#include "base/text.h"

namespace anysize::unfreezer {
namespace {

[[noreturn]] void refuse_node(const Node& node, const std::string& complaint) {
  fail(
      "no repair was found that reproduces the other export\n  {} {}\n  instead: make sure that the exports are of one "
      "model with the same weights; if so, export it again with dynamic axes",
      with_source(describe(node), node.source), complaint);
}

/// Folding may round the same weights differently in each export.
bool are_alike(const Tensor& a, const Tensor& b) {
  if (a.size() != b.size()) return false;
  if (a.size() == 0 || (a.dtype() == b.dtype() && std::memcmp(a.data(), b.data(), a.bytes()) == 0)) return true;
  const double slack = a.size() > 1 ? 1e-7 : 0;
  return std::ranges::equal(read_as<double>(a), read_as<double>(b), [slack](double x, double y) {
    return x == y || std::abs(x - y) <= 1e-5 * std::min(std::abs(x), std::abs(y)) + slack;
  });
}

std::string describe_constant(const Tensor& constant) {
  constexpr int64_t most_shown = 8;
  if (constant.size() > most_shown) return "a tensor of " + describe_shape(constant.shape());
  std::vector<std::string> parts;
  for (const double value : read_as<double>(constant)) parts.push_back(fmt::format("{:.7g}", value));
  return parts.size() == 1 ? parts[0] : "[" + join(parts, ", ") + "]";
}

Tensor constant_input(const Export& file, const Node& node, std::size_t input) {
  return node.input(input) != absent ? file.trace.facts[node.inputs[input]].constant : Tensor();
}

Tensor numeric_attribute(const onnx::NodeProto& node, const char* name) {
  const onnx::AttributeProto* attribute = node.attribute(name);
  if (attribute == nullptr) return {};
  std::vector<double> values(attribute->reals.begin(), attribute->reals.end());
  for (const int64_t value : attribute->integers) values.push_back(static_cast<double>(value));
  return make_tensor(DType::float64, {ssize(values)}, values);
}

/// `read(file, node)` gives one constant of a node, or no tensor.
template <class Read>
void expect_alike(const Export& own, const Export& other, int place, const std::string& name, Read read) {
  const Node& node = own.subject->graph.nodes[place];
  const Tensor ours = read(own, node);
  const Tensor theirs = read(other, *other.counterparts[place]);
  if (!ours || !theirs || are_alike(ours, theirs)) return;
  const auto holds = [&](const Export& file, const Tensor& constant) {
    return std::ranges::any_of(file.subject->graph.nodes, [&](const Node& any) {
      const Tensor held = any.type == node.type ? read(file, any) : Tensor();
      return held && are_alike(held, constant);
    });
  };
  // Two exports may list parallel branches in different orders, and then the counterpart is the wrong node.
  if (holds(other, ours) && holds(own, theirs)) return;
  refuse_node(node, fmt::format("has {} for {} at {}, but {} at {}, and nothing that anysize can compute gives both",
                                describe_constant(ours), name, describe_shape(own.shapes.at(0)),
                                describe_constant(theirs), describe_shape(other.shapes.at(0))));
}

void audit_node(const Walk& walk, const Export& other, int place, const onnx::NodeProto& repaired) {
  const Export& own = walk.problem.original;
  const Node& node = walk.problem.graph().nodes[place];
  const auto is_fixed = [&walk](ValueId value) { return value == absent || walk.fact_of(value).constant; };
  // What such a node gives is a constant again, and is looked at where it is used.
  const auto is_output = [&walk](ValueId value) { return value != absent && walk.problem.uses.is_output(value); };
  if (std::ranges::all_of(node.inputs, is_fixed) && !(node.type == "Identity" && is_output(node.outputs[0]))) return;
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.inputs[input] == absent || !is_fixed(node.inputs[input])) continue;
    const std::string& name = walk.problem.graph().values[node.inputs[input]].name;
    if (input >= repaired.inputs.size() || repaired.inputs[input] != name) continue;
    expect_alike(own, other, place, "'" + name + "'",
                 [input](const Export& file, const Node& any) { return constant_input(file, any, input); });
  }
  for (const char* name :
       {"kernel_shape", "strides", "dilations", "pads", "output_padding", "output_shape", "split", "starts", "ends",
        "scales", "k", "alpha", "beta", "min", "max", "value", "spatial_scale", "output_height", "output_width"}) {
    const Tensor kept = numeric_attribute(repaired, name);
    const Tensor written = numeric_attribute(own.subject->proto_of(node), name);
    if (!kept || !written || !are_alike(kept, written)) continue;
    expect_alike(own, other, place, name, [name](const Export& file, const Node& any) {
      return numeric_attribute(file.subject->proto_of(any), name);
    });
  }
}

}  // namespace

void refuse_unexplained_constants(const Walk& walk, const onnx::GraphProto& repaired) {
  const Problem& problem = walk.problem;
  std::map<std::vector<std::string>, const onnx::NodeProto*> by_outputs;
  for (const onnx::NodeProto& node : repaired.nodes) by_outputs[node.outputs] = &node;
  for (const Export& other : problem.others) {
    for (int place = 0; place < ssize(problem.graph().nodes); ++place) {
      const auto kept = by_outputs.find(problem.subject().proto_of(problem.graph().nodes[place]).outputs);
      if (kept != by_outputs.end() && other.counterparts[place] != nullptr)
        audit_node(walk, other, place, *kept->second);
    }
  }
}

void refuse_contradicted_decisions(const Walk& walk) {
  const auto first = std::ranges::find_if(walk.decisions, &Decision::is_contradicted);
  if (first == walk.decisions.end()) return;
  refuse_node(walk.node_of(*first), "has no reading that fits every export; the likeliest was that it " +
                                        first->candidates[first->taken].meaning);
}

}  // namespace anysize::unfreezer
