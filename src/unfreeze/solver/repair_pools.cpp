// Pools whose kernel was worked out from the map's size, and transposed convolutions that aim at a size.
#include <algorithm>

#include "base/dtype.h"
#include "base/fail.h"
#include "ops/conv.h"
#include "unfreeze/edit/pools.h"
#include "unfreeze/solver/holes.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

using Likelihood = Candidate::Likelihood;

// An adaptive pool is asked for a few cells. A pool that leaves more is an ordinary one.
constexpr int64_t most_adaptive_cells = 16;
constexpr int64_t smallest_suspect_kernel = 4;

/// Whether the node's result is soon enlarged again, as in pyramid pooling.
bool is_resized_soon(const Walk& walk) {
  ValueId value = walk.node().outputs[0];
  for (int step = 0; step < 5 && value != absent; ++step) {
    const std::vector<int>& readers = walk.problem.uses.consumers(value);
    if (readers.empty()) return false;
    const Node& reader = walk.problem.graph().nodes[readers.back()];
    if (is_resize(reader)) return true;
    if (reader.type == "Add" || reader.type == "Concat" || reader.outputs.empty()) return false;
    value = reader.outputs[0];
  }
  return false;
}

/// Whether a 1x1 pool has the same output size as this node. That one can only have been adaptive, so this is too.
bool has_idle_pool_like_it(const Walk& walk) {
  const Problem& problem = walk.problem;
  const Dims cells = to_dims(walk.traced_output());
  return std::any_of(problem.graph().nodes.begin(), problem.graph().nodes.end(), [&](const Node& node) {
    const auto window = node.type == "AveragePool" ? window_of(problem.original, node) : std::nullopt;
    return window && window->kernel == Shape{1, 1} && window->strides == window->kernel &&
           std::ranges::equal(spatial(problem.original.trace.facts[node.outputs[0]].shape), spatial(cells));
  });
}

/// Whether the node's input is also averaged in two other ways, as in a pyramid.
bool has_pooling_sibling(const Walk& walk) {
  const std::vector<int>& readers = walk.problem.uses.consumers(walk.node().inputs[0]);
  return std::count_if(readers.begin(), readers.end(), [&walk](int reader) {
           return walk.problem.graph().nodes[reader].type.ends_with("AveragePool");
         }) > 2;
}

/// A program that asks a transposed convolution for an earlier map's size leaves only pads that reach it at the export
/// size.
void repair_output_padding(Walk& walk, const ConvTranspose& op) {
  onnx::NodeProto grown = walk.problem.subject().proto_of(walk.node());
  const onnx::AttributeProto* mode = grown.attribute("auto_pad");
  if (!has_freed_side(walk) || (mode != nullptr && mode->texts.at(0) != "NOTSET")) return;
  walk.infer();
  const Dims kept = lengths_of(walk.output_axes());
  const std::vector<WindowAxis> sides = op.axes(walk.traced_inputs());
  Dims cropped = kept;
  Shape pads(4);
  Shape output_padding(2);
  bool only_scales = true;
  for (std::size_t i = 0; i < 2; ++i) {
    const Expr length = walk.input(0).shape[i + 2];
    const Dims earlier = walk.known_lengths(walk.value_of(kept[i + 2]), role_of(length));
    if (earlier.empty() || sides[i].stride == 1) return;
    cropped[i + 2] = earlier[0];
    pads[i] = walk.value_of(sides[i].pad_before);
    output_padding[i] = sides[i].stride - 1;
    only_scales = only_scales && kept[i + 2] == length * sides[i].stride;
  }
  if (cropped == kept) return;
  const onnx::AttributeProto* extra = grown.attribute("output_padding");
  const bool is_plain = only_scales && (extra == nullptr || extra->integers == Shape(2));
  const Candidate keep{"keep", "keeps its pads, and so gives " + in_brackets(kept), kept};
  const Candidate crop{"earlier",
                       "gives the earlier size " + in_brackets(cropped),
                       cropped,
                       {},
                       is_plain ? Likelihood::unlikely : Likelihood::likely};
  const Candidate taken = walk.choose(only_scales ? std::vector{keep, crop} : std::vector{crop, keep},
                                      {.doubt = is_plain ? Doubt::none : Doubt::slight});
  if (taken.name == "keep") return;
  set_attribute(grown, attribute("pads", pads));
  set_attribute(grown, attribute("output_padding", output_padding));
  Editor& editor = walk.editor;
  editor.need_opset(10);
  editor.become("Slice", {editor.add("ConvTranspose", grown.inputs, grown.attributes), editor.list({0, 0}),
                          editor.list({cropped[2], cropped[3]}), editor.list({2, 3})});
  set_sides(walk, cropped);
}

PooledMap map_of(const Walk& walk) {
  return {walk.name(0), walk.input(0).dtype, walk.input(0).shape, walk.node().type == "AveragePool"};
}

bool is_set(const Walk& walk, const char* flag) {
  const onnx::AttributeProto* attribute = walk.problem.subject().proto_of(walk.node()).attribute(flag);
  return attribute != nullptr && attribute->integers == Shape{1};
}

/// PyTorch gives an adaptive max pool its indices, whether or not anything reads them.
bool gives_only_its_map(const Walk& walk) {
  const ValueId indices = walk.node().outputs.size() > 1 ? walk.node().outputs[1] : absent;
  return indices == absent || (walk.problem.uses.consumers(indices).empty() && !walk.problem.uses.is_output(indices));
}

/// The kernel, the strides and the pads.
Shape numbers_of(const Window& window) {
  Shape numbers = window.kernel;
  for (const Shape* list : {&window.strides, &window.pads}) numbers.insert(numbers.end(), list->begin(), list->end());
  return numbers;
}

/// Offers the grammar's formulas for a window whose numbers may have been worked out from the size.
void repair_window(Walk& walk, const Window& window) {
  std::vector<Hole> holes;
  for (std::size_t i = 0; i < numbers_of(window).size(); ++i) {
    const auto read = [i](const Export& file, const Node& node) -> std::optional<double> {
      const auto theirs = window_of(file, node);
      return theirs ? std::optional<double>(numbers_of(*theirs)[i]) : std::nullopt;
    };
    holes.push_back(
        {observe(walk, read), walk.input(0).shape[i % 2 + 2], i % 2 == 0 ? AxisRole::height : AxisRole::width});
  }
  const bool some_vary = std::ranges::any_of(holes, [](const Hole& hole) { return varies(hole.seen); });
  if (!some_vary && window.strides == Shape{1, 1}) return;
  const PooledMap map = map_of(walk);
  const bool skips_pads = map.is_averaged && window.pads != Shape(4, 0) && !is_set(walk, "count_include_pad");
  const bool rounds_up = is_set(walk, "ceil_mode");
  if (skips_pads || (rounds_up && (map.is_averaged || window.pads != Shape(4, 0))) || !is_float(map.dtype) ||
      !gives_only_its_map(walk)) {
    // If another export has another kernel, the repair is refused.
    if (!some_vary && walk.own_decision() == nullptr && std::ranges::max(window.kernel) >= smallest_suspect_kernel) {
      walk.choose({{"keep", fmt::format("keeps its kernel {}, which may have been worked out from the size",
                                        in_brackets(to_dims(window.kernel)))}});
    }
    return;
  }
  // A last window that overhangs takes the maximum of what it covers, as it would with a pad.
  const auto with_overhang = [rounds_up](Dims numbers) {
    for (std::size_t side = 0; side < 2 && rounds_up; ++side)
      numbers[side + 6] = min(numbers[side], numbers[side + 2]) - 1;
    return numbers;
  };
  const auto shape_with = [&](const Dims& numbers) { return strided_pool_shape(map.shape, with_overhang(numbers)); };
  const std::optional<Dims> numbers = fill_holes(walk, {holes, bias::count, shape_with, false});
  if (!numbers) return;
  write_strided_pool(walk.editor, map, with_overhang(*numbers));
  walk.editor.edited().outputs.resize(1);
  walk.infer();
  set_sides(walk, shape_with(*numbers));
  walk.mark_new_lengths_as_chosen();
}

/// Offers a global or an adaptive pool for one whose windows cover the map, or cut it into equal cells.
void repair_cells(Walk& walk, const Window& window) {
  if (window.pads != Shape(4, 0)) return repair_window_pads(walk);
  const Shape before = to_shape(walk.traced_inputs().shape(0)).value();
  const Shape after = walk.traced_output();
  const bool is_average = walk.node().type == "AveragePool";
  // Along each side the pool either covers it, leaves it alone, or cuts it into equal cells.
  Dims covering = walk.input(0).shape;
  Dims adaptive = covering;
  bool covers = true;
  // An exporter never sets ceil_mode for an adaptive pool.
  bool tiles = !is_set(walk, "ceil_mode");
  for (int64_t axis = 2; axis < 4; ++axis) {
    const int64_t kernel = window.kernel[axis - 2];
    const bool covers_side = kernel == before[axis];
    covers = covers && (covers_side || (kernel == 1 && after[axis] == before[axis]));
    tiles = tiles && kernel * after[axis] == before[axis] && (covers_side || kernel == window.strides[axis - 2]);
    if (covers_side) covering[axis] = 1;
    adaptive[axis] = after[axis];
  }
  covers = covers && covering != walk.input(0).shape;
  if (!covers && !tiles) return repair_window_pads(walk);

  walk.infer();
  Candidate keep{"keep", "keeps its kernel " + in_brackets(to_dims(window.kernel)), lengths_of(walk.output_axes())};
  keep.fits = [window](const Export& other, const Node& counterpart) {
    const auto theirs = window_of(other, counterpart);
    return !theirs || theirs->kernel == window.kernel;
  };
  Candidate taken;
  if (covers) {
    const Candidate whole{"whole", "pools the whole of each side that its kernel covered", covering};
    taken = walk.choose({whole, keep}, {.by_elimination = true});
  } else {
    Candidate cells{"adaptive", fmt::format("pools to {}x{} cells at every size", after[2], after[3]), adaptive};
    cells.fits = [](const Export& other, const Node& counterpart) {
      const auto theirs = window_of(other, counterpart);
      const Dims& map = other.trace.operands(counterpart).shape(0);
      return !theirs || (floor_mod(map[2], theirs->kernel[0]) == 0 && floor_mod(map[3], theirs->kernel[1]) == 0);
    };
    const bool halves = window.kernel == Shape{2, 2};
    const bool is_few = std::max(after[2], after[3]) <= most_adaptive_cells / (halves ? 2 : 1);
    // PyTorch's exporter gives an ordinary pool its pads, even if they are zero, and an adaptive one none.
    const bool lacks_pads = is_average && walk.problem.subject().is_from_pytorch() &&
                            walk.problem.subject().proto_of(walk.node()).attribute("pads") == nullptr;
    const bool is_adaptive =
        lacks_pads || walk.node().outputs.size() > 1 || (is_average && has_idle_pool_like_it(walk)) ||
        (is_average && is_few && (has_pooling_sibling(walk) || (!halves && is_resized_soon(walk))));
    if (!is_adaptive) cells.likelihood = Likelihood::unlikely;
    std::vector<Candidate> candidates = is_adaptive ? std::vector{cells, keep} : std::vector{keep, cells};
    if (is_adaptive && walk.constraint(2) != nullptr && walk.constraint(3) != nullptr &&
        walk.constraint(2)->is_certain) {
      const Dims joined = {walk.constraint(2)->length, walk.constraint(3)->length};
      candidates.insert(
          candidates.begin(),
          {"joined", "pools to " + in_brackets(joined) + " cells", {adaptive[0], adaptive[1], joined[0], joined[1]}});
    }
    const Doubt doubt = halves && !(is_few && is_average) && !is_adaptive ? Doubt::none
                        : std::ranges::max(window.kernel) > 3             ? Doubt::strong
                                                                          : Doubt::slight;
    // A kernel of H // cells gives the same files as an adaptive pool, and other bins where the cells do not divide H.
    taken = walk.choose(std::move(candidates), {.doubt = doubt, .has_unlisted_rival = true});
  }
  if (taken.name == "keep") return;
  walk.editor.edited().outputs.resize(1);
  if (!covers) {
    write_adaptive_pool(walk.editor, map_of(walk), taken.shape);
  } else if (covering[2] == 1 && covering[3] == 1) {
    walk.editor.become(is_average ? "GlobalAveragePool" : "GlobalMaxPool", {walk.name(0)});
  } else {
    walk.editor.become(is_average ? "ReduceMean" : "ReduceMax", {walk.name(0)});
    walk.editor.set_list(1, {covering[2] == 1 ? 2 : 3}, "axes", 18);
  }
  set_sides(walk, taken.shape);
  if (covers || has_pooling_sibling(walk)) return;
  for (int64_t axis = 2; axis < 4; ++axis) walk.output_axes()[axis].chosen_by = {{walk.node_index(), axis}};
}

}  // namespace

void repair_pool(Walk& walk) {
  const auto window = window_of(walk.problem.original, walk.node());
  if (!window || !has_freed_side(walk)) return;
  if (gives_only_its_map(walk)) repair_cells(walk, *window);
  repair_window(walk, *window);
}

void repair_transposed_convolution(Walk& walk) {
  const auto& op = dynamic_cast<const ConvTranspose&>(*walk.node().op);
  const Dims& input = walk.input(0).shape;
  if (op.output_shape.empty()) return repair_output_padding(walk, op);
  if (to_shape(spatial(input))) return;
  const std::vector<WindowAxis> sides = op.axes(walk.traced_inputs());
  Dims shape = to_dims(walk.traced_output());
  shape[0] = input[0];
  Shape pads(2 * sides.size());
  Shape output_padding(sides.size());
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const int64_t after = sides[i].pad_after.constant().value_or(0);
    pads[i] = sides[i].pad_before.constant().value_or(0);
    pads[i + sides.size()] = std::max<int64_t>(after, 0);
    output_padding[i] = std::max<int64_t>(-after, 0);
    shape[i + 2] = (input[i + 2] - 1) * sides[i].stride + sides[i].extent() - pads[i] - after;
  }
  walk.choose({{"follow", "drops its output_shape, and so gives " + in_brackets(shape), shape}},
              {.has_unlisted_rival = true});
  onnx::NodeProto& node = walk.editor.edited();
  for (const char* name : {"output_shape", "auto_pad", "output_padding"}) erase_attribute(node, name);
  set_attribute(node, attribute("pads", pads));
  if (output_padding != Shape(sides.size(), 0)) set_attribute(node, attribute("output_padding", output_padding));
  walk.set_output(0, plain_axes(shape));
}

}  // namespace anysize::unfreezer
