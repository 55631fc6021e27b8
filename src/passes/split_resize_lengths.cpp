#include <utility>

#include "ops/resize.h"
#include "passes/passes.h"

namespace anysize {
namespace {

/// The node that binds the lengths of `node`'s output in its stead.
Node lengths_node(Module& module, const Node& node, const Resize& resize) {
  auto op = std::make_shared<ResizeLengths>();
  op->resize = resize;
  Node lengths{.type = node.type, .name = node.name, .source = node.source, .op = op, .inputs = node.inputs};

  const Dims input = module.fact(node.inputs[0]).shape;
  lengths.inputs[0] = module.add_sizes(node.name + "/Shape", input);
  Dims output = module.fact(node.outputs[0]).shape;
  output.insert(output.begin(), 0);
  lengths.outputs = {module.add_value(node.name + "/lengths", {DType::float32, output})};

  auto binding = module.analysis.nodes.extract(node.outputs[0]);
  binding.key() = lengths.outputs[0];
  module.analysis.nodes.insert(std::move(binding));
  return lengths;
}

}  // namespace

void split_resize_lengths(Module& module) {
  for (Node& node : std::exchange(module.graph.nodes, {})) {
    const auto* resize = op_as<Resize>(node);
    if (resize != nullptr && module.analysis.of(node) != nullptr &&
        module.fact(node.inputs[0]).dtype == DType::float32 &&
        resize->may_resize_picture(module.analysis.operands(node))) {
      Node lengths = lengths_node(module, node, *resize);
      module.graph.nodes.push_back(std::move(lengths));
    }
    module.graph.nodes.push_back(std::move(node));
  }
}

}  // namespace anysize
