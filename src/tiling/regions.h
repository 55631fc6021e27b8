// Bounds inference: from one tile of a part's results back to the box of every tensor that it needs.
//
//   Regions regions(model, part);
//   regions.move_to({4, 3}, {0, 2});  // of 4 columns and 3 rows of tiles, the bottom left one
//   regions.held(part.sources[0]);    // what to read of that input
#pragma once

#include <vector>

#include "tiling/sized_model.h"

namespace anysize::tiling {

/// Nodes that run together, a tile at a time, from stored values to stored values.
struct Part {
  /// Ascending. Earlier parts may have computed some of them too.
  std::vector<int> nodes;
  std::vector<ValueId> sources;
  std::vector<ValueId> results;
  /// Whether it runs as one tile, and so may hold nodes that wait for all of a value that it computes.
  bool is_whole = false;
};

/// How many tiles there are along each result's first grid axis, its second, and so on.
using Grid = Shape;

/// A tile that stands for the others: an inner one, with halos all round.
Shape sample_tile(const Grid& grid);

/// Boxes keep their addresses from tile to tile. Those of a reduction go on along its reduced axes.
class Regions {
 public:
  /// It starts at a tile that covers everything.
  Regions(const SizedModel& model, const Part& part);

  /// The finest grid that is worth trying.
  const Grid& finest() const { return finest_; }

  void move_to(const Grid& grid, const Shape& tile);

  /// The piece of a result that this tile is for.
  const Box& share(ValueId result) const { return shares_[result]; }
  /// False where a result has fewer tiles than the grid, and another has this share.
  bool owns(ValueId result) const { return owned_[result]; }
  /// What the part has of a value: all that its readers need, and perhaps more.
  const Box& held(ValueId value) const { return held_[value]; }
  /// What a node needs of one of its inputs.
  const Box& read(int node, std::size_t input) const { return reads_[node][input]; }

  /// Whether the part may have less than all of this axis.
  bool is_cut(ValueId value, std::size_t axis) const;
  /// The lengths that a value's boxes lie within.
  const Shape& space_of(ValueId value) const;
  /// Those of a result.
  std::span<const int64_t> grid_axes(ValueId result) const;

 private:
  bool is_computed(ValueId value) const { return is_computed_[value]; }
  void place_share(ValueId result, const Grid& grid, const Shape& tile);
  void hold(ValueId value, const Box& needed);
  void infer_inputs(int node);

  const SizedModel& model_;
  const Part& part_;
  Grid finest_;
  /// The values that have boxes.
  std::vector<ValueId> touched_;
  // By value.
  std::vector<bool> is_computed_;
  std::vector<bool> owned_;
  std::vector<Box> shares_;
  std::vector<Box> held_;
  /// By node.
  std::vector<std::vector<Box>> reads_;
};

}  // namespace anysize::tiling
