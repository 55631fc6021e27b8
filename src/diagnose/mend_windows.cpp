// Convolution, pooling and padding: kernels that were the map's size, and pads that were worked out from it.
#include <algorithm>

#include "base/fail.h"
#include "diagnose/menders.h"
#include "ops/conv.h"
#include "ops/pad.h"
#include "ops/pool.h"

namespace anysize::diagnose {
namespace {

using Standing = Reading::Standing;

// An adaptive pool is asked for a few cells. A pool that leaves more is an ordinary one.
constexpr int64_t most_adaptive_cells = 16;

/// The window of a 2-D convolution or pool, from the file's attributes, which the quantized and fused kinds share.
std::optional<Window> window_of(const Subject& subject, const Analysis& trace, const Node& node) {
  const bool is_pool = node.type == "MaxPool" || node.type == "AveragePool";
  if (!is_pool && !node.type.ends_with("Conv") && node.type != "ConvInteger") return std::nullopt;
  const Operands inputs = trace.operands(node);
  const onnx::NodeProto& proto = subject.proto_of(node);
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

std::optional<Window> window_of(const Problem& problem, const Node& node) {
  return window_of(problem.subject(), problem.original.trace, node);
}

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

bool is_strided(const Window& window) { return window.strides != Shape{1, 1}; }
bool is_lopsided(const Shape& pads) { return pads[0] != pads[2] || pads[1] != pads[3]; }

bool has_same_pads(const Window& window, const Dims& input) {
  return is_strided(window) && window.pads != Shape(4, 0) && same_pads(window, spatial(input)) == to_dims(window.pads);
}

/// At an odd length SAME pads look like PyTorch's usual ones, so the rest of the file must tell which they are.
bool pads_like_tensorflow(const Problem& problem) {
  const std::string& producer = problem.subject().proto.producer_name;
  if (producer.starts_with("tf") || producer.find("eras") != std::string::npos) return true;
  return std::any_of(problem.graph().nodes.begin(), problem.graph().nodes.end(), [&problem](const Node& node) {
    const auto window = window_of(problem, node);
    return window && is_lopsided(window->pads) &&
           has_same_pads(*window, problem.original.trace.operands(node).shape(0));
  });
}

bool has_thawed_side(const Walk& walk) {
  const Dims& shape = walk.input(0).shape;
  return shape.size() == 4 && (walk.problem.is_thawed(shape[2]) || walk.problem.is_thawed(shape[3]));
}

void set_sides(Walk& walk, const Dims& shape) {
  Axes axes = walk.output_axes();
  for (std::size_t axis = 2; axis < shape.size(); ++axis) axes[axis] = {shape[axis]};
  walk.set_output(0, std::move(axes));
}

/// Averages over `cells` bins along each side, as PyTorch's adaptive pool does: a product with two matrices of weights.
void write_adaptive_pool(Walk& walk, const Shape& cells) {
  Editor& editor = walk.editor;
  const auto weights = [&](int64_t axis) {
    const Expr length = walk.input(0).shape[axis];
    const std::string cell = editor.ramp(cells[axis], axis == 2 ? 0 : 1, 2);
    const std::string pixel = editor.ramp(length, axis == 2 ? 1 : 0, 2);
    const std::string count = editor.scalar(cells[axis]);
    const std::string span = editor.scalar(length);
    const std::string start = editor.add("Div", {editor.add("Mul", {cell, span}), count});
    const std::string reach =
        editor.add("Add", {editor.add("Mul", {cell, span}), editor.scalar(length + cells[axis] - 1)});
    const std::string end = editor.add("Div", {reach, count});
    const std::string inside =
        editor.add("And", {editor.add("Not", {editor.add("Less", {pixel, start})}), editor.add("Less", {pixel, end})});
    const DType dtype = walk.input(0).dtype;
    return editor.add("Div", {editor.cast(inside, dtype), editor.cast(editor.add("Sub", {end, start}), dtype)});
  };
  editor.become("MatMul", {weights(2), editor.add("MatMul", {walk.name(0), weights(3)})});
}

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

/// Whether the node's input is also averaged in two other ways, as in a pyramid.
bool has_pooling_sibling(const Walk& walk) {
  const std::vector<int>& readers = walk.problem.uses.consumers(walk.node().inputs[0]);
  return std::count_if(readers.begin(), readers.end(), [&walk](int reader) {
           return walk.problem.graph().nodes[reader].type.ends_with("AveragePool");
         }) > 2;
}

/// The length of the windows that a Reshape soon cuts every padded side into, if the pads only fill the last of them.
std::optional<int64_t> window_cut_after(const Walk& walk, const Shape& sides) {
  const Shape padded = walk.traced_output();
  const auto& nodes = walk.problem.graph().nodes;
  for (int place = walk.place() + 1; place < ssize(nodes); ++place) {
    if (nodes[place].type != "Reshape" || !walk.problem.depends_on(place, walk.place())) continue;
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

void mend_convolution(Walk& walk) {
  const auto window = window_of(walk.problem, walk.node());
  if (!window || !has_thawed_side(walk) || !has_same_pads(*window, walk.traced_inputs().shape(0))) return;
  const bool is_likely = is_lopsided(window->pads) || pads_like_tensorflow(walk.problem);
  walk.infer();
  Reading keep{"keep", "keeps its pads " + in_brackets(to_dims(window->pads)), lengths_of(walk.output_axes()), {0}};
  Reading same{"same", "pads as TensorFlow's SAME does", keep.shape, {1}};
  for (int axis = 0; axis < 2; ++axis)
    same.shape[axis + 2] = ceil_div(walk.input(0).shape[axis + 2], window->strides[axis]);
  const auto pads_are = [](const Export& other, const Node& twin, const Shape* fixed) {
    const auto theirs = window_of(*other.subject, other.trace, twin);
    return !theirs ||
           (fixed != nullptr ? theirs->pads == *fixed : has_same_pads(*theirs, other.trace.operands(twin).shape(0)));
  };
  keep.fits = [pads_are, pads = window->pads](const Export& other, const Node& twin) {
    return pads_are(other, twin, &pads);
  };
  same.fits = [pads_are](const Export& other, const Node& twin) { return pads_are(other, twin, nullptr); };
  const Reading taken = walk.choose(is_likely ? std::vector{same, keep} : std::vector{keep, same});
  if (taken.name == "keep") return;
  erase_attribute(walk.editor.edited(), "pads");
  erase_attribute(walk.editor.edited(), "ceil_mode");
  set_attribute(walk.editor.edited(), attribute("auto_pad", "SAME_UPPER"));
  set_sides(walk, taken.shape);
}

void mend_pool(Walk& walk) {
  const auto window = window_of(walk.problem, walk.node());
  if (!window || !has_thawed_side(walk) || walk.node().outputs.size() > 1) return;
  if (window->pads != Shape(4, 0)) return mend_convolution(walk);
  const Shape before = to_shape(walk.traced_inputs().shape(0)).value();
  const Shape after = walk.traced_output();
  const bool is_average = walk.node().type == "AveragePool";
  // Along each side the pool either covers it, leaves it alone, or cuts it into equal cells.
  Dims covering = walk.input(0).shape;
  Dims adaptive = covering;
  bool covers = true;
  bool tiles = is_average;
  for (int64_t axis = 2; axis < 4; ++axis) {
    const int64_t kernel = window->kernel[axis - 2];
    const bool covers_side = kernel == before[axis];
    covers = covers && (covers_side || (kernel == 1 && after[axis] == before[axis]));
    tiles = tiles && kernel * after[axis] == before[axis] && (covers_side || kernel == window->strides[axis - 2]);
    if (covers_side) covering[axis] = 1;
    adaptive[axis] = after[axis];
  }
  covers = covers && covering != walk.input(0).shape;
  if (!covers && !tiles) return;

  walk.infer();
  const Reading keep{"keep", "keeps its kernel " + in_brackets(to_dims(window->kernel)),
                     lengths_of(walk.output_axes())};
  Reading taken;
  if (covers) {
    const Reading whole{"whole", "pools the whole of each side that its kernel covered", covering};
    taken = walk.choose({whole, keep}, {.by_elimination = true});
  } else {
    Reading cells{"adaptive", fmt::format("pools to {}x{} cells at every size", after[2], after[3]), adaptive};
    const bool halves = window->kernel == Shape{2, 2};
    const bool is_few = std::max(after[2], after[3]) <= most_adaptive_cells / (halves ? 2 : 1);
    const bool is_adaptive =
        window->kernel == Shape{1, 1} || (is_few && (has_pooling_sibling(walk) || (!halves && is_resized_soon(walk))));
    if (!is_adaptive) cells.standing = Standing::far_fetched;
    taken =
        is_adaptive ? walk.choose({cells, keep}) : walk.choose({keep, cells}, {is_few ? "" : "it is an ordinary pool"});
  }
  if (taken.name == "keep") return;
  if (taken.name == "adaptive") {
    write_adaptive_pool(walk, after);
  } else if (covering[2] == 1 && covering[3] == 1) {
    walk.editor.become(is_average ? "GlobalAveragePool" : "GlobalMaxPool", {walk.name(0)});
  } else {
    walk.editor.become(is_average ? "ReduceMean" : "ReduceMax", {walk.name(0)});
    walk.editor.set_list(1, {covering[2] == 1 ? 2 : 3}, "axes", 18);
  }
  set_sides(walk, taken.shape);
}

void mend_transposed_convolution(Walk& walk) {
  const auto& op = dynamic_cast<const ConvTranspose&>(*walk.node().op);
  const Dims& input = walk.input(0).shape;
  if (op.output_shape.empty() || to_shape(spatial(input))) return;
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
              {"with its stride and pads, no other output follows the input"});
  onnx::NodeProto& node = walk.editor.edited();
  for (const char* name : {"output_shape", "auto_pad", "output_padding"}) erase_attribute(node, name);
  set_attribute(node, attribute("pads", pads));
  if (output_padding != Shape(sides.size(), 0)) set_attribute(node, attribute("output_padding", output_padding));
  Axes axes;
  for (const Expr length : shape) axes.push_back({length});
  walk.set_output(0, std::move(axes));
}

void mend_pad(Walk& walk) {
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
    if (!walk.problem.is_thawed(input[axis])) continue;
    sides.push_back(static_cast<int64_t>(axis));
    is_even = is_even && written[axis] == written[axis + rank];
  }
  const auto numbers = to_shape(written);
  if (!numbers || sides.empty()) return;
  const auto is_padded = [&](int64_t axis) { return written[axis] != 0 || written[axis + rank] != 0; };
  if (std::none_of(sides.begin(), sides.end(), is_padded) && written != Dims(2 * rank)) return;

  std::vector<Reading> readings;
  const auto offer = [&](const std::string& name, std::string meaning, const Dims& pads, Standing standing) {
    Dims shape = input;
    for (std::size_t axis = 0; axis < rank; ++axis) shape[axis] += pads[axis] + pads[axis + rank];
    if (shape_at(pads, walk.problem.original.symbols) != *numbers) return;
    readings.push_back({name, std::move(meaning), shape, pads, standing});
    readings.back().fits = [pads](const Export& other, const Node& twin) {
      const auto theirs = other.trace.operands(twin).constant_ints(1);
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
  const auto up_to_multiple = [&](int64_t multiple, Standing standing) {
    Dims pads = written;
    for (const int64_t axis : sides) {
      const Expr total = ceil_div(input[axis], multiple) * multiple - input[axis];
      pads[axis] = (*numbers)[axis] == 0 ? Expr(0) : floor_div(total, 2);
      pads[axis + rank] = total - pads[axis];
    }
    offer(fmt::format("multiple-of-{}", multiple), fmt::format("pads up to a multiple of {}", multiple), pads,
          standing);
  };

  const int reader = walk.problem.uses.sole_consumer(walk.node().outputs[0]);
  const auto window = reader >= 0 ? window_of(walk.problem, walk.problem.graph().nodes[reader]) : std::nullopt;
  const bool before_window = window && window->pads == Shape(4, 0);
  if (before_window && is_strided(*window) && (!is_even || pads_like_tensorflow(walk.problem))) {
    const Dims same = same_pads(*window, spatial(input));
    offer("same", "pads as TensorFlow's SAME does", {0, 0, same[0], same[1], 0, 0, same[2], same[3]}, Standing::likely);
  }
  std::string proof;
  const auto is_taught = [&walk](int64_t axis) {
    return walk.lesson(axis) != nullptr && walk.lesson(axis)->is_certain;
  };
  if (std::all_of(sides.begin(), sides.end(), is_taught)) {
    const Dims pads = up_to([&walk](int64_t axis) { return walk.lesson(axis)->length; });
    offer("joined", "pads by " + in_brackets(pads), pads, Standing::likely);
    if (!readings.empty()) proof = walk.proof_by(*walk.lesson(sides[0]));
    if (!readings.empty() && to_shape(pads)) return;
  }

  if (const auto cut = window_cut_after(walk, sides); cut && !before_window) {
    up_to_multiple(*cut, Standing::likely);
  }
  const bool is_plain = readings.empty() && (before_window || is_even);
  offer("keep", "keeps its pads " + in_brackets(written), written, Standing::likely);
  for (const int64_t multiple : {32, 64, 16, 8, 4, 2})
    up_to_multiple(multiple, is_plain ? Standing::far_fetched : Standing::likely);
  offer("fixed", "pads up to a fixed size", up_to([&after](int64_t axis) { return Expr(after[axis]); }),
        Standing::far_fetched);

  const Reading taken = walk.choose(std::move(readings), {is_plain ? "it is a plain margin" : proof});
  if (taken.name != "keep") walk.editor.set_list(1, taken.numbers, "pads", 11);
  Axes axes = walk.axes(0);
  for (int64_t axis = 0; axis < ssize(axes); ++axis) {
    if (taken.shape[axis] != input[axis]) axes[axis] = {taken.shape[axis]};
  }
  for (const int64_t axis : sides) {
    if (!is_plain) axes[axis].open = {{walk.place(), axis}};
  }
  walk.set_output(0, std::move(axes));
}

}  // namespace anysize::diagnose
