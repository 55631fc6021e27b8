// Looking back through Transposes and reshapes. They only move elements, so pointwise work on their result can be done
// before them instead, by the node that computes their source.
#pragma once

#include "passes/rewriter.h"

namespace anysize {

class Moves {
 public:
  /// Those that lead up to `value`, as far as nothing else reads them. There may be none.
  Moves(Rewriter& graph, ValueId value);

  ValueId source() const { return source_; }

  /// The axis of the source that is this axis of the result, if it comes through whole.
  std::optional<int64_t> source_axis(int64_t axis) const;

  /// A replacement for a node that reads the result. `fused` does its work on the source, and has its outputs.
  Node after(Node fused) const;

  /// Moves another value of the source's shape.
  ValueId redo(ValueId value) const;
  /// Moves a value that differs from the source only in the length of the axis that becomes `axis`.
  ValueId redo(ValueId value, int64_t axis) const;

  /// Moves a value of the result's shape back to the source's.
  ValueId undo(ValueId value) const;

 private:
  /// That axis in the source and then in each node's output; empty if it does not come through whole.
  std::vector<int64_t> trace(int64_t axis) const;

  Rewriter& graph_;
  ValueId source_;
  /// In running order.
  std::vector<const Node*> nodes_;
};

}  // namespace anysize
