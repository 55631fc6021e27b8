// Graphs for tests, written straight from the table of operators.
//
//   GraphBuilder graph;
//   const ValueId x = graph.input(DType::float32, {"N", "3", "H", "W"});
//   graph.output(graph.add("Reshape", {x, graph.ints({0, -1})}));
#pragma once

#include <string>
#include <vector>

#include "graph/analysis.h"
#include "graph/attributes.h"

namespace anysize::test {

/// A node that is in no graph, for `evaluate`.
Node make_node(const std::string& type, const Attributes& attributes = {}, int output_count = 1);

class GraphBuilder {
 public:
  /// Each axis is a number or a name.
  ValueId input(DType dtype, const std::vector<std::string>& shape);
  /// A subgraph's view of a value from outside. These come after its own inputs.
  ValueId capture();

  ValueId constant(Tensor tensor);
  ValueId ints(const std::vector<int64_t>& values);
  ValueId scalar(DType dtype, double value);

  /// Nodes are named after their type and place, as "add2".
  ValueId add(const std::string& type, std::vector<ValueId> inputs, const Attributes& attributes = {});
  std::vector<ValueId> add(const std::string& type, std::vector<ValueId> inputs, const Attributes& attributes,
                           int output_count);

  /// The length of an axis, as a scalar.
  ValueId length(ValueId value, int64_t axis);

  void output(ValueId value) { graph_.outputs.push_back(value); }

  const Graph& graph() const { return graph_; }
  std::shared_ptr<const Graph> subgraph() const { return std::make_shared<Graph>(graph_); }

 private:
  Graph graph_;
};

}  // namespace anysize::test
