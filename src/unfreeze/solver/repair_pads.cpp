// Pads that were worked out from the size: those of a convolution or pool, and Pad nodes.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/conv.h"
#include "ops/pad.h"
#include "unfreeze/edit/pools.h"
#include "unfreeze/solver/repair_rules.h"
#include "unfreeze/solver/spans.h"

namespace anysize::unfreezer {
namespace {

using Likelihood = Candidate::Likelihood;

/// TensorFlow's SAME padding: before each side, then after each.
Dims same_pads(const Window& window, std::span<const Expr> sides) {
  Dims pads(4);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const Expr total = max((ceil_div(sides[axis], stride) - 1) * stride + window.kernel[axis] - sides[axis], 0);
    pads[axis] = floor_div(total, 2);
    pads[axis + 2] = total - pads[axis];
  }
  return pads;
}

/// Padding after each side up to a whole number of strides, on top of the window's own margin.
Dims patch_pads(const Window& window, std::span<const Expr> sides) {
  Dims pads(4);
  for (int axis = 0; axis < 2; ++axis) {
    pads[axis] = window.pads[axis];
    pads[axis + 2] = pads[axis] + ceil_div(sides[axis], window.strides[axis]) * window.strides[axis] - sides[axis];
  }
  return pads;
}

/// A window's pads, as a Pad node lists them.
Dims over_four_axes(const Dims& pads) { return {0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]}; }

bool is_strided(const Window& window) { return window.strides != Shape{1, 1}; }
bool is_asymmetric(const Shape& pads) { return pads[0] != pads[2] || pads[1] != pads[3]; }

bool has_same_pads(const Window& window, const Dims& input) {
  return is_strided(window) && window.pads != Shape(4, 0) && same_pads(window, spatial(input)) == to_dims(window.pads);
}

/// At an odd length SAME pads look like PyTorch's usual ones, so the rest of the file must tell which they are.
bool pads_like_tensorflow(const Problem& problem) {
  const std::string& producer = problem.subject().proto.producer_name;
  if (producer.starts_with("tf") || producer.find("eras") != std::string::npos) return true;
  return std::any_of(problem.graph().nodes.begin(), problem.graph().nodes.end(), [&problem](const Node& node) {
    const auto window = window_of(problem.original, node);
    return window && is_asymmetric(window->pads) &&
           has_same_pads(*window, problem.original.trace.operands(node).shape(0));
  });
}

/// Patches that fit the export size need no padding there, so a traced file does not show whether the program pads.
bool may_have_lost_pads(const Walk& walk, const Window& window) {
  const Dims& input = walk.input(0).shape;
  if (window.kernel != window.strides || patch_pads(window, spatial(input)) == Dims(4)) return false;
  // PyTorch's pools have a ceil_mode for that.
  const bool is_traced_convolution = walk.node().type == "Conv" && walk.problem.subject().is_from_pytorch();
  return is_traced_convolution || pads_like_tensorflow(walk.problem);
}

/// Pads that reach further after a side than the kernel does were a Pad node, which a simplifier has folded in.
void flag_folded_pad(Walk& walk, const Window& window) {
  if (!is_asymmetric(window.pads) || (window.pads[2] < window.kernel[0] && window.pads[3] < window.kernel[1])) return;
  walk.choose({{"keep", fmt::format("keeps its pads {}, which may have rounded the size up",
                                    in_brackets(to_dims(window.pads)))}},
              {.doubt = Doubt::strong});
}

/// Offers the grammar's formulas for what a convolution's pads have beyond half its kernel.
void repair_folded_pad(Walk& walk, const Window& window) {
  const Decision* own = walk.own_decision();
  if (own != nullptr && !own->keeps() && !own->is_contradicted) return;
  Holes holes{.bias = bias::position};
  for (std::size_t i = 0; i < 4; ++i) {
    const auto read = [i](const Export& file, const Node& node) -> std::optional<double> {
      const auto theirs = window_of(file, node);
      return theirs ? std::optional<double>(theirs->pads[i]) : std::nullopt;
    };
    holes.all.push_back(
        {observe(walk, read), walk.input(0).shape[i % 2 + 2], i % 2 == 0 ? AxisRole::height : AxisRole::width});
  }
  Shape margins = {window.kernel[0] / 2, window.kernel[1] / 2};
  for (std::size_t i = 0; i < 4; ++i) {
    for (const Observation& one : holes.all[i].seen)
      margins[i % 2] = std::min<int64_t>(margins[i % 2], std::llround(one.value));
  }
  for (std::size_t i = 0; i < 4; ++i) {
    for (Observation& one : holes.all[i].seen) one.value -= static_cast<double>(margins[i % 2]);
  }
  holes.operands_with = [&margins](Dims extra) {
    for (std::size_t i = 0; i < 4; ++i) extra[i] += margins[i % 2];
    return extra;
  };
  holes.shape_with = [&](const Dims& extra) {
    Dims numbers = to_dims(Shape{window.kernel[0], window.kernel[1], window.strides[0], window.strides[1]});
    std::ranges::copy(holes.operands_with(extra), std::back_inserter(numbers));
    Dims shape = strided_pool_shape(walk.input(0).shape, numbers);
    shape[1] = walk.traced_output()[1];
    return shape;
  };
  const std::optional<Dims> extra = fill_spans(walk, holes, {{0, 2, true}, {1, 3, true}});
  if (!extra) return;
  Editor& editor = walk.editor;
  editor.need_opset(11);
  erase_attribute(editor.edited(), "auto_pad");
  set_attribute(editor.edited(), attribute("pads", Shape{margins[0], margins[1], margins[0], margins[1]}));
  editor.set_input(0, editor.add("Pad", {walk.name(0), editor.list(over_four_axes(*extra))}));
  walk.infer();
  set_sides(walk, holes.shape_with(*extra));
  walk.mark_new_lengths_as_chosen();
}

/// The length of the windows that a Reshape soon cuts every padded side into, if the pads only fill the last of them.
std::optional<int64_t> window_cut_after(const Walk& walk, const Shape& sides) {
  const Shape padded = walk.traced_output();
  const auto& nodes = walk.problem.graph().nodes;
  for (int place = walk.node_index() + 1; place < ssize(nodes); ++place) {
    if (nodes[place].type != "Reshape" || !walk.problem.depends_on(place, walk.node_index())) continue;
    const Shape shape = to_shape(walk.problem.original.trace.facts[nodes[place].outputs[0]].shape).value_or(Shape());
    for (const int64_t window : shape) {
      const auto is_cut = [&](int64_t side) {
        const Shape parts = {padded[side] / window, window};
        return padded[side] % window == 0 && window > padded[side] - walk.value_of(walk.input(0).shape[side]) &&
               std::search(shape.begin(), shape.end(), parts.begin(), parts.end()) != shape.end();
      };
      if (window > 1 && shape.size() > padded.size() && std::all_of(sides.begin(), sides.end(), is_cut)) return window;
    }
    break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Window> window_of(const Export& file, const Node& node) {
  // From the file's attributes, which the quantized and fused kinds share.
  const bool is_pool = node.type == "MaxPool" || node.type == "AveragePool";
  if (!is_pool && !node.type.ends_with("Conv") && node.type != "ConvInteger") return std::nullopt;
  const Operands inputs = file.trace.operands(node);
  const onnx::NodeProto& proto = file.subject->proto_of(node);
  const auto list = [&proto](const char* name, const Shape& fallback) {
    const onnx::AttributeProto* attribute = proto.attribute(name);
    return attribute != nullptr && !attribute->integers.empty() ? attribute->integers : fallback;
  };
  const onnx::AttributeProto* mode = proto.attribute("auto_pad");
  if (inputs.rank(0) != 4 || (mode != nullptr && mode->texts.at(0).starts_with("SAME"))) return std::nullopt;
  const auto kernel = is_pool ? Shape() : to_shape(spatial(inputs.shape(node.type == "QLinearConv" ? 3 : 1)));
  if (!kernel || list("dilations", {1, 1}) != Shape{1, 1}) return std::nullopt;
  return Window{list("kernel_shape", *kernel), list("strides", {1, 1}), {1, 1}, list("pads", {0, 0, 0, 0})};
}

bool has_freed_side(const Walk& walk) {
  const Dims& shape = walk.input(0).shape;
  return shape.size() == 4 && (walk.problem.is_freed(shape[2]) || walk.problem.is_freed(shape[3]));
}

void set_sides(Walk& walk, const Dims& shape) {
  Axes axes = walk.output_axes();
  for (std::size_t axis = 2; axis < shape.size(); ++axis) axes[axis] = {shape[axis]};
  walk.set_output(0, std::move(axes));
}

void repair_convolution(Walk& walk) {
  const auto window = window_of(walk.problem.original, walk.node());
  if (!window || !has_freed_side(walk)) return;
  repair_window_pads(walk);
  if (walk.node().type == "Conv") repair_folded_pad(walk, *window);
}

void repair_window_pads(Walk& walk) {
  const auto window = window_of(walk.problem.original, walk.node());
  if (!is_strided(*window)) return flag_folded_pad(walk, *window);
  const Dims traced = walk.traced_inputs().shape(0);
  const Dims written = to_dims(window->pads);
  const bool is_unpadded = window->pads == Shape(4, 0);
  if (is_unpadded ? !may_have_lost_pads(walk, *window)
                  : !is_asymmetric(window->pads) && !has_same_pads(*window, traced))
    return;

  walk.infer();
  std::vector<Candidate> candidates;
  const auto offer = [&](const char* name, std::string meaning, auto pads_for) {
    const Dims& input = walk.input(0).shape;
    Candidate candidate{name, std::move(meaning), lengths_of(walk.output_axes()), pads_for(*window, spatial(input))};
    const bool changes = candidate.name != "keep";
    if (pads_for(*window, spatial(traced)) != written || (changes && candidate.numbers == written)) return;
    for (int axis = 0; axis < 2 && changes; ++axis) {
      const int64_t stride = window->strides[axis];
      const int64_t extra =
          candidate.name == "same" ? 0 : floor_div(2 * window->pads[axis] - window->kernel[axis], stride) + 1;
      candidate.shape[axis + 2] = ceil_div(input[axis + 2], stride) + extra;
    }
    candidate.fits = [pads_for](const Export& other, const Node& counterpart) {
      const auto theirs = window_of(other, counterpart);
      return !theirs || to_dims(theirs->pads) == pads_for(*theirs, spatial(other.trace.operands(counterpart).shape(0)));
    };
    candidates.push_back(std::move(candidate));
  };
  const auto offer_keep = [&] {
    offer("keep",
          is_unpadded ? "drops what is left over after its last patch" : "keeps its pads " + in_brackets(written),
          [written](const Window&, std::span<const Expr>) { return Dims(written); });
  };
  const bool is_tensorflows = pads_like_tensorflow(walk.problem);
  if (is_unpadded || !(is_asymmetric(window->pads) || is_tensorflows)) offer_keep();
  const auto offer_patches = [&] {
    if (walk.node().type == "Conv") offer("padded", "pads each side at its end, up to whole strides", patch_pads);
  };
  if (window->kernel == window->strides && !is_tensorflows) offer_patches();
  offer("same", "pads as TensorFlow's SAME does", same_pads);
  offer_patches();
  offer_keep();
  const auto is_kept = [](const Candidate& candidate) { return candidate.name == "keep"; };
  if (std::all_of(candidates.begin(), candidates.end(), is_kept)) return;

  const Candidate taken = walk.choose(std::move(candidates));
  if (is_kept(taken)) return;
  Editor& editor = walk.editor;
  erase_attribute(editor.edited(), "pads");
  erase_attribute(editor.edited(), "ceil_mode");
  if (taken.name == "same") {
    set_attribute(editor.edited(), attribute("auto_pad", "SAME_UPPER"));
  } else {
    editor.need_opset(11);
    editor.set_input(0, editor.add("Pad", {walk.name(0), editor.list(over_four_axes(taken.numbers))}));
  }
  set_sides(walk, taken.shape);
}

void repair_pad(Walk& walk) {
  const auto given = Pad::axes(walk.operands());
  const Dims& input = walk.input(0).shape;
  if (!given || walk.has_input(3)) return;
  const std::size_t rank = input.size();
  Dims written(2 * rank);
  Shape sides;
  bool is_even = true;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    written[axis] = (*given)[axis].before;
    written[axis + rank] = (*given)[axis].after;
    if (!walk.problem.is_freed(input[axis])) continue;
    sides.push_back(static_cast<int64_t>(axis));
    is_even = is_even && written[axis] == written[axis + rank];
  }
  const auto numbers = to_shape(written);
  if (!numbers || sides.empty()) return;
  const auto is_padded = [&](int64_t axis) { return written[axis] != 0 || written[axis + rank] != 0; };
  if (std::none_of(sides.begin(), sides.end(), is_padded) && written != Dims(2 * rank)) return;

  std::vector<Candidate> candidates;
  const auto offer = [&](const std::string& name, std::string meaning, const Dims& pads, Likelihood likelihood) {
    Dims shape = input;
    for (std::size_t axis = 0; axis < rank; ++axis) shape[axis] += pads[axis] + pads[axis + rank];
    if (shape_at(pads, walk.problem.original.symbols) != *numbers) return;
    candidates.push_back({name, std::move(meaning), shape, pads, likelihood});
    candidates.back().fits = [pads](const Export& other, const Node& counterpart) {
      const auto theirs = other.trace.operands(counterpart).constant_ints(1);
      return !theirs || theirs == shape_at(pads, other.symbols);
    };
  };
  /// Pads each side up to `length_of(axis)`, after it or around it.
  const auto up_to = [&](auto length_of) {
    Dims pads = written;
    for (const int64_t axis : sides) {
      const Expr total = length_of(axis) - input[axis];
      pads[axis] = (*numbers)[axis] == 0 && (*numbers)[axis + rank] != 1 ? Expr(0) : floor_div(total, 2);
      pads[axis + rank] = total - pads[axis];
    }
    return pads;
  };
  const Shape after = walk.traced_output();
  const auto up_to_multiple = [&](int64_t multiple, Likelihood likelihood) {
    Dims pads = written;
    for (const int64_t axis : sides) {
      const Expr total = ceil_div(input[axis], multiple) * multiple - input[axis];
      pads[axis] = (*numbers)[axis] == 0 ? Expr(0) : floor_div(total, 2);
      pads[axis + rank] = total - pads[axis];
    }
    offer(fmt::format("multiple-of-{}", multiple), fmt::format("pads up to a multiple of {}", multiple), pads,
          likelihood);
  };

  const int reader = walk.problem.uses.sole_consumer(walk.node().outputs[0]);
  const auto window = reader >= 0 ? window_of(walk.problem.original, walk.problem.graph().nodes[reader]) : std::nullopt;
  const bool before_window = window && window->pads == Shape(4, 0);
  // A padding by zero, or one that gives a round size, was most likely computed from the size.
  const bool is_idle = written == Dims(2 * rank);
  const bool rounds_up = std::all_of(sides.begin(), sides.end(), [&](int64_t axis) { return after[axis] % 8 == 0; });
  const auto offer_patches = [&] {
    if (!before_window || !is_strided(*window) || window->kernel != window->strides) return;
    offer("padded", "pads each side at its end, up to whole patches",
          over_four_axes(patch_pads(*window, spatial(input))), Likelihood::likely);
  };
  if (!pads_like_tensorflow(walk.problem)) offer_patches();
  if (before_window && is_strided(*window) && (is_idle || !is_even || pads_like_tensorflow(walk.problem))) {
    offer("same", "pads as TensorFlow's SAME does", over_four_axes(same_pads(*window, spatial(input))),
          Likelihood::likely);
  }
  offer_patches();
  std::optional<Proof> proof;
  const auto is_constrained = [&walk](int64_t axis) {
    return walk.constraint(axis) != nullptr && walk.constraint(axis)->is_certain;
  };
  if (std::all_of(sides.begin(), sides.end(), is_constrained)) {
    const Dims pads = up_to([&walk](int64_t axis) { return walk.constraint(axis)->length; });
    offer("joined", "pads by " + in_brackets(pads), pads, Likelihood::likely);
    if (!candidates.empty() && candidates[0].numbers == pads) proof = walk.proof_by(*walk.constraint(sides[0]));
    if (!candidates.empty() && to_shape(pads)) return;
  }

  if (const auto cut = window_cut_after(walk, sides); cut && !before_window) {
    up_to_multiple(*cut, Likelihood::likely);
  }
  const bool is_plain = candidates.empty() && !is_idle && (before_window || (is_even && !rounds_up));
  offer("keep", "keeps its pads " + in_brackets(written), written, Likelihood::likely);
  if (sides.size() == 2) {
    const Expr longer = max(input[sides[0]], input[sides[1]]);
    const bool is_centred = std::ranges::any_of(sides, [&](int64_t axis) { return written[axis] != 0; });
    Dims pads = written;
    for (const int64_t axis : sides) {
      pads[axis] = is_centred ? floor_div(longer - input[axis], 2) : 0;
      pads[axis + rank] = longer - input[axis] - pads[axis];
    }
    offer("square", "pads up to a square", pads, is_idle ? Likelihood::unlikely : Likelihood::likely);
  }
  for (const int64_t multiple : {32, 64, 16, 8, 4, 2})
    up_to_multiple(multiple, is_plain ? Likelihood::unlikely : Likelihood::likely);
  offer("fixed", "pads up to a fixed size", up_to([&after](int64_t axis) { return Expr(after[axis]); }),
        Likelihood::unlikely);

  const bool is_thin = std::ranges::max(*numbers) == 1;
  const Candidate taken = walk.choose(std::move(candidates), {proof, is_plain  ? Doubt::none
                                                                     : is_thin ? Doubt::slight
                                                                               : Doubt::strong});
  if (taken.name != "keep") walk.editor.set_list(1, taken.numbers, "pads", 11);
  Axes axes = walk.axes(0);
  for (int64_t axis = 0; axis < ssize(axes); ++axis) {
    if (taken.shape[axis] != input[axis]) axes[axis] = {taken.shape[axis]};
  }
  for (const int64_t axis : sides) {
    if (!is_plain) axes[axis].chosen_by = {{walk.node_index(), axis}};
  }
  walk.set_output(0, std::move(axes));
}

}  // namespace anysize::unfreezer
