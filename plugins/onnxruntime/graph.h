// ONNX Runtime's graph as plain structs, with its edges. It is valid for as long as the host's own is.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "anysize/engine.h"
#include "ort.h"

namespace anysize::provider {

struct Value {
  enum class Source {
    graph_input,
    node,
    constant,
    /// A weight that the file also lists as an input, so that a run may replace it.
    overridable,
  };

  /// With no dtype if it is not a tensor of a type that anysize has.
  DeclaredTensor declared;
  Source source = Source::graph_input;
  Ort::ConstValueInfo info;
  /// Places in `Graph::nodes`.
  std::optional<std::size_t> producer;
  std::vector<std::size_t> consumers;
  bool is_graph_output = false;
};

struct Node {
  Ort::ConstNode handle;
  /// Those that are present. The inputs end with the `captured` values that its subgraphs read from outside.
  std::vector<const Value*> inputs;
  std::size_t captured = 0;
  std::vector<const Value*> outputs;
};

class Graph {
 public:
  explicit Graph(Ort::ConstGraph handle);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const std::vector<Ort::OperatorSet> opsets;
  /// In an order in which they can run.
  std::vector<Node> nodes;

 private:
  Value& value_of(Ort::ConstValueInfo info);

  std::map<std::string, Value> values_;
};

DeclaredTensor declaration_of(Ort::ConstValueInfo info);

/// Over the host's memory.
Tensor borrow(Ort::ConstValue value);
Tensor borrow_weight(Ort::ConstValueInfo info);

/// "Conv", "com.microsoft.Gelu"
std::string operator_of(Ort::ConstNode node);

/// As anysize's errors name it: "Add 'fpn/add_2'".
std::string describe(const Node& node);

}  // namespace anysize::provider
