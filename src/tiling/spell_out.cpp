#include "tiling/spell_out.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/convert.h"
#include "base/indexing.h"
#include "lower/view.h"
#include "ops/cast.h"
#include "ops/concat.h"
#include "ops/expand.h"
#include "ops/normalization.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/rescaling.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/split.h"
#include "passes/node_writer.h"
#include "passes/quantization.h"

namespace anysize::tiling {
namespace {

/// Up to this many elements, what a norm or a Softmax works on at once fits any tile.
constexpr int64_t longest_row = 4096;

/// For each value that a reshape gives, the first that had its elements.
using Unshaped = std::map<ValueId, ValueId>;

class Speller : NodeWriter {
 public:
  Speller(Module& module, const Node& node, Unshaped& unshaped)
      : NodeWriter(module, node), module_(module), node_(node), unshaped_(unshaped), x_(node.input(0)) {}

  /// Returns false, with nothing written, for a node that stays as it is.
  bool spell() {
    if (const auto* split = op_as<Split>(node_)) return spell(*split);
    if (x_ == absent || product(shape(x_)) == 0) return false;
    if (op_as<DynamicQuantizeLinear>(node_) != nullptr) return quantize_dynamically();
    const auto is_absent = [](ValueId value) { return value == absent; };
    if (node_.outputs[0] == absent || !std::all_of(node_.outputs.begin() + 1, node_.outputs.end(), is_absent))
      return false;
    if (op_as<Reshaping>(node_) != nullptr && op_as<Dropout>(node_) == nullptr) return give(x_);
    if (op_as<Tile>(node_) != nullptr) return tile();
    if (node_.type == "ConstantOfShape") return fill();
    if (node_.type == "CenterCropPad") return centre();
    return spell_first_of<InstanceNormalization, GroupNormalization, LayerNormalization, MeanVarianceNormalization,
                          LpNormalization, Softmax, Pad, Cast, Quantized>();
  }

 private:
  template <class... Ops>
  bool spell_first_of() {
    return ((op_as<Ops>(node_) != nullptr && spell(*op_as<Ops>(node_))) || ...);
  }

  DType dtype(ValueId value) const { return module_.fact(value).dtype; }
  int64_t rank(ValueId value) const { return module_.fact(value).rank(); }
  Fact result() const { return module_.fact(node_.outputs[0]); }
  ValueId list(const Dims& numbers) { return module_.add_constant("numbers", Fact::of(numbers).constant); }
  ValueId scalar(double value) {
    return module_.add_constant("number", make_tensor(dtype(x_), {}, std::vector{value}));
  }

  ValueId unshaped(ValueId value) const {
    const auto found = unshaped_.find(value);
    return found != unshaped_.end() ? found->second : value;
  }

  /// Reshapes in a row become one, which lets a cut through where they flatten a picture and then restore it.
  bool give(ValueId value, std::size_t output = 0) {
    if (output >= node_.outputs.size() || node_.outputs[output] == absent) return true;
    const ValueId first = unshaped(value);
    module_.graph.nodes.push_back({.type = node_.type,
                                   .name = node_.name,
                                   .op = std::make_shared<Reshape>(),
                                   .inputs = {first},
                                   .outputs = {node_.outputs[output]}});
    unshaped_[node_.outputs[output]] = first;
    return true;
  }

  /// The result has the shape of `a`.
  ValueId apply(Function function, ValueId a, ValueId b = absent) {
    if (!is_unary(function) && b == absent) return a;
    return add(node_.type, std::make_shared<Elementwise>(function), b == absent ? std::vector{a} : std::vector{a, b},
               {dtype(a), shape(a)});
  }

  ValueId reduce(Reduce::Kind kind, ValueId value, const Shape& axes) {
    auto op = std::make_shared<Reduce>();
    op->kind = kind;
    Dims reduced = shape(value);
    for (const int64_t axis : axes) reduced[axis] = 1;
    return add(node_.type, op, {value, list(to_dims(axes))}, {dtype(value), reduced});
  }

  ValueId expand(ValueId value, const Dims& target) {
    return add(node_.type, std::make_shared<Expand>(), {value, list(target)}, {dtype(value), target});
  }

  ValueId slice(ValueId value, int64_t axis, Expr start, Expr length) {
    Dims sliced = shape(value);
    sliced[axis] = length;
    return add(node_.type, std::make_shared<Slice>(), {value, list({start}), list({start + length}), list({axis})},
               {dtype(value), sliced});
  }

  ValueId concat(std::vector<ValueId> values, int64_t axis) {
    std::erase_if(values, [&](ValueId value) { return shape(value)[axis] == 0; });
    auto op = std::make_shared<Concat>();
    op->axis = axis;
    Dims joined = shape(values[0]);
    for (std::size_t i = 1; i < values.size(); ++i) joined[axis] += shape(values[i])[axis];
    return add(node_.type, op, values, {dtype(values[0]), joined});
  }

  Shape axes_from(int64_t first, ValueId value) const {
    const Order all = row_major(rank(value));
    return {all.begin() + normalize_axis(first, rank(value)), all.end()};
  }

  bool is_long(const Shape& axes) const {
    int64_t count = 1;
    for (const int64_t axis : axes) count *= shape(x_)[axis].constant().value();
    return count > longest_row;
  }

  /// `values` holds one for each channel or for each group, of each picture or of all. The result broadcasts to `x`.
  ValueId by_channel(ValueId values, Expr groups, ValueId x) {
    const Expr channels = shape(x)[1];
    const Expr pictures = floor_div(product(shape(values)), groups);
    Dims target(rank(x), 1);
    target[0] = pictures;
    target[1] = channels;
    return reshape(expand(reshape(values, {pictures, groups, 1}), {pictures, groups, floor_div(channels, groups)}),
                   target);
  }

  bool normalize_groups(ValueId x, Expr groups, float epsilon) {
    if (rank(x) < 3) return false;
    const auto mean_of = [&](ValueId value) {
      const ValueId means = reduce(Reduce::Kind::mean, value, axes_from(2, x));
      const ValueId grouped = reshape(means, {shape(x)[0], groups, floor_div(shape(x)[1], groups)});
      return by_channel(reduce(Reduce::Kind::mean, grouped, {2}), groups, x);
    };
    const auto parameter = [&](int input) { return by_channel(node_.inputs[input], shape(node_.inputs[input])[0], x); };
    const ValueId centred = apply(Function::subtract, x, mean_of(x));
    const ValueId variance = mean_of(apply(Function::multiply, centred, centred));
    const ValueId inverse =
        apply(Function::reciprocal, apply(Function::sqrt, apply(Function::add, variance, scalar(epsilon))));
    const ValueId scaled = apply(Function::multiply, centred, apply(Function::multiply, inverse, parameter(1)));
    return give(apply(Function::add, scaled, parameter(2)));
  }

  bool spell(const GroupNormalization& op) { return normalize_groups(x_, op.groups, op.epsilon); }

  bool spell(const InstanceNormalization& op) {
    // PyTorch exports a group norm as an instance norm of [N, groups, -1].
    const Dims given = shape(x_);
    const Dims before = shape(unshaped(x_));
    const bool was_grouped = before.size() > 2 && before[0] == given[0] && floor_mod(before[1], given[1]) == 0;
    return normalize_groups(was_grouped ? unshaped(x_) : x_, given[1], op.epsilon);
  }

  ValueId centred_over(const Shape& axes) {
    return apply(Function::subtract, x_, reduce(Reduce::Kind::mean, x_, axes));
  }
  ValueId mean_square(ValueId value, const Shape& axes) {
    return reduce(Reduce::Kind::mean, apply(Function::multiply, value, value), axes);
  }

  bool spell(const LayerNormalization& op) {
    const Shape axes = axes_from(op.axis, x_);
    if (!is_long(axes) || dtype(node_.inputs[1]) != dtype(x_)) return false;
    const ValueId centred = op.subtracts_mean ? centred_over(axes) : x_;
    const ValueId deviation =
        apply(Function::sqrt, apply(Function::add, mean_square(centred, axes), scalar(op.epsilon)));
    const ValueId scaled = apply(Function::multiply, apply(Function::divide, centred, deviation), node_.inputs[1]);
    return give(apply(Function::add, scaled, node_.input(2)));
  }

  bool spell(const MeanVarianceNormalization& op) {
    const Shape axes = op.axes.empty() ? row_major(rank(x_)) : normalize_axes(op.axes, rank(x_));
    const ValueId centred = centred_over(axes);
    if (!op.normalizes_variance) return give(centred);
    const ValueId deviation =
        apply(Function::add, apply(Function::sqrt, mean_square(centred, axes)), scalar(op.epsilon));
    return give(apply(Function::divide, centred, deviation));
  }

  bool spell(const LpNormalization& op) {
    const Shape axes = {normalize_axis(op.axis, rank(x_))};
    if (!is_long(axes)) return false;
    const ValueId norm = reduce(op.is_euclidean ? Reduce::Kind::l2 : Reduce::Kind::l1, x_, axes);
    // Zeros stay zeros.
    return give(apply(Function::divide, x_, apply(Function::max, norm, scalar(std::numeric_limits<float>::min()))));
  }

  bool spell(const Softmax& op) {
    const Shape axes = op.flattens ? axes_from(op.axis, x_) : Shape{normalize_axis(op.axis, rank(x_))};
    if (op.kind == Softmax::Kind::hardmax || !is_long(axes)) return false;
    const ValueId lowered = apply(Function::subtract, x_, reduce(Reduce::Kind::max, x_, axes));
    const ValueId weights = apply(Function::exp, lowered);
    const ValueId total = reduce(Reduce::Kind::sum, weights, axes);
    return give(op.kind == Softmax::Kind::softmax ? apply(Function::divide, weights, total)
                                                  : apply(Function::subtract, lowered, apply(Function::log, total)));
  }

  bool spell(const Split& op) {
    const auto lengths = op.lengths(module_.analysis.operands(node_));
    Expr start = 0;
    for (std::size_t i = 0; lengths && i < node_.outputs.size(); start += (*lengths)[i++])
      give(slice(x_, normalize_axis(op.axis, rank(x_)), start, (*lengths)[i]), i);
    return lengths.has_value();
  }

  bool spell(const Pad& op) {
    const auto axes = Pad::axes(module_.analysis.operands(node_));
    return axes && pad(op.mode, *axes, node_.input(2));
  }

  bool centre() {
    std::vector<Pad::Axis> axes;
    for (int64_t axis = 0; axis < rank(x_); ++axis) {
      const Expr added = result().shape[axis] - shape(x_)[axis];
      axes.push_back({truncating_div(added, 2), added - truncating_div(added, 2)});
    }
    return pad(Pad::Mode::constant, axes, absent);
  }

  /// Crops and wraps become Slices, and only the rest stays a Pad.
  bool pad(Pad::Mode mode, const std::vector<Pad::Axis>& axes, ValueId filling) {
    const auto kept = [&](int64_t axis) {
      return shape(x_)[axis] + min(axes[axis].before, 0) + min(axes[axis].after, 0);
    };
    for (int64_t axis = 0; axis < ssize(axes); ++axis) {
      if (always(less(kept(axis), 1))) return false;
    }
    ValueId value = x_;
    Dims pads(2 * axes.size());
    for (int64_t axis = 0; axis < ssize(axes); ++axis) {
      const Expr length = kept(axis);
      if (length != shape(value)[axis]) value = slice(value, axis, max(-axes[axis].before, 0), length);
      const Expr before = max(axes[axis].before, 0);
      const Expr after = max(axes[axis].after, 0);
      if (mode == Pad::Mode::wrap && before + after != 0 && always(less_equal(max(before, after), length))) {
        value = concat({slice(value, axis, length - before, before), value, slice(value, axis, 0, after)}, axis);
      } else {
        pads[axis] = before;
        pads[axes.size() + axis] = after;
      }
    }
    if (pads == Dims(pads.size())) return give(value);
    auto op = std::make_shared<Pad>();
    op->mode = mode;
    return give(add(node_.type, op, {value, list(pads), filling}, result()));
  }

  bool tile() {
    const auto is_spread = [](Expr from, Expr to) { return from == to || from == 1; };
    return std::ranges::equal(shape(x_), result().shape, is_spread) && give(expand(x_, result().shape));
  }

  bool fill() {
    Call call{{}, {Tensor(result().dtype, {})}};
    node_.op->run(call);
    // Not by `expand`, which would compute a constant at once.
    module_.graph.nodes.push_back({.type = node_.type,
                                   .name = node_.name,
                                   .op = std::make_shared<Expand>(),
                                   .inputs = {module_.add_constant("filling", call.output()), x_},
                                   .outputs = node_.outputs});
    return true;
  }

  /// CastLike never reads its second input.
  bool spell(const Cast& op) {
    if (op.to) return false;
    auto cast = std::make_shared<Cast>();
    cast->to = result().dtype;
    return give(add(node_.type, cast, {x_}, result()));
  }

  /// The means of the pieces must not be rounded before they are combined.
  bool spell(const Quantized& op) {
    const ValueId scale = input_at(node_, op.output_scale);
    if (dynamic_cast<const GlobalPool*>(op.inner.get()) == nullptr || op.channels_last || !op.activation.is_identity())
      return false;
    const Quantized::Operand& given = op.operands[0];
    if (given.role != Quantized::Role::quantized || input_at(node_, given.scale) == absent) return false;
    const ValueId reals =
        add(node_.type, std::make_shared<DequantizeLinear>(),
            {input_at(node_, given.value), input_at(node_, given.scale), input_at(node_, given.zero_point)},
            {DType::float32, shape(x_)});
    const ValueId pooled = add(node_.type, op.inner, {reals}, {DType::float32, result().shape});
    if (scale == absent) return give(pooled);
    return give(add(node_.type, std::make_shared<QuantizeLinear>(),
                    {pooled, scale, input_at(node_, op.output_zero_point)}, result()));
  }

  /// The least and the greatest element alone give the same scale and zero point as all do.
  bool quantize_dynamically() {
    const auto extreme = [&](Reduce::Kind kind) { return reshape(reduce(kind, x_, row_major(rank(x_))), {1}); };
    Node choice = node_;
    choice.inputs = {concat({extreme(Reduce::Kind::min), extreme(Reduce::Kind::max)}, 0)};
    choice.outputs = {module_.add_value(node_.name + "/extremes", {DType::uint8, {2}}),
                      module_.add_value(node_.name + "/scale", {DType::float32}),
                      module_.add_value(node_.name + "/zero_point", {DType::uint8})};
    module_.graph.nodes.push_back(choice);
    const ValueId bytes = add(node_.type, std::make_shared<QuantizeLinear>(),
                              {x_, choice.outputs[1], choice.outputs[2]}, {DType::uint8, shape(x_)});
    return give(bytes) && give(choice.outputs[1], 1) && give(choice.outputs[2], 2);
  }

  Module& module_;
  const Node& node_;
  Unshaped& unshaped_;
  const ValueId x_;
};

}  // namespace

void spell_out(Module& module) {
  Unshaped unshaped;
  for (const Node& node : std::exchange(module.graph.nodes, {})) {
    if (!Speller(module, node, unshaped).spell()) module.graph.nodes.push_back(node);
  }
}

}  // namespace anysize::tiling
