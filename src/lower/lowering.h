// Turning a module into steps, node by node. A back end asks for its inputs in the layout that it needs, and copies
// are made only where none of a value's views has it:
//
//   const View input = lowering.contiguous(node.inputs[0], channels_last(4));
//   const View output = lowering.allocate(node.outputs[0], channels_last(4));
//   lowering.emit({kernel, {input}, {output}});
//
// Views are in the memory of whichever back end is asking, and a value that lies elsewhere is transferred first.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "lower/backend.h"
#include "lower/lowered_graph.h"
#include "passes/module.h"

namespace anysize {

/// Runs the passes, lowers the nodes and fuses the steps. Weights are freed as they are packed, if `module` holds the
/// only references.
std::shared_ptr<const LoweredGraph> lower_module(Module module, const Backend& backend);

class Dump;

/// The two halves of that: up to the back end's last passes, and from there on.
void optimize(Module& module, const Backend& backend, Dump& dump);
std::shared_ptr<const LoweredGraph> lower_optimized(Module module, const Backend& backend, Dump& dump);

class Lowering {
 public:
  Lowering(Module& module, const Backend& backend);

  /// Lowers every node. Call it once.
  LoweredGraph build();

  const Module& module() const { return module_; }
  const Fact& fact(ValueId value) const { return module_.fact(value); }
  const Uses& uses() const { return uses_; }

  int64_t typical(Expr expr) const { return module_.typical(expr); }
  /// The order in which the view's axes lie, going by `typical` strides.
  Order order_of(const View& view) const;

  /// The value as its producer left it.
  View view(ValueId value);
  View dense(ValueId value, const Order& order);
  View dense(ValueId value) { return dense(value, row_major(fact(value).rank())); }
  /// A view that is contiguous along the last axis of `order`, with any other strides.
  View contiguous(ValueId value, const Order& order);

  /// The type in which the node at hand should keep `value`: its own, or float16 where a device narrows.
  DType stored_type(ValueId value) const;

  /// Defines `value` as new memory that is contiguous along the last axis of `order`. It may be part of a Concat's.
  View allocate(ValueId value, const Order& order);
  View allocate_dense(ValueId value, const Order& order);
  /// Whether `value` has a view already, as a Concat does once an input was allocated inside it.
  bool is_defined(ValueId value) const { return !views_[value].empty(); }
  void define(ValueId value, View view) { views_[value].push_back(std::move(view)); }

  View temporary(DType dtype, Dims shape, const Order& order);
  View constant(const Tensor& tensor);
  /// For the few numbers that steer a device's kernel, such as a Resize's scales: dense, and in host memory.
  View on_host(ValueId value);

  PackedWeights& packed_weights() const { return backend_.packed_weights(); }

  /// The step's label and flops default to those of the node at hand.
  void emit(Step step);
  void copy(const View& from, const View& to);

 private:
  void lower(const Node& node);

  void lower_binding_point(const Node& node, const NodeAnalysis& analysis);
  void lower_to_reference(const Node& node);
  std::vector<View> dense_inputs(const Node& node);
  void emit_move(std::shared_ptr<const Kernel> kernel, const View& from, const View& to);
  void hand_over(ValueId output);
  void release_spent_constants(const Node& node, int index);
  void distribute_rules();
  std::optional<View> place_in_concat(ValueId value, const Order& order);
  Expr start_in_concat(const Node& concat, int64_t axis, ValueId value);
  BufferId add_buffer(Buffer buffer);
  int stage_of(const std::vector<int>& symbols) const;

  // In placement.cpp.
  Place place_for_input(const Fact& input) const;
  bool lower_on_device(const Node& node);
  bool is_here(const View& view) const { return lowered_.buffers[view.buffer].place == place_; }
  bool lies_on_device(ValueId value) const;
  /// Makes a view of `value` here, from one in the other place.
  void fetch(ValueId value);
  /// Dense and of the value's own type, as callers and the other place need it.
  View exact(ValueId value, const Order& order);

  Module& module_;
  const Backend& backend_;
  const Uses uses_;
  /// By place.
  const std::array<std::shared_ptr<const Kernel>, 2> copy_kernels_;
  /// Where views are asked for and steps are emitted.
  Place place_ = Place::host;
  /// The stage from which a symbol has a value, where that is not the first.
  std::map<int, int> symbol_stages_;
  /// Where each input of a Concat starts, by the Concat's output and that input.
  std::map<std::pair<ValueId, ValueId>, Expr> starts_in_concats_;
  int concat_depth_ = 0;
  /// By value, the producer's first.
  std::vector<std::vector<View>> views_;
  LoweredGraph lowered_;
  /// The node at hand.
  const Node* node_ = nullptr;
  /// The index of the binding point that ends the stage at hand, or past the last node.
  int stage_end_ = -1;
};

/// Lowers a node that only rearranges elements, to views and copies. Returns false for any other.
bool lower_rearrangement(const Node& node, Lowering& lowering);

}  // namespace anysize
