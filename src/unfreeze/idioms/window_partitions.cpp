// Maps that are cut into windows for attention, and put together again.
//
// Where a side does not divide, a program first fills the map up to whole windows, and afterwards undoes that. At
// an export size that divides, neither step does anything, and so an optimiser drops both. This puts them back.
#include <algorithm>

#include "base/fail.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

using Method = Filling::Method;

/// The Reshape that undoes the one at hand, if there is attention between the two.
std::optional<int> find_merge(const Walk& walk) {
  const Problem& problem = walk.problem;
  const std::vector<Node>& nodes = problem.graph().nodes;
  const Dims windows = to_dims(walk.traced_output());
  bool attends = false;
  for (int place = walk.node_index() + 1; place < ssize(nodes); ++place) {
    const Node& node = nodes[place];
    if (!problem.depends_on(place, walk.node_index())) continue;
    attends = attends || node.type == "Softmax" || node.type == "Attention";
    if (node.type != "Reshape" || problem.original.trace.facts[node.inputs[0]].shape != windows) continue;
    const int producer = problem.uses.producer(node.inputs[0]);
    if (!attends || nodes[producer].type != "Transpose") continue;
    // A 0 in its target would copy an axis of another tensor once steps come before it.
    const auto target = problem.original.trace.operands(node).constant_ints(1);
    return target && std::count(target->begin(), target->end(), 0) == 0 ? std::optional(place) : std::nullopt;
  }
  return std::nullopt;
}

/// How far the map was rolled along a side, as it is for shifted windows.
int64_t shift_of(const Axis& side) {
  return side.pieces.size() == 2 ? side.pieces[1].length.constant().value_or(0) : 0;
}

/// Finds the two sides that `blocks` cuts up, and gives the axes that it has once they are filled.
std::optional<Axes> find_windows(const Walk& walk, Axes blocks, Filling& filling) {
  for (const Axis& axis : walk.axes(0)) {
    for (const Expr factor : axis.all_factors()) {
      filling.map.push_back(factor);
      filling.filled.push_back(factor);
      for (std::size_t at = 0; at + 1 < blocks.size() && walk.problem.is_freed(factor); ++at) {
        const int64_t window = blocks[at + 1].length.constant().value_or(0);
        Dims counts = blocks[at].all_factors();
        if (window < 2 || counts.back() != floor_div(factor, window) || window * counts.back() == factor) continue;
        counts.back() = ceil_div(factor, window);
        blocks[at] = {product(counts), counts.size() > 1 ? counts : Dims()};
        filling.filled.back() = window * counts.back();
        filling.sides.push_back({ssize(filling.map) - 1, window, shift_of(axis)});
        break;
      }
    }
  }
  return filling.sides.size() == 2 ? std::optional(blocks) : std::nullopt;
}

std::string write_slice(Editor& editor, const std::string& x, int64_t axis, Expr start, Expr end) {
  return editor.add("Slice", {x, editor.list({start}), editor.list({end}), editor.list({axis})});
}

/// Changes one side's length: zeros come or go at its end, which a shift has moved inward.
std::string write_side(Editor& editor, const std::string& x, const Filling& filling, const Filling::Side& side,
                       bool fills) {
  const int64_t shift = filling.method == Method::pad ? side.shift : 0;
  const Expr length = filling.map[side.axis];
  std::string head = fills && shift == 0 ? x : write_slice(editor, x, side.axis, 0, length - shift);
  if (fills) {
    Dims pads(2 * filling.map.size());
    pads[filling.map.size() + side.axis] = filling.filled[side.axis] - length;
    head = editor.add("Pad", {head, editor.list(pads)});
  }
  if (shift == 0) return head;
  const std::string tail = write_slice(editor, x, side.axis, -shift, Interval::highest);
  return editor.add("Concat", {head, tail}, {attribute("axis", side.axis)});
}

/// Puts the step that fills the map, or that undoes the filling, before the Reshape at hand.
void write_step(Walk& walk, const Filling& filling, bool fills) {
  Editor& editor = walk.editor;
  editor.need_opset(11);
  const Dims& before = fills ? filling.map : filling.filled;
  const Dims& after = fills ? filling.filled : filling.map;
  std::string x = walk.name(0);
  if (walk.input(0).shape != before) x = editor.add("Reshape", {x, editor.list(before)});
  if (filling.method == Method::resize) {
    x = editor.add("Resize", {x, editor.nothing(), editor.nothing(), editor.list(after)},
                   {attribute("mode", "linear")});
  } else {
    for (const Filling::Side& side : filling.sides) x = write_side(editor, x, filling, side, fills);
  }
  editor.set_input(0, x);
  Axes axes;
  for (const Expr length : after) axes.push_back({length});
  walk.replace_input(0, {walk.input(0).dtype, after}, std::move(axes));
}

}  // namespace

std::vector<FilledWindows> ways_to_fill_windows(const Walk& walk, const Axes& blocks) {
  Filling filling;
  const std::optional<Axes> axes = find_windows(walk, blocks, filling);
  const std::optional<int> merge = axes ? find_merge(walk) : std::nullopt;
  if (!merge) return {};
  filling.merge = *merge;
  std::vector<FilledWindows> ways;
  const auto offer = [&](const char* name, std::string_view meaning, Method method) {
    filling.method = method;
    const Dims shape = lengths_of(*axes);
    Candidate candidate{name, fmt::format("{}, and reshapes to {}", meaning, in_brackets(shape)), shape, {ssize(ways)}};
    candidate.adds_a_step = true;
    ways.push_back({std::move(candidate), *axes, filling});
  };
  const Filling::Side first = filling.sides[0];
  if (first.window == 2) {
    // Such patches are MobileViT's. Its second version, with six axes, resizes at some earlier layer.
    if (filling.map.size() != 4 || first.axis != 2 || blocks.size() != 4) return {};
    offer("resized", "resizes the map to whole patches and afterwards back", Method::resize);
  }
  offer("padded", "pads the map to whole windows until they are put together again", Method::pad);
  if (first.shift != 0) offer("padded-after-shift", "pads the shifted map to whole windows", Method::pad_after_shift);
  return ways;
}

void fill_windows(Walk& walk, const Filling& filling) {
  write_step(walk, filling, true);
  walk.fillings[filling.merge] = filling;
}

void flag_global_attention(Walk& walk) {
  if (walk.fillings.empty() || walk.axes(0).empty()) return;
  const std::vector<Filling::Side>& sides = walk.fillings.rbegin()->second.sides;
  const Dims& map = walk.axes(0).back().factors;
  const auto is_one_window = [&walk](Expr length, const Filling::Side& side) {
    return walk.problem.is_freed(length) && walk.value_of(length) == side.window;
  };
  if (!std::equal(map.begin(), map.end(), sides.begin(), sides.end(), is_one_window)) return;
  walk.choose({{"keep", "keeps attending to the whole map"}});
  if (Decision& decision = walk.decisions.back(); decision.certainty() == Edit::Certainty::guess)
    decision.reason = "the map was one window large, so the file cannot show whether larger ones are cut up";
}

void undo_filling(Walk& walk) {
  if (const auto found = walk.fillings.find(walk.node_index()); found != walk.fillings.end())
    write_step(walk, found->second, false);
}

}  // namespace anysize::unfreezer
