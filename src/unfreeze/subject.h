// A model under examination: the user's own nodes, and the graph that was read from them.
#pragma once

#include "anysize/diagnose.h"
#include "formats/model_source.h"
#include "graph/analysis.h"
#include "onnx/proto.h"

namespace anysize::unfreezer {

/// What commands in messages call the file.
std::string name_in_commands(const ModelFile& file);

struct Subject {
  /// With its functions inlined, its nodes in running order, and an Identity at the end for each constant output.
  onnx::ModelProto proto;
  /// Each node's `origin` is its place in `proto`.
  Graph graph;

  Subject(onnx::ModelProto model, Match match);
  /// One of a node's bodies, as if it were a model.
  Subject(const Subject& outer, const Node& node, std::size_t body);

  int opset() const;
  bool is_from_pytorch() const { return proto.producer_name == "pytorch"; }
  const onnx::NodeProto& proto_of(const Node& node) const { return proto.graph.nodes[node.origin]; }
};

/// The attribute that holds one of `Op::subgraphs()`.
const char* body_attribute(const Node& node, std::size_t body);

/// The facts of inputs that have these shapes.
std::vector<Fact> facts_at(const Graph& graph, const std::vector<Shape>& shapes);

/// "1x3x64x64 with 1x2"
std::string describe_shapes(const std::vector<Shape>& shapes);

bool is_resize(const Node& node);

/// Whether this is a bilinear Upsample or Resize-10 that PyTorch wrote, which samples elsewhere than PyTorch does.
bool has_old_coordinates(const onnx::ModelProto& model, const onnx::NodeProto& node);

}  // namespace anysize::unfreezer
