// A plan: a graph as buffers and kernel launches, with every size still a formula. It never changes once built.
//
// Its steps fall into stages. All sizes in a stage are known when it starts, and it ends with a step whose outputs
// only a run can size (NonZero, a Loop). Most models have one stage.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/fact.h"
#include "graph/graph.h"
#include "runtime/arena.h"
#include "runtime/device.h"
#include "runtime/kernel.h"
#include "runtime/view.h"
#include "shape/rule.h"

namespace anysize {

struct Plan;

struct Buffer {
  enum class Kind {
    arena,     // placed when its stage is bound
    input,     // the caller's
    output,    // given to the caller
    constant,  // `constant`
    sizes,     // `elements`, written when its stage is bound
    result,    // made by the step that ends a stage
  };

  Kind kind = Kind::arena;
  DType dtype = DType::float32;
  Expr size = 0;
  int stage = 0;
  Place place = Place::host;
  Tensor constant;
  std::vector<Scalar> elements;
};

struct Step {
  std::shared_ptr<const Kernel> kernel;
  std::vector<View> inputs;
  std::vector<View> outputs;
  Dims parameters;
  /// The model's nodes that it covers, for messages and reports.
  std::string label;
  Expr flops = 0;
  /// Of its scratch block.
  Place place = Place::host;
};

/// A node that sizes its own outputs.
struct BindingPoint {
  struct Subplan {
    /// Null where the subgraph cannot run, and then `broken` says why.
    std::shared_ptr<const Plan> plan;
    std::string broken;
  };

  Node node;
  /// Dense and row-major.
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// The symbols that the lengths of `outputs` give values to.
  std::vector<int> binds;
  std::vector<Subplan> subplans;
};

struct Stage {
  RuleSet rules;
  std::vector<Step> steps;
  std::optional<BindingPoint> binding_point;

  // What follows is derived from the above, by `prepare_for_binding`.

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
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Stage> stages;
  /// Dense and row-major. An input that the plan never reads has no buffer; each output has one to itself.
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// The symbols that the lengths of `inputs` give values to.
  std::vector<int> input_symbols;
  /// The nodes, those of subgraphs too, that a device left to the host.
  std::vector<std::string> fallbacks;
};

/// Compiles each stage's formulas, and fixes how its buffers stack from their sizes at `typical` symbol values.
void prepare_for_binding(Plan& plan, std::span<const int64_t> typical);

}  // namespace anysize
