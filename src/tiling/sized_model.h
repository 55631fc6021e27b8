// A model at one size, with all that tiling needs to know of each value and node.
#pragma once

#include <span>
#include <vector>

#include "runtime/signature.h"
#include "tiling/locality.h"

namespace anysize::tiling {

struct SizedValue {
  Shape shape;
  /// By axis: whether tiles may cut it. Those of pixels and of the batch may be, and those of channels not.
  std::vector<bool> is_cuttable;
  /// The shape at the size that the whole model was compiled for. Parts are tuned for it too, and so choose kernels
  /// whose weights are packed already.
  Shape typical;
  /// Nodes, or -1. Inputs and constants have no producer.
  int producer = -1;
  int last_reader = -1;
  /// Whether all of it must be there before some node can start.
  bool must_be_stored = false;
  bool is_output = false;
  /// The order of its axes in a store, outermost first.
  Shape stored_order;
};

struct SizedNode {
  Locality locality;
  /// The axes of its space that a grid of tiles cuts, innermost first: the width, the height and so on.
  std::vector<int64_t> grid_axes;
  /// Whether it reduces an axis that tiles cut, so that each gives only a partial result.
  bool is_reduction = false;
  /// Whether it needs all of some picture for any of its output, and is no reduction.
  bool is_global = false;
  /// Whether its output is its input's memory.
  bool is_view = false;
  /// The most values that must be stored one after another before it can run. Nodes are in order of it.
  int level = 0;
  /// For all of its output, in floating-point operations or as much time.
  double work = 0;
};

struct SizedModel {
  /// `source` has no node whose lengths the data decides. Its graph's inputs are those that `inputs` describes.
  SizedModel(const Module& source, std::span<const InputSpec> inputs, std::span<const int64_t> symbols);

  const Node& node(int index) const { return module.graph.nodes[index]; }
  DType dtype(ValueId value) const { return module.fact(value).dtype; }
  int64_t bytes(ValueId value) const;
  int64_t bytes(ValueId value, const Box& box) const;
  /// Whether a run computes it or is given it.
  bool is_data(ValueId value) const { return value != absent && !module.fact(value).constant; }

  /// Each output is a value of its own, which no node reads.
  Module module;
  std::vector<SizedValue> values;
  std::vector<SizedNode> nodes;
};

}  // namespace anysize::tiling
