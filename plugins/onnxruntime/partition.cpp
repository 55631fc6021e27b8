// The two runtimes take turns: anysize has the even ones, and ONNX Runtime the odd. Each node runs in the first turn of
// its runtime in which its inputs are there.
#include "partition.h"

#include <optional>

namespace anysize::provider {
namespace {

/// By node: whether all that it reads are weights, or computed from weights alone.
std::vector<bool> find_nodes_on_weights(const Graph& graph) {
  std::vector<bool> is_on_weights;
  for (const Node& node : graph.nodes) {
    is_on_weights.push_back(std::ranges::all_of(node.inputs, [&](const Value* input) -> bool {
      return input->producer ? is_on_weights[*input->producer] : input->source != Value::Source::graph_input;
    }));
  }
  return is_on_weights;
}

std::optional<std::size_t> turn_of_first_reader(const Node& node, const std::vector<std::size_t>& turns) {
  std::optional<std::size_t> first;
  for (const Value* output : node.outputs) {
    for (const std::size_t reader : output->consumers) first = std::min(turns[reader], first.value_or(turns[reader]));
  }
  return first;
}

}  // namespace

std::vector<Group> partition(const Graph& graph, const std::vector<bool>& is_declined) {
  std::vector<std::size_t> turns;
  for (const Node& node : graph.nodes) {
    std::size_t turn = 0;
    for (const Value* input : node.inputs) {
      if (input->producer) turn = std::max(turn, turns[*input->producer]);
    }
    const bool is_odd = turn % 2 == 1;
    turns.push_back(is_odd == is_declined[turns.size()] ? turn : turn + 1);
  }

  // A weight's DequantizeLinear or Transpose goes with its reader, which can then pack the weight once.
  const std::vector<bool> is_on_weights = find_nodes_on_weights(graph);
  for (std::size_t place = turns.size(); place-- > 0;) {
    if (is_on_weights[place] && !is_declined[place])
      turns[place] = turn_of_first_reader(graph.nodes[place], turns).value_or(turns[place]);
  }

  std::vector<Group> groups;
  for (std::size_t place = 0; place < turns.size(); ++place) {
    if (turns[place] % 2 == 1) continue;
    groups.resize(std::max(groups.size(), turns[place] / 2 + 1));
    groups[turns[place] / 2].push_back(place);
  }
  std::erase_if(groups, [](const Group& group) { return group.empty(); });
  return groups;
}

}  // namespace anysize::provider
