// Pad, and CenterCropPad, which is a Pad by amounts that it works out itself.
#include "ops/pad.h"

#include <algorithm>

#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

/// Where the part of the input that is not cropped away lies in the output.
struct Interior {
  Shape start;
  Shape lengths;
};

/// Copies the input into the output, moved along each axis by `before`.
Interior copy_interior(const Tensor& input, const Shape& before, Tensor& output) {
  Interior interior;
  Shape source;
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    const int64_t start = std::max<int64_t>(before[axis], 0);
    const int64_t end = std::min(before[axis] + input.shape()[axis], output.shape()[axis]);
    if (end <= start) return {};
    interior.start.push_back(start);
    interior.lengths.push_back(end - start);
    source.push_back(start - before[axis]);
  }
  const Shape from = dense_strides(input.shape());
  const Shape to = dense_strides(output.shape());
  copy_box(interior.lengths, size_of(input.dtype()), element_at(input, offset_of(source, from)), from,
           element_at(output, offset_of(interior.start, to)), to);
  return interior;
}

/// The place on an axis of `length` that a place outside it takes its value from.
int64_t source_of(Pad::Mode mode, int64_t place, int64_t length) {
  if (mode == Pad::Mode::wrap) return floor_mod(place, length);
  if (mode == Pad::Mode::edge || length == 1) return std::clamp<int64_t>(place, 0, length - 1);
  const int64_t period = 2 * (length - 1);
  return std::min(floor_mod(place, period), floor_mod(-place, period));
}

/// Fills the borders axis by axis. A corner is written more than once, and rightly the last time.
void extend(Pad::Mode mode, const Interior& interior, Tensor& output) {
  for (int64_t axis = 0; axis < ssize(interior.start); ++axis) {
    const auto [outer, length, inner] = AroundAxis(output.shape(), axis);
    const Shape slab = {outer, inner};
    const Shape strides = {length * inner, 1};
    const int64_t start = interior.start[axis];
    for (int64_t place = 0; place < length; ++place) {
      const int64_t source = start + source_of(mode, place - start, interior.lengths[axis]);
      if (source == place) continue;
      copy_box(slab, size_of(output.dtype()), element_at(output, source * inner), strides,
               element_at(output, place * inner), strides);
    }
  }
}

struct CenterCropPad final : Op {
  std::optional<std::vector<int64_t>> axes;

  void infer(Inference& node) const override {
    const auto listed = axes ? normalize_axes(*axes, node.rank(0)) : first_axes(node.rank(0));
    expect_size(node, 1, ssize(listed));
    const auto target = node.ints(1);
    Dims shape = node.shape(0);
    for (std::size_t i = 0; i < listed.size(); ++i) shape[listed[i]] = target ? (*target)[i] : node.unknown_length();
    node.set_output(0, node.dtype(0), shape);
  }

  void run(Call& call) const override {
    const Tensor& input = call.input(0);
    Tensor& output = call.output();
    Shape before = output.shape();
    // Rounding toward zero leaves an odd element at the far end, whether it is added or taken away.
    for (std::size_t axis = 0; axis < before.size(); ++axis) before[axis] = (before[axis] - input.shape()[axis]) / 2;
    fill(output);
    copy_interior(input, before, output);
  }
};

}  // namespace

std::optional<std::vector<Pad::Axis>> Pad::axes(const Operands& inputs) {
  const auto listed = listed_axes(inputs, 3, inputs.rank(0));
  if (listed) expect_size(inputs, 1, 2 * ssize(*listed));
  const auto pads = inputs.ints(1);
  if (!listed || !pads) return std::nullopt;
  std::vector<Axis> result(inputs.rank(0));
  for (std::size_t i = 0; i < listed->size(); ++i) result[(*listed)[i]] = {(*pads)[i], (*pads)[i + listed->size()]};
  return result;
}

void Pad::infer(Inference& node) const {
  if (node.has_input(2)) {
    node.expect_same_dtype(2, 0);
    expect_size(node, 2, 1);
  }
  const auto pads = axes(node);
  if (!pads) return node.set_output(0, node.dtype(0), unknown_along(node, listed_axes(node, 3, node.rank(0))));
  Dims shape = node.shape(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = (*pads)[axis];
    const Expr padded = shape[axis] + before + after;
    if (mode != Mode::constant && (before != 0 || after != 0)) {
      const Expr kept = shape[axis] + min(before, 0) + min(after, 0);
      node.require_any({less(0, kept), equal(padded, 0)}, "pads from a {size} of {}, which has no edge", {kept});
    }
    shape[axis] = padded;
  }
  node.set_output(0, node.dtype(0), shape);
}

void Pad::run(Call& call) const {
  Tensor& output = call.output();
  if (output.size() == 0) return;
  const std::vector<Axis> pads = axes(CallFacts(call).operands()).value();
  Shape before;
  for (const Axis& axis : pads) before.push_back(axis.before.constant().value());
  if (mode == Mode::constant) fill(output, call.has_input(2) ? call.input(2) : Tensor());
  const Interior interior = copy_interior(call.input(0), before, output);
  if (mode != Mode::constant) extend(mode, interior, output);
}

std::shared_ptr<const Op> make_pad(const OpSpec& spec) {
  auto op = std::make_shared<Pad>();
  op->mode = spec.attributes.choice<Pad::Mode>("mode", {"constant", "reflect", "edge", "wrap"});
  return op;
}

std::shared_ptr<const Op> make_center_crop_pad(const OpSpec& spec) {
  auto op = std::make_shared<CenterCropPad>();
  op->axes = spec.attributes.find<std::vector<int64_t>>("axes");
  return op;
}

}  // namespace anysize
