// The repair rules. Each knows how one family of operators gets frozen, and how to undo that. If a rule sets no
// outputs, the node's shape rule does.
#pragma once

#include "ops/window.h"
#include "unfreeze/solver/walk.h"

namespace anysize::unfreezer {

// repair_reshape.cpp
void repair_reshape(Walk& walk);
/// For a node that only regroups its input. Returns whether it could be made a Reshape.
bool become_reshape(Walk& walk);
void repair_flatten(Walk& walk);
void repair_squeeze(Walk& walk);

// idioms/window_partitions.cpp
struct FilledWindows {
  Candidate candidate;
  Axes axes;
  Filling filling;
};
/// For a Reshape that gives `blocks`: how the program may have dealt with sides that do not divide, likeliest first.
std::vector<FilledWindows> ways_to_fill_windows(const Walk& walk, const Axes& blocks);
void fill_windows(Walk& walk, const Filling& filling);
/// Does nothing unless the Reshape at hand puts filled windows together again.
void undo_filling(Walk& walk);
/// Records a guess for a Softmax over a map that, at the export size, was as large as one of the model's windows.
void flag_global_attention(Walk& walk);

// repair_resize.cpp
void repair_resize(Walk& walk);

// repair_pads.cpp
/// Of a 2-D convolution or pool whose pads are numbers.
std::optional<Window> window_of(const Export& file, const Node& node);
bool has_freed_side(const Walk& walk);
/// After `infer`: replaces the output's sides by those of `shape`.
void set_sides(Walk& walk, const Dims& shape);
void repair_convolution(Walk& walk);
/// For a node that has such a window: offers SAME pads, and pads to whole strides.
void repair_window_pads(Walk& walk);
void repair_pad(Walk& walk);

// idioms/gathered_pools.cpp
struct GatheredPool {
  ValueId source = absent;
  Shape cells;
  /// The node that gives the result, and those on the way to it.
  int last = 0;
  std::vector<int> steps;
};
std::vector<GatheredPool> find_gathered_pools(const Problem& problem);
/// The node at hand is the pool's last.
void repair_gathered_pool(Walk& walk, const GatheredPool& pool);

// repair_pools.cpp
void repair_pool(Walk& walk);
void repair_transposed_convolution(Walk& walk);

// repair_slices.cpp
void repair_slice(Walk& walk);
void repair_split(Walk& walk);
/// The formula for `position` along a concatenated axis, if it is at the edge of a piece or inside a fixed one.
std::optional<Expr> boundary_at(const Walk& walk, const Axis& axis, int64_t position);

// repair_gathers.cpp
void repair_gather(Walk& walk);
void repair_gather_nd(Walk& walk);

// idioms/unrolled_loops.cpp
/// By node: whether it is part of an unrolled loop, which `roll_up_loop` will deal with as a whole.
std::vector<bool> nodes_in_loops(const Problem& problem);
/// Whether the Concat at hand ends an unrolled loop, which has now been replaced.
bool roll_up_loop(Walk& walk);

// repair_joins.cpp
/// Whether broadcasting takes a tensor of `shape` to these axes.
bool only_repeats(const Dims& shape, const Axes& wanted);
/// Broadcasts an input to these axes.
void repeat_input(Walk& walk, std::size_t input, const Axes& axes);
void repair_elementwise(Walk& walk);
void repair_concat(Walk& walk);
void repair_scatter(Walk& walk);
void repair_scatter_elements(Walk& walk);
void repair_layer_norm(Walk& walk);
void repair_recurrent(Walk& walk);
void repair_expand(Walk& walk);

// idioms/assignments.cpp
/// Gives a size that follows the picture's to a tensor of one value, into which the ScatterND at hand pastes a map.
void repair_canvas(Walk& walk);
/// Whether the ScatterND at hand assigns to a box of a free tensor, which now follows the size.
bool repair_assignment(Walk& walk);
/// Whether the node at hand makes part of the indices of a ScatterND, which are better repaired as a whole.
bool only_builds_indices(const Walk& walk);

// idioms/constant_outputs.cpp
void repair_constant_output(Walk& walk);

// repair_bodies.cpp
void repair_bodies(Walk& walk);

// idioms/repair_tables.cpp
/// Replaces a constant input by one whose axes are `wanted`. Gives up unless it is a function of position.
void repair_table(Walk& walk, std::size_t input, const Axes& wanted);
/// For a table that nothing is joined with. Returns whether it has a pattern over these axes, and so was a choice.
bool offer_table(Walk& walk, std::size_t input, const Axes& wanted);
/// The same, if one of its axes seems to run over pixels.
void repair_lone_table(Walk& walk, std::size_t input);

// repair_numbers.cpp
/// Replaces a constant operand that was a length.
void repair_number(Walk& walk, std::size_t input);
/// The same for each operand of an elementwise node.
void repair_numbers(Walk& walk);
/// Whether it is a constant, with the same value everywhere.
bool is_one_value(const Tensor& constant);
/// Whether the input is a table that was filled with a length, and has now been given these axes and that length.
bool repair_fill_value(Walk& walk, std::size_t input, const Axes& wanted);

// repair_operands.cpp
/// Whether the grammar supplies candidates for this node's integers.
bool takes_sizes(const Node& node);
/// After the node's own rule, if it has one.
void repair_size_operands(Walk& walk);

}  // namespace anysize::unfreezer
