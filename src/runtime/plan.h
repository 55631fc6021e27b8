// A plan: a lowered graph, made ready to be bound to any size in microseconds. It never changes once built.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lower/lowered_graph.h"
#include "runtime/arena.h"
#include "runtime/kept_results.h"

namespace anysize {

struct Plan;

/// A stage's formulas as one program, and the order in which its memory is stacked.
struct StageLayout {
  SizeProgram program;
  /// The slots of each step's numbers in turn: offset, shape and strides of each view, then the parameters.
  std::vector<SizeProgram::Slot> numbers;
  /// The blocks are `arena_buffers`, then a scratch block for each step. Each place has an arena of its own.
  std::vector<BufferId> arena_buffers;
  std::vector<SizeProgram::Slot> arena_sizes;
  std::vector<Place> block_places;
  ArenaLayout arena;
  std::vector<std::pair<BufferId, std::vector<SizeProgram::Slot>>> size_tensors;
  /// For the outputs whose buffers start in this stage: the output's index, and the slots of its shape.
  std::vector<std::pair<int, std::vector<SizeProgram::Slot>>> output_shapes;
  /// For the subgraphs of its binding point. Null for one that cannot run.
  std::vector<std::unique_ptr<const Plan>> subplans;
};

struct Plan {
  /// `typical` holds a value for each symbol. The arena is packed for the sizes that those give.
  Plan(std::shared_ptr<const LoweredGraph> graph, std::span<const int64_t> typical);

  std::shared_ptr<const LoweredGraph> lowered;
  KeptResults kept;
  /// By stage.
  std::vector<StageLayout> layouts;
};

}  // namespace anysize
