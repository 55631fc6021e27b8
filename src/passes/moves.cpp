#include "passes/moves.h"

#include "ops/reshape.h"
#include "ops/transpose.h"

namespace anysize {
namespace {

/// Each fusion writes them all again.
constexpr std::size_t most_moves = 6;

bool is_move(const Node& node) {
  const bool reshapes = op_as<Reshaping>(node) != nullptr && op_as<Dropout>(node) == nullptr;
  return !node.inputs.empty() && (reshapes || op_as<Transpose>(node) != nullptr);
}

/// The axis of `from` that a reshape to `to` leaves as `axis`.
std::optional<int64_t> axis_before_reshape(const Dims& from, const Dims& to, int64_t axis) {
  const Expr inner = product(std::span(to).subspan(axis + 1));
  for (int64_t candidate = 0; candidate < ssize(from); ++candidate) {
    if (from[candidate] == to[axis] && product(std::span(from).subspan(candidate + 1)) == inner) return candidate;
  }
  return std::nullopt;
}

}  // namespace

Moves::Moves(Rewriter& graph, ValueId value) : graph_(graph), source_(value) {
  for (const Node* node;
       nodes_.size() < most_moves && (node = graph.private_producer(source_)) != nullptr && is_move(*node);) {
    nodes_.insert(nodes_.begin(), node);
    source_ = node->inputs[0];
  }
}

std::vector<int64_t> Moves::trace(int64_t axis) const {
  std::vector<int64_t> axes = {axis};
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const Dims& from = graph_.fact((*node)->inputs[0]).shape;
    const auto* transpose = op_as<Transpose>(**node);
    const auto before = transpose != nullptr
                            ? transpose->permutation(ssize(from))[axes.front()]
                            : axis_before_reshape(from, graph_.fact((*node)->outputs[0]).shape, axes.front());
    if (!before) return {};
    axes.insert(axes.begin(), *before);
  }
  return axes;
}

std::optional<int64_t> Moves::source_axis(int64_t axis) const {
  const std::vector<int64_t> axes = trace(axis);
  return axes.empty() ? std::nullopt : std::optional(axes.front());
}

Node Moves::after(Node fused) const {
  const std::vector<ValueId> outputs = fused.outputs;
  for (const Node* move : nodes_) {
    const ValueId value = graph_.add_node(std::move(fused), graph_.fact(move->inputs[0]).shape);
    fused = *move;
    fused.inputs[0] = value;
  }
  fused.outputs = outputs;
  return fused;
}

ValueId Moves::redo(ValueId value) const {
  for (const Node* move : nodes_) {
    Node again = *move;
    again.inputs[0] = value;
    value = graph_.add_node(std::move(again), graph_.fact(move->outputs[0]).shape);
  }
  return value;
}

ValueId Moves::redo(ValueId value, int64_t axis) const {
  const std::vector<int64_t> axes = trace(axis);
  const Expr length = graph_.fact(value).shape[axes.at(0)];
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    Dims shape = graph_.fact(nodes_[i]->outputs[0]).shape;
    shape[axes[i + 1]] = length;
    value = graph_.add_node(*nodes_[i], nodes_[i]->type, nodes_[i]->op, {value}, shape);
  }
  return value;
}

ValueId Moves::undo(ValueId value) const {
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const Dims shape = graph_.fact((*node)->inputs[0]).shape;
    if (const auto* transpose = op_as<Transpose>(**node)) {
      const Shape order = transpose->permutation(ssize(shape));
      Shape inverse(order.size());
      for (int64_t axis = 0; axis < ssize(order); ++axis) inverse[order[axis]] = axis;
      value = graph_.add_transpose(**node, value, inverse);
    } else {
      value = graph_.add_node(**node, "Reshape", std::make_shared<Reshape>(), {value}, shape);
    }
  }
  return value;
}

}  // namespace anysize
