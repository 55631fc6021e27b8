#include "tiling/part_module.h"

#include <algorithm>
#include <map>
#include <utility>

#include "lower/view.h"
#include "ops/compose.h"
#include "ops/pad.h"
#include "ops/quantized.h"
#include "ops/resize.h"
#include "ops/slice.h"
#include "ops/window_pieces.h"
#include "passes/node_writer.h"

namespace anysize::tiling {
namespace {

/// A box, with a formula for each length. A length that is a number has the same range in all tiles. Other ranges are
/// equal in all tiles where their formulas are.
struct Piece {
  const Box* box = nullptr;
  Dims lengths;

  const Range& range(std::size_t axis) const { return (*box)[axis]; }
};

class PartWriter {
 public:
  PartWriter(const SizedModel& model, const Part& part, const Regions& regions, SizePool& pool)
      : model_(model), part_(part), regions_(regions), pool_(pool) {}

  PartModule write() && {
    // Lengths get their formulas from the results backwards, as ranges get their numbers.
    for (const ValueId result : part_.results) needs_[result].push_back(shares_[result] = share_of(result));
    std::for_each(part_.nodes.rbegin(), part_.nodes.rend(), [&](int node) { find_reads(node); });

    for (const ValueId source : part_.sources) write_source(source);
    for (const int node : part_.nodes) write_node(node);
    for (const ValueId result : part_.results) {
      const Node& producer = model_.node(model_.values[result].producer);
      const ValueId share = crop(result, shares_.at(result), producer);
      module_.graph.outputs.push_back(
          NodeWriter(module_, producer).transpose(share, model_.values[result].stored_order));
    }
    return {std::move(module_), std::move(symbols_)};
  }

 private:
  /// A symbol, unless it `varies` not.
  Expr number(bool varies, Interval range, TileSymbol symbol) {
    if (!varies || range.min == range.max) return symbol.value();
    symbols_.push_back(std::move(symbol));
    return pool_.add_symbol({.name = "t" + std::to_string(symbols_.size()), .range = range});
  }

  /// For a range that varies, along this axis of a value. It is `least` plus a multiple of `unit`.
  Expr length_of(const Range& range, ValueId value, std::size_t axis, int64_t least = 1, int64_t unit = 1) {
    const int64_t longest = regions_.space_of(value)[axis];
    const Shape& typical = model_.values[value].typical;
    const auto count = [least, unit](int64_t length) { return std::max<int64_t>(length - least, 0) / unit; };
    return least + unit * number(true, {0, count(longest)},
                                 {[&range, count] { return count(range.size()); },
                                  count(axis < typical.size() ? typical[axis] : longest)});
  }

  Expr offset(bool varies, std::function<int64_t()> value) {
    return number(varies, {0, Interval::highest}, {.value = std::move(value), .is_size = false});
  }

  Piece share_of(ValueId result) {
    Piece share{&regions_.share(result), to_dims(regions_.space_of(result))};
    for (const int64_t axis : regions_.grid_axes(result))
      share.lengths[axis] = length_of(share.range(axis), result, axis);
    return share;
  }

  /// The access by which a node may widen this axis of its output.
  const Access* widening(int node, std::size_t axis) const {
    const auto& inputs = model_.nodes[node].locality.inputs;
    if (inputs.empty()) return nullptr;
    const auto found = std::ranges::find_if(
        inputs[0], [&](const Access& each) { return std::cmp_equal(each.output_axis, axis) && each.may_widen(); });
    return found != inputs[0].end() ? &*found : nullptr;
  }

  /// What is held of a value, once all that is needed of it is known. `node` computes it, or is -1.
  const Piece& hold(ValueId value, int node) {
    Piece& held = held_[value] = {&regions_.held(value)};
    for (std::size_t axis = 0; axis < held.box->size(); ++axis) {
      Dims needed;
      for (const Piece& need : needs_[value]) {
        if (axis < need.lengths.size()) needed.push_back(need.lengths[axis]);
      }
      const Access* widens = node >= 0 ? widening(node, axis) : nullptr;
      if (!regions_.is_cut(value, axis) || to_shape(needed)) {
        held.lengths.emplace_back(held.range(axis).size());
      } else if (widens != nullptr) {
        held.lengths.push_back(length_of(held.range(axis), value, axis, widens->block, widens->block));
      } else if (needed == Dims(needed.size(), needed[0])) {
        held.lengths.push_back(needed[0]);
      } else {
        held.lengths.push_back(length_of(held.range(axis), value, axis, node >= 0 ? 1 : 0));
      }
    }
    return held;
  }

  void find_reads(int index) {
    const Node& node = model_.node(index);
    for (const ValueId output : node.outputs) {
      if (output != absent) hold(output, index);
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      Piece& read = reads_[{index, i}] = {&regions_.read(index, i)};
      for (const Access& access : model_.nodes[index].locality.inputs[i]) {
        const std::size_t axis = read.lengths.size();
        const Expr computed =
            access.kind == Access::Kind::whole ? 0 : held_.at(node.outputs[0]).lengths[access.output_axis];
        if (computed.is_constant()) {
          read.lengths.emplace_back(read.range(axis).size());
        } else if (access.kind == Access::Kind::same) {
          read.lengths.push_back(computed);
        } else if (access.kind == Access::Kind::scaled) {
          read.lengths.push_back(floor_div(computed, access.block) * access.stride);
        } else {
          const int64_t least = access.kind == Access::Kind::joined   ? 0
                                : access.kind == Access::Kind::padded ? access.extent
                                                                      : 1;
          read.lengths.push_back(length_of(read.range(axis), node.inputs[i], axis, least));
        }
      }
      if (node.inputs[i] != absent) needs_[node.inputs[i]].push_back(read);
    }
  }

  ValueId add_value(ValueId value, Dims lengths) {
    lengths.resize(model_.values[value].shape.size());
    return module_.add_value(model_.module.graph.values[value].name, {model_.dtype(value), std::move(lengths)});
  }

  void write_source(ValueId source) {
    const Shape& order = model_.values[source].stored_order;
    module_.graph.inputs.push_back(add_value(source, reordered(hold(source, -1).lengths, order)));
    Shape inverse(order.size());
    for (int64_t axis = 0; axis < ssize(order); ++axis) inverse[order[axis]] = axis;
    const Node origin{.name = model_.module.graph.values[source].name};
    renamed_[source] = NodeWriter(module_, origin).transpose(module_.graph.inputs.back(), inverse);
  }

  /// The value in the new module that is just this piece of `value`.
  ValueId crop(ValueId value, const Piece& wanted, const Node& reader) {
    if (!renamed_.contains(value)) {
      renamed_[value] = module_.add_constant(model_.module.graph.values[value].name, model_.module.constant(value));
      hold(value, -1);
    }
    const Piece& held = held_.at(value);
    Dims shape = module_.fact(renamed_.at(value)).shape;
    Dims starts;
    Dims ends;
    Dims axes;
    for (int64_t axis = 0; axis < ssize(shape); ++axis) {
      const Range& inner = wanted.range(axis);
      const Range& outer = held.range(axis);
      const Expr length = wanted.lengths[axis];
      if (length == shape[axis]) continue;
      // A length that never changes may still start anywhere, unless it is all that there is.
      starts.push_back(offset(!part_.is_whole && (varies(wanted, axis) || varies(held, axis)),
                              [&inner, &outer] { return inner.size() == 0 ? 0 : inner.begin - outer.begin; }));
      ends.push_back(starts.back() + length);
      axes.emplace_back(axis);
      shape[axis] = length;
    }
    if (axes.empty()) return renamed_.at(value);
    std::vector<ValueId> inputs = {renamed_.at(value), sizes(starts), sizes(ends), sizes(axes)};
    return NodeWriter(module_, reader)
        .add("Slice", std::make_shared<Slice>(), std::move(inputs), {model_.dtype(value), shape});
  }

  static bool varies(const Piece& piece, std::size_t axis) { return !piece.lengths[axis].is_constant(); }
  ValueId sizes(const Dims& numbers) { return module_.add_sizes("sizes", numbers); }

  void write_node(int index) {
    Node node = model_.node(index);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != absent) node.inputs[i] = crop(node.inputs[i], reads_.at({index, i}), node);
    }
    if (!part_.is_whole && !node.inputs.empty()) adapt(index, node);
    for (ValueId& output : node.outputs) {
      if (output != absent) output = renamed_[output] = add_value(output, held_.at(output).lengths);
    }
    module_.graph.nodes.push_back(std::move(node));
  }

  /// One axis of a node's first input and of its output.
  struct Axis {
    const Access& access;
    const Range& input;
    const Range& output;
    Expr input_length;
    Expr output_length;

    bool varies() const { return !output_length.is_constant(); }
  };

  /// Most operators do to a piece what they do to the whole. The others must be told where it lies.
  void adapt(int index, Node& node) {
    const std::vector<Access>& accesses = model_.nodes[index].locality.inputs[0];
    const auto is_whole = [](const Access& access) { return access.kind == Access::Kind::whole; };
    const auto* quantized = op_as<Quantized>(node);
    const auto* resize = dynamic_cast<const Resize*>(quantized != nullptr ? quantized->inner.get() : node.op.get());
    const bool has_places = resize != nullptr || window_of(*node.op) != nullptr || op_as<Pad>(node) != nullptr ||
                            op_as<Slice>(node) != nullptr;
    if (!has_places || std::ranges::all_of(accesses, is_whole)) return;

    const Piece& input = reads_.at({index, 0});
    const Piece& output = held_.at(node.outputs[0]);
    std::vector<Axis> axes;
    for (std::size_t a = 0; a < accesses.size(); ++a)
      axes.push_back({accesses[a], input.range(a), output.range(a), input.lengths[a], output.lengths[a]});
    if (resize != nullptr) return adapt_resize(*resize, axes, node);
    if (op_as<Slice>(node) != nullptr) return adapt_slice(axes, node);
    if (op_as<Pad>(node) != nullptr)
      return adapt_pad(Pad::axes(model_.module.analysis.operands(model_.node(index))).value(), axes, node);
    std::vector<std::optional<WindowPiece>> pieces;
    for (std::size_t a = 2; a < axes.size(); ++a) pieces.emplace_back(window_piece(axes[a]));
    node.op = with_pieces(*node.op, std::move(pieces));
  }

  /// How far a window or a Pad reaches past each end of its piece.
  Pad::Axis pads_of(const Axis& axis) {
    const Access& access = axis.access;
    const Range& input = axis.input;
    const Range& output = axis.output;
    const int64_t extent = access.kind == Access::Kind::window ? access.extent : 1;
    const auto before = [&] { return input.begin - (output.begin * access.stride - access.pad_before); };
    const auto after = [&, extent] {
      const int64_t end = (output.end - 1) * access.stride - access.pad_before + extent;
      return std::clamp<int64_t>(end - input.end, 0, access.pad_after);
    };
    return {number(axis.varies(), {0, access.pad_before}, {before, access.pad_before}),
            number(axis.varies(), {0, access.pad_after}, {after, access.pad_after})};
  }

  WindowPiece window_piece(const Axis& axis) {
    const Access& access = axis.access;
    if (access.kind == Access::Kind::window) {
      const auto [before, after] = pads_of(axis);
      return {before, after, axis.output_length};
    }
    if (access.kind != Access::Kind::transposed) return {0, 0, axis.output_length};
    const auto cropped = [&access, &input = axis.input, &output = axis.output] {
      return output.begin + access.pad_before - input.begin * access.stride;
    };
    const Expr before = number(axis.varies(), {0, Interval::highest}, {cropped, access.pad_before});
    return {before, (axis.input_length - 1) * access.stride + access.extent - before - axis.output_length,
            axis.output_length};
  }

  void adapt_pad(const std::vector<Pad::Axis>& whole, const std::vector<Axis>& axes, Node& node) {
    Dims pads(2 * axes.size());
    for (std::size_t a = 0; a < axes.size(); ++a) {
      const Pad::Axis own = axes[a].access.kind == Access::Kind::padded ? pads_of(axes[a]) : whole[a];
      pads[a] = own.before;
      pads[axes.size() + a] = own.after;
    }
    node.inputs = {node.inputs[0], sizes(pads), node.input(2)};
  }

  /// The piece runs from the first element that is taken to the last, so only the steps are left.
  void adapt_slice(const std::vector<Axis>& axes, Node& node) {
    Dims starts;
    Dims ends;
    Dims steps;
    for (const Axis& axis : axes) {
      const bool is_reversed = axis.access.stride < 0;
      starts.emplace_back(is_reversed ? -1 : 0);
      ends.emplace_back(is_reversed ? Interval::lowest : Interval::highest);
      steps.emplace_back(axis.access.stride);
    }
    node.inputs = {node.inputs[0], sizes(starts), sizes(ends), absent, sizes(steps)};
  }

  void adapt_resize(const Resize& original, const std::vector<Axis>& axes, Node& node) {
    auto resize = std::make_shared<Resize>(original);
    Dims starts;
    for (const Axis& axis : axes) {
      resize->whole.push_back(axis.access.sampling);
      for (const Range* range : {&axis.input, &axis.output})
        starts.push_back(offset(axis.varies(), [range] { return range->begin; }));
    }
    if (const auto* wrapper = op_as<Quantized>(node)) {
      auto quantized = std::make_shared<Quantized>(*wrapper);
      quantized->inner = resize;
      quantized->operands = {wrapper->operands[0], {}, {}, {.value = ssize(node.inputs)}};
      node.inputs.push_back(sizes(starts));
      node.op = quantized;
    } else {
      node.inputs = {node.inputs[0], absent, absent, sizes(starts)};
      node.op = resize;
    }
  }

  const SizedModel& model_;
  const Part& part_;
  const Regions& regions_;
  SizePool& pool_;
  Module module_;
  std::vector<TileSymbol> symbols_;
  // By value of the model.
  std::map<ValueId, Piece> shares_;
  std::map<ValueId, std::vector<Piece>> needs_;
  std::map<ValueId, Piece> held_;
  std::map<ValueId, ValueId> renamed_;
  /// By node and input.
  std::map<std::pair<int, std::size_t>, Piece> reads_;
};

}  // namespace

PartModule make_part_module(const SizedModel& model, const Part& part, const Regions& regions, SizePool& pool) {
  return PartWriter(model, part, regions, pool).write();
}

}  // namespace anysize::tiling
