// Edits to the user's file: changed nodes, and the few new ones that compute sizes for them.
//
//   editor.start(node);
//   editor.edited().inputs[1] = editor.list({n, 64, ceil_div(h, 8)});  // adds Shape, Gather and Concat before the node
//
// New nodes use only forms that are the same in every opset from the one that they ask for.
#pragma once

#include <unordered_map>

#include "shape/pool.h"
#include "unfreeze/edit/opset.h"

namespace anysize::unfreezer {

class Editor {
 public:
  /// The editor of a body reads lengths off the tensors of `outer` too.
  Editor(const Subject& subject, const Editor* outer);

  /// Says that a tensor has these lengths, so that later formulas can be read off it instead of being computed.
  void offer(const std::string& tensor, const Dims& shape);

  /// What follows concerns this node of the subject.
  void start(const Node& node) { node_index_ = node.origin; }
  onnx::NodeProto& edited();
  void need_opset(int opset) { opset_ = std::max(opset_, opset); }
  int opset() const { return opset_; }

  /// Sets an input, which before opset `since` was the attribute `old_name`.
  void set_list(std::size_t input, const Dims& values, std::string_view old_name = {}, int since = 0);
  void set_input(std::size_t input, std::string name);
  /// Makes the node another operator, with the same name and outputs.
  void become(std::string op_type, std::vector<std::string> inputs, std::vector<onnx::AttributeProto> attributes = {});
  /// Gives the node a body that `inner` has edited. Its constants become weights of the main graph.
  void replace_body(const char* attribute_name, onnx::GraphProto body, const Editor& inner);

  // Each of these adds to the graph, and gives the name of the result.
  std::string add(const std::string& op_type, std::vector<std::string> inputs,
                  std::vector<onnx::AttributeProto> attributes = {});
  /// For a node that takes over one output of the edited one.
  void add_as(const std::string& output, const std::string& op_type, std::vector<std::string> inputs);
  std::string constant(const Tensor& value);
  std::string real(double value, DType dtype = DType::float32);
  std::string cast(const std::string& tensor, DType dtype);
  /// An int64 tensor of one axis.
  std::string list(const Dims& values);
  /// The same, with no axis.
  std::string scalar(Expr value);
  /// 0, 1, ... `length` - 1, in int64, along `axis` of a tensor of `rank` axes.
  std::string ramp(Expr length, int64_t axis, int64_t rank);
  /// What stands for Resize's roi or scales where there are none.
  std::string nothing();

  bool has_edits() const { return !edited_.empty(); }
  const std::vector<onnx::TensorProto>& constants() const { return constants_; }
  /// The nodes with the edits, and without those that the edits have made useless.
  onnx::GraphProto edited_graph() const;
  /// The same with the new constants, in the opset that it needs.
  onnx::ModelProto finish(const std::map<std::string, DType>& dtypes) const;

 private:
  struct TensorAxis {
    std::string tensor;
    int64_t axis = 0;
  };

  const TensorAxis* axis_with(Expr length) const;
  std::string read_off(const std::string& tensor, const Shape& axes);
  std::string formula(Expr value);
  std::string compute(const ExprNode& node);
  std::string compute_real(const ExprOperand& real);
  std::string floor_divide(Expr dividend, Expr divisor);

  const Subject& subject_;
  Names names_;
  int opset_;
  int node_index_ = 0;
  std::map<int, onnx::NodeProto> edited_;
  /// By the node that they go before.
  std::map<int, std::vector<onnx::NodeProto>> added_;
  std::vector<onnx::TensorProto> constants_;
  std::unordered_map<const ExprNode*, TensorAxis> axes_by_length_;
  /// What has been added already, by its description.
  std::unordered_map<std::string, std::string> made_;
};

}  // namespace anysize::unfreezer
