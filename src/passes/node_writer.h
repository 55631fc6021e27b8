// For passes that write one node as several. They take the graph's nodes out, and append each or its replacement.
#pragma once

#include "passes/module.h"

namespace anysize {

class NodeWriter {
 public:
  /// The new nodes bear the name of `original`.
  NodeWriter(Module& module, const Node& original) : module_(module), original_(original) {}

  /// Computes the result at once where the inputs are constant, as weights are. It invalidates references to facts.
  ValueId add(const std::string& type, std::shared_ptr<const Op> op, std::vector<ValueId> inputs, Fact fact);

  ValueId transpose(ValueId value, const Shape& order);
  ValueId reshape(ValueId value, const Dims& shape);

  /// Has the last node give this output of the original.
  void finish(std::size_t output = 0) { module_.graph.nodes.back().outputs = {original_.outputs[output]}; }

  Dims shape(ValueId value) const { return module_.fact(value).shape; }

 private:
  Module& module_;
  const Node& original_;
};

}  // namespace anysize
