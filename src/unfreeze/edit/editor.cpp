#include "unfreeze/edit/editor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/convert.h"
#include "base/fail.h"
#include "base/text.h"
#include "onnx/tensors.h"

namespace anysize::unfreezer {
namespace {

using onnx::GraphProto;
using onnx::NodeProto;

/// The names that the graph's outputs depend on.
std::set<std::string> needed_names(const GraphProto& graph) {
  std::set<std::string> needed;
  for (const auto& output : graph.outputs) needed.insert(output.name);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&needed](const std::string& name) { return needed.contains(name); };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    for (const std::string& name : onnx::captured_names(*node)) needed.insert(name);
    needed.erase("");
  }
  return needed;
}

/// Removes the nodes and weights that no output needs. Weights that were already unused are kept.
void remove_unused(GraphProto& graph, const GraphProto& original) {
  const std::set<std::string> needed = needed_names(graph);
  const std::set<std::string> was_needed = needed_names(original);
  std::erase_if(graph.nodes, [&needed](const NodeProto& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](const auto& name) { return needed.contains(name); });
  });
  std::set<std::string> useless;
  for (const auto& weight : graph.initializers) {
    if (!needed.contains(weight.name)) useless.insert(weight.name);
  }
  for (const auto& weight : original.initializers) {
    if (!was_needed.contains(weight.name)) useless.erase(weight.name);
  }
  std::erase_if(graph.initializers, [&useless](const auto& weight) { return useless.contains(weight.name); });
  std::erase_if(graph.inputs, [&useless](const auto& input) { return useless.contains(input.name); });
}

}  // namespace

Editor::Editor(const Subject& subject, const Editor* outer)
    : subject_(subject),
      names_(outer != nullptr ? outer->names_ : Names(subject.proto.graph)),
      opset_(outer != nullptr ? outer->opset_ : subject.opset()) {
  if (outer != nullptr) axes_by_length_ = outer->axes_by_length_;
}

void Editor::offer(const std::string& tensor, const Dims& shape) {
  for (int64_t axis = 0; axis < ssize(shape); ++axis) {
    if (!shape[axis].is_constant()) axes_by_length_.try_emplace(shape[axis].node(), TensorAxis{tensor, axis});
  }
}

NodeProto& Editor::edited() {
  return edited_.try_emplace(node_index_, subject_.proto.graph.nodes[node_index_]).first->second;
}

void Editor::set_input(std::size_t input, std::string name) {
  std::vector<std::string>& inputs = edited().inputs;
  inputs.resize(std::max(inputs.size(), input + 1));
  inputs[input] = std::move(name);
}

void Editor::set_list(std::size_t input, const Dims& values, std::string_view old_name, int since) {
  if (const auto numbers = to_shape(values); numbers && subject_.opset() < since) {
    set_attribute(edited(), attribute(std::string(old_name), *numbers));
    return;
  }
  need_opset(since);
  erase_attribute(edited(), old_name);
  set_input(input, list(values));
}

void Editor::become(std::string op_type, std::vector<std::string> inputs,
                    std::vector<onnx::AttributeProto> attributes) {
  NodeProto& node = edited();
  node.op_type = std::move(op_type);
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
}

void Editor::replace_body(const char* attribute_name, GraphProto body, const Editor& inner) {
  std::ranges::find(edited().attributes, attribute_name, &onnx::AttributeProto::name)->graphs = {std::move(body)};
  constants_.insert(constants_.end(), inner.constants_.begin(), inner.constants_.end());
  names_ = inner.names_;
  need_opset(inner.opset_);
}

std::string Editor::add(const std::string& op_type, std::vector<std::string> inputs,
                        std::vector<onnx::AttributeProto> attributes) {
  std::string description = op_type + '\0' + join(inputs, {"\0", 1});
  for (const auto& a : attributes) description += '\0' + a.name + describe_list(a.integers) + join(a.texts, ",");
  std::string& name = made_[description];
  if (name.empty()) {
    name = names_.fresh("unfreeze/" + op_type);
    added_[node_index_].push_back({op_type, std::move(inputs), {name}, std::move(attributes), name});
  }
  return name;
}

void Editor::add_as(const std::string& output, const std::string& op_type, std::vector<std::string> inputs) {
  added_[node_index_].push_back({op_type, std::move(inputs), {output}, {}, names_.fresh("unfreeze/" + op_type)});
}

std::string Editor::constant(const Tensor& value) {
  const std::string_view bytes(static_cast<const char*>(value.data()), value.bytes());
  std::string& name = made_[fmt::format("{}{}{}", name_of(value.dtype()), describe_list(value.shape()), bytes)];
  if (name.empty()) {
    name = names_.fresh("unfreeze/constant");
    constants_.push_back(onnx::to_proto(value, name));
  }
  return name;
}

std::string Editor::real(double value, DType dtype) { return constant(make_tensor(dtype, {}, std::vector{value})); }

std::string Editor::cast(const std::string& tensor, DType dtype) {
  return add("Cast", {tensor}, {attribute("to", static_cast<int64_t>(dtype))});
}

std::string Editor::nothing() { return opset_ >= 13 ? "" : constant(Tensor(DType::float32, {0})); }

const Editor::TensorAxis* Editor::axis_with(Expr length) const {
  const auto found = axes_by_length_.find(length.node());
  return found != axes_by_length_.end() ? &found->second : nullptr;
}

std::string Editor::read_off(const std::string& tensor, const Shape& axes) {
  return add("Gather", {add("Shape", {tensor}), list(to_dims(axes))});
}

std::string Editor::list(const Dims& values) {
  if (const auto numbers = to_shape(values)) return constant(make_tensor(DType::int64, {ssize(values)}, *numbers));
  // Neighbours that are all numbers, or all lengths of one tensor, come as one piece.
  std::vector<std::string> pieces;
  for (auto at = values.begin(); at != values.end();) {
    if (at->is_constant()) {
      const auto end = std::find_if(at, values.end(), [](Expr value) { return !value.is_constant(); });
      pieces.push_back(list({at, end}));
      at = end;
    } else if (const TensorAxis* first = axis_with(*at)) {
      Shape axes;
      for (; at != values.end() && axis_with(*at) != nullptr && axis_with(*at)->tensor == first->tensor; ++at) {
        axes.push_back(axis_with(*at)->axis);
      }
      pieces.push_back(read_off(first->tensor, axes));
    } else {
      pieces.push_back(compute(*at++->node()));
    }
  }
  return pieces.size() == 1 ? pieces[0] : add("Concat", pieces, {attribute("axis", int64_t{0})});
}

std::string Editor::formula(Expr value) { return list({value}); }

std::string Editor::scalar(Expr value) {
  if (const auto number = value.constant()) return constant(make_tensor(DType::int64, {}, Shape{*number}));
  return add("Gather", {formula(value), scalar(0)});
}

std::string Editor::ramp(Expr length, int64_t axis, int64_t rank) {
  need_opset(11);
  const std::string range = add("Range", {scalar(0), scalar(length), scalar(1)});
  Dims shape(rank, 1);
  shape[axis] = -1;
  return rank == 1 ? range : add("Reshape", {range, list(shape)});
}

std::string Editor::floor_divide(Expr dividend, Expr divisor) {
  // Div rounds toward zero, so what may be negative is lifted first.
  if (dividend.interval().min >= 0) return add("Div", {formula(dividend), formula(divisor)});
  const std::string lift = formula(int64_t{1} << 30);
  const std::string lifted = add("Add", {formula(dividend), add("Mul", {lift, formula(divisor)})});
  return add("Sub", {add("Div", {lifted, formula(divisor)}), lift});
}

std::string Editor::compute(const ExprNode& node) {
  const auto operand = [&node](std::size_t index) { return node.operands[index].expr(); };
  std::string result;
  const auto fold_in = [&](const char* op_type, const std::string& term) {
    result = result.empty() ? term : add(op_type, {result, term});
  };
  switch (node.kind) {
    case ExprKind::sum:
      for (const ExprOperand& term : node.operands) {
        const std::string part = formula(Expr::of(term.node));
        fold_in("Add", term.value == 1 ? part : add("Mul", {part, formula(term.value)}));
      }
      if (node.constant != 0) fold_in("Add", formula(node.constant));
      return result;
    case ExprKind::product:
      for (const ExprOperand& factor : node.operands) fold_in("Mul", formula(factor.expr()));
      return result;
    case ExprKind::floor_div: return floor_divide(operand(0), operand(1));
    case ExprKind::min:
    case ExprKind::max: {
      const std::string a = formula(operand(0));
      const std::string b = formula(operand(1));
      if (opset_ >= 12) return add(node.kind == ExprKind::max ? "Max" : "Min", {a, b});
      // Before that, Min and Max take no integers: (a + b ± |a - b|) / 2.
      const std::string distance = add("Abs", {add("Sub", {a, b})});
      return add("Div", {add(node.kind == ExprKind::max ? "Add" : "Sub", {add("Add", {a, b}), distance}), formula(2)});
    }
    // A condition is 0 or 1.
    case ExprKind::is_zero: return formula(1 - min(max(operand(0), -operand(0)), 1));
    case ExprKind::is_nonnegative: return formula(clamp(operand(0) + 1, 0, 1));
    case ExprKind::select: return formula(operand(0) * operand(1) + (1 - operand(0)) * operand(2));
    case ExprKind::truncate: return cast(compute_real(node.operands[0]), DType::int64);
    default: fail("the size {} cannot be written in ONNX operators", to_string(Expr::of(&node)));
  }
}

std::string Editor::compute_real(const ExprOperand& operand) {
  if (operand.node == nullptr) return real(std::bit_cast<double>(operand.value), DType::float64);
  const ExprNode& node = *operand.node;
  switch (node.kind) {
    case ExprKind::real_scaled:
      return add("Mul", {cast(formula(node.operands[0].expr()), DType::float64),
                         real(std::exp2(node.constant), DType::float64)});
    case ExprKind::real_add: return add("Add", {compute_real(node.operands[0]), compute_real(node.operands[1])});
    case ExprKind::real_sqrt: return add("Sqrt", {compute_real(node.operands[0])});
    default: fail("the size {} cannot be written in ONNX operators", to_string(Real::of(&node)));
  }
}

GraphProto Editor::edited_graph() const {
  GraphProto graph = subject_.proto.graph;
  std::vector<NodeProto> originals = std::exchange(graph.nodes, {});
  for (int place = 0; place < ssize(originals); ++place) {
    if (const auto added = added_.find(place); added != added_.end()) {
      graph.nodes.insert(graph.nodes.end(), added->second.begin(), added->second.end());
    }
    const auto edited = edited_.find(place);
    graph.nodes.push_back(edited != edited_.end() ? edited->second : originals[place]);
  }
  if (has_edits()) remove_unused(graph, subject_.proto.graph);
  return graph;
}

onnx::ModelProto Editor::finish(const std::map<std::string, DType>& dtypes) const {
  onnx::ModelProto model = subject_.proto;
  model.graph = edited_graph();
  const std::set<std::string> needed = needed_names(model.graph);
  for (const onnx::TensorProto& constant : constants_) {
    if (needed.contains(constant.name)) add_weight(model, model.graph, constant);
  }
  raise_opset(model, opset_, dtypes);
  return model;
}

}  // namespace anysize::unfreezer
