#include "tiling/locality.h"

#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/indexing.h"
#include "lower/view.h"
#include "ops/cast.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/depth_to_space.h"
#include "ops/expand.h"
#include "ops/fused_attention.h"
#include "ops/gather.h"
#include "ops/grid_sample.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/ranking.h"
#include "ops/reduce.h"
#include "ops/rescaling.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "passes/quantization.h"

namespace anysize::tiling {
namespace {

using Kind = Access::Kind;

/// With fewer elements for each result, the partial results would take about as much memory as the input.
constexpr int64_t fewest_reduced = 32;

int64_t number(Expr expr) { return expr.constant().value(); }

std::optional<Combination> combination_of(Reduce::Kind kind, DType dtype) {
  using Of = Combination::Kind;
  switch (kind) {
    case Reduce::Kind::sum:
    case Reduce::Kind::l1:
    case Reduce::Kind::sum_square: return Combination{Of::sum};
    case Reduce::Kind::max: return Combination{Of::max};
    case Reduce::Kind::min: return Combination{Of::min};
    case Reduce::Kind::prod: return Combination{Of::product};
    // A piece's sum may be negative, and so have no logarithm.
    case Reduce::Kind::log_sum: return std::nullopt;
    default: break;
  }
  // Integers would be rounded in each piece.
  if (!is_float(dtype)) return std::nullopt;
  return Combination{kind == Reduce::Kind::mean ? Of::mean : kind == Reduce::Kind::l2 ? Of::norm : Of::log_sum_exp};
}

/// It sees a Quantized as the operator inside it, whose inputs are called operands here.
class LocalityRules {
 public:
  LocalityRules(const Node& node, const Module& module) : node_(node), module_(module), op_(node.op.get()) {
    for (const ValueId input : node.inputs) {
      std::vector<Access>& axes = result_.inputs.emplace_back();
      for (const int64_t length : shape_of(input)) axes.push_back({.length = length});
    }
    result_.space = shape_of(node.outputs[0]);
    rank_ = ssize(result_.space);
    result_.splits.resize(rank_, true);
    result_.nesting = row_major(rank_);
    places_ = row_major(ssize(node.inputs));
  }

  Locality find() && {
    if (!is_ordinary() || !unwrap() || !apply_rule()) std::fill(result_.splits.begin(), result_.splits.end(), false);
    for (std::vector<Access>& axes : result_.inputs) {
      for (Access& access : axes) {
        if (access.kind != Kind::whole && !result_.splits[access.output_axis]) access = {.length = access.length};
      }
    }
    return std::move(result_);
  }

 private:
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op_);
  }
  Shape shape_of(ValueId value) const {
    return value == absent ? Shape() : to_shape(module_.fact(value).shape).value();
  }
  ValueId operand(int64_t index) const { return index < ssize(places_) ? input_at(node_, places_[index]) : absent; }
  Shape shape(int64_t index) const { return shape_of(operand(index)); }
  int64_t rank(int64_t index) const { return ssize(shape(index)); }
  bool is_quantized() const { return op_ != node_.op.get(); }

  Operands operands() const {
    std::vector<const Fact*> facts;
    for (int64_t i = 0; i < ssize(places_); ++i)
      facts.push_back(operand(i) == absent ? nullptr : &module_.fact(operand(i)));
    return Operands(std::move(facts));
  }

  /// Whether it has one output, and no empty tensor to work on.
  bool is_ordinary() const {
    const auto is_empty = [&](ValueId value) {
      return !module_.constant(value) && element_count(shape_of(value)) == 0;
    };
    return node_.outputs[0] != absent && !is_empty(node_.outputs[0]) && std::ranges::none_of(node_.inputs, is_empty) &&
           std::all_of(node_.outputs.begin() + 1, node_.outputs.end(), [](ValueId value) { return value == absent; });
  }

  bool unwrap() {
    const auto* quantized = as<Quantized>();
    if (quantized == nullptr) return true;
    const auto is_single = [&](int64_t place) { return element_count(shape_of(input_at(node_, place))) == 1; };
    places_.clear();
    bool is_local = !quantized->channels_last && is_single(quantized->output_scale);
    for (const Quantized::Operand& each : quantized->operands_of(module_.analysis.operands(node_))) {
      places_.push_back(each.value);
      const bool are_weights = places_.size() > 1 && module_.constant(input_at(node_, each.value));
      is_local &= each.role != Quantized::Role::dynamic &&
                  (are_weights || (is_single(each.scale) && is_single(each.zero_point)));
      if (are_weights && !(is_single(each.scale) && is_single(each.zero_point))) has_scales_by_channel_ = true;
    }
    op_ = quantized->inner.get();
    const bool packs_weights = as<Convolution>() != nullptr || as<MatMul>() != nullptr || as<Gemm>() != nullptr;
    return is_local && (packs_weights || !has_scales_by_channel_) && as<Slice>() == nullptr && as<Pad>() == nullptr;
  }

  // The words in which the rules are written.

  void reads(int64_t index, int64_t axis, int64_t output_axis, Access access = {.kind = Kind::same}) {
    Access& place = result_.inputs[places_[index]][axis];
    access.output_axis = output_axis;
    access.length = place.length;
    place = access;
  }

  /// NumPy's broadcasting, for all of an operand's axes but the last `skipped`.
  void broadcasts(int64_t index, int64_t skipped = 0) {
    const Shape given = shape(index);
    for (int64_t axis = 0; axis < ssize(given) - skipped; ++axis) {
      const int64_t output_axis = axis + rank_ - ssize(given);
      if (output_axis >= 0 && given[axis] == result_.space[output_axis]) reads(index, axis, output_axis);
    }
  }

  void keeps_whole(int64_t axis) { result_.splits[normalize_axis(axis, rank_)] = false; }

  /// The output has the shape of operand 0, and mixes elements only along the axes from `first` to `last`.
  bool mixes(int64_t first, int64_t last) {
    broadcasts(0);
    for (int64_t axis = normalize_axis(first, rank_); axis <= normalize_axis(last, rank_); ++axis) keeps_whole(axis);
    return true;
  }

  int64_t add_reduced_axis(int64_t length) {
    result_.space.push_back(length);
    result_.splits.push_back(true);
    return ssize(result_.space) - 1;
  }

  bool reduces(const std::vector<int64_t>& axes, bool keeps_axes, std::optional<Combination> combination) {
    if (is_quantized() || element_count(shape(0)) / element_count(result_.space) < fewest_reduced) combination.reset();
    result_.combination = combination.value_or(Combination());
    result_.nesting.clear();
    const Shape given = shape(0);
    for (int64_t axis = 0, output_axis = 0; axis < ssize(given); ++axis) {
      const bool is_reduced = std::ranges::count(axes, axis) > 0;
      if (!is_reduced || combination) {
        result_.nesting.push_back(is_reduced ? add_reduced_axis(given[axis]) : output_axis);
        reads(0, axis, result_.nesting.back());
      }
      if (!is_reduced || keeps_axes) ++output_axis;
    }
    return true;
  }

  bool slides(const std::vector<WindowAxis>& axes, bool is_transposed) {
    reads(0, 0, 0);
    for (int64_t axis = 2; axis < rank_; ++axis) {
      const WindowAxis& window = axes[axis - 2];
      Access access{.kind = is_transposed ? Kind::transposed : Kind::window,
                    .stride = window.stride,
                    .extent = window.extent(),
                    .pad_before = number(window.pad_before),
                    .pad_after = number(window.pad_after)};
      if (access.extent == access.stride && access.pad_before == 0 && access.pad_after == 0) {
        if (is_transposed) access = {.kind = Kind::scaled, .block = window.stride};
        if (window.stride == 1) access = {.kind = Kind::same};
      }
      reads(0, axis, axis, access);
      result_.sides.push_back(axis);
    }
    return true;
  }

  // The rules.

  bool apply_rule() {
    if (as<Elementwise>() != nullptr || as<Cast>() != nullptr || as<Expand>() != nullptr) {
      for (int64_t i = 0; i < (as<Elementwise>() != nullptr ? ssize(places_) : 1); ++i) broadcasts(i);
      return true;
    }
    if (as<Reshaping>() != nullptr) return reshape();
    if (as<Slice>() != nullptr) return slice();
    if (as<Tile>() != nullptr) return tile();
    if (as<FusedAttention>() != nullptr) return attention();
    if (as<GridSample>() != nullptr) return grid_sample();
    if (as<LocalResponseNormalization>() != nullptr) return mixes(1, 1);
    if (node_.type == "CumSum" || node_.type == "CumProd") return running_total();
    return apply_first_of<Convolution, Pool, GlobalPool, Reduce, ArgExtreme, Resize, Pad, Concat, Transpose,
                          DepthToSpace, MatMul, Gemm, Gather, Softmax, LayerNormalization, BatchNormalization,
                          LpNormalization, QuantizeLinear, DequantizeLinear>();
  }

  template <class... Ops>
  bool apply_first_of() {
    return ((as<Ops>() != nullptr && rule(*as<Ops>())) || ...);
  }

  bool rule(const Convolution& op) {
    broadcasts(Convolution::residual_input);
    keeps_whole(1);
    return slides(op.axes(operands()), as<ConvTranspose>() != nullptr);
  }

  bool rule(const Pool& op) {
    reads(0, 1, 1);
    return slides(op.axes(operands()), false);
  }

  bool rule(const GlobalPool& op) {
    using Of = Combination::Kind;
    const Order axes = row_major(rank_);
    const Of kind = op.kind == PoolKind::max ? Of::max : op.kind == PoolKind::average ? Of::mean : Of::norm;
    return reduces({axes.begin() + 2, axes.end()}, true, Combination{kind, static_cast<double>(op.p)});
  }

  bool rule(const Reduce& op) {
    const auto axes = op.axes(operands());
    return axes && reduces(*axes, op.keepdims, combination_of(op.kind, operands().dtype(0)));
  }

  bool rule(const ArgExtreme& op) { return reduces({normalize_axis(op.axis, rank(0))}, op.keepdims, std::nullopt); }

  bool rule(const Resize& op) {
    for (const int64_t list : {Resize::roi_input, Resize::scales_input, Resize::sizes_input}) {
      if (operand(list) != absent && !module_.constant(operand(list))) return false;
    }
    const auto listed = [&]<class T>(int64_t list, T /*type*/) {
      return operand(list) == absent ? std::vector<T>() : read_as<T>(module_.constant(operand(list)));
    };
    for (int64_t axis = 0; axis < rank_; ++axis) {
      const AxisSampling sampling =
          op.sampling(axis, shape(0), result_.space, listed(Resize::scales_input, 0.0F),
                      listed(Resize::sizes_input, int64_t{0}), listed(Resize::roi_input, 0.0F));
      reads(0, axis, axis, {.kind = sampling.is_copy ? Kind::same : Kind::resampled, .sampling = sampling});
      if (!sampling.is_copy) result_.sides.push_back(axis);
    }
    return true;
  }

  bool rule(const Pad& op) {
    const auto axes = Pad::axes(operands());
    for (int64_t axis = 0; axes && axis < rank_; ++axis) {
      const int64_t before = number((*axes)[axis].before);
      const int64_t after = number((*axes)[axis].after);
      const int64_t needed = op.mode == Pad::Mode::reflect ? std::max(before, after) + 1 : 1;
      if (before == 0 && after == 0) {
        reads(0, axis, axis);
      } else if (std::min(before, after) < 0 || op.mode == Pad::Mode::wrap || needed > shape(0)[axis]) {
        keeps_whole(axis);
      } else {
        reads(0, axis, axis, {.kind = Kind::padded, .extent = needed, .pad_before = before, .pad_after = after});
      }
    }
    return axes.has_value();
  }

  bool rule(const Concat& op) {
    const int64_t axis = normalize_axis(op.axis, rank_);
    int64_t start = 0;
    for (int64_t i = 0; i < ssize(places_); ++i) {
      if (operand(i) == absent) continue;
      broadcasts(i);
      reads(i, axis, axis, {.kind = Kind::joined, .pad_before = start});
      start += shape(i)[axis];
    }
    return true;
  }

  bool rule(const Transpose& op) {
    const Shape order = op.permutation(rank_);
    for (int64_t axis = 0; axis < rank_; ++axis) reads(0, order[axis], axis);
    return true;
  }

  bool rule(const DepthToSpace& op) {
    reads(0, 0, 0);
    keeps_whole(1);
    for (const int64_t axis : {2, 3}) {
      reads(0, axis, axis,
            {.kind = Kind::scaled, .stride = op.to_space ? 1 : op.block, .block = op.to_space ? op.block : 1});
    }
    return true;
  }

  bool rule(const MatMul& op) {
    if (rank(0) < 2 || rank(1) < 2) return false;
    broadcasts(0, 1);
    broadcasts(1, 2);
    reads(1, rank(1) - 1, rank_ - 1);
    broadcasts(MatMul::bias_input);
    broadcasts(MatMul::residual_input);
    if (module_.constant(operand(1))) keeps_whole(-1);
    // Over pixels, as in channel attention and Gram matrices, it is a sum like any other.
    const bool is_linear = !op.activation.function && op.activation.shift == 0 &&
                           operand(MatMul::bias_input) == absent && operand(MatMul::residual_input) == absent;
    const bool is_deep = shape(0).back() >= std::max({fewest_reduced, shape(0).end()[-2], shape(1).back()});
    if (is_linear && is_deep && !is_quantized() && !module_.constant(operand(1))) {
      result_.nesting.push_back(add_reduced_axis(shape(0).back()));
      reads(0, rank(0) - 1, result_.nesting.back());
      reads(1, rank(1) - 2, result_.nesting.back());
    }
    return true;
  }

  bool rule(const Gemm& op) {
    if (rank(0) != 2) return false;
    reads(0, op.transpose_a ? 1 : 0, 0);
    broadcasts(2);
    keeps_whole(1);
    return true;
  }

  bool rule(const Gather& op) {
    const int64_t picked = normalize_axis(op.axis, rank(0));
    for (int64_t axis = 0; axis < rank(0); ++axis) {
      if (axis != picked) reads(0, axis, axis < picked ? axis : axis + rank(1) - 1);
    }
    for (int64_t axis = 0; axis < rank(1); ++axis) reads(1, axis, picked + axis);
    return true;
  }

  bool rule(const Softmax& op) { return mixes(op.axis, op.flattens ? -1 : op.axis); }
  bool rule(const LpNormalization& op) { return mixes(op.axis, op.axis); }
  bool rule(const BatchNormalization& op) { return !op.training && rank_ > 1 && rank(1) == 1 && mixes(1, 1); }
  bool rule(const QuantizeLinear& op) { return quantizes(op.granularity); }
  bool rule(const DequantizeLinear& op) { return quantizes(op.granularity); }

  bool rule(const LayerNormalization& op) {
    broadcasts(1);
    broadcasts(2);
    return mixes(op.axis, -1);
  }

  bool quantizes(const Granularity& granularity) {
    broadcasts(0);
    if (element_count(shape(1)) > 1) keeps_whole(granularity.axis);
    return granularity.block_size == 0;
  }

  bool running_total() {
    const auto axis = operands().constant_ints(1);
    return axis && mixes(axis->front(), axis->front());
  }

  /// Of each run of axes that holds the same elements on both sides, the outermost can be cut.
  bool reshape() {
    const Shape from = shape(0);
    const Shape to = result_.space;
    for (int64_t i = 0, j = 0;;) {
      while (i < ssize(from) && from[i] == 1) ++i;
      while (j < rank_ && to[j] == 1) ++j;
      if (j == rank_) return true;
      const int64_t axis = i;
      const int64_t output_axis = j;
      for (int64_t read = from[i++], written = to[j++]; read != written;) {
        if (read < written) {
          read *= from[i++];
        } else {
          keeps_whole(j);
          written *= to[j++];
        }
      }
      const int64_t blocks = std::gcd(from[axis], to[output_axis]);
      reads(0, axis, output_axis,
            {.kind = Kind::scaled, .stride = from[axis] / blocks, .block = to[output_axis] / blocks});
    }
  }

  bool slice() {
    const auto axes = Slice::axes(operands());
    for (int64_t axis = 0; axes && axis < rank_; ++axis) {
      const auto& [start, length, step] = (*axes)[axis];
      const bool takes_all = start == 0 && step == 1 && length == shape(0)[axis];
      reads(0, axis, axis,
            {.kind = takes_all ? Kind::same : Kind::sliced,
             .stride = length == 1 ? 1 : step,
             .pad_before = -number(start)});
    }
    return axes.has_value();
  }

  bool tile() {
    broadcasts(0);
    for (int64_t axis = 0; axis < rank_; ++axis) {
      if (shape(0)[axis] != result_.space[axis]) keeps_whole(axis);
    }
    return true;
  }

  bool attention() {
    for (int64_t i = 0; i < ssize(places_); ++i) broadcasts(i, i == 1 || i == 2 ? 2 : 1);
    keeps_whole(-1);
    return true;
  }

  bool grid_sample() {
    reads(0, 0, 0);
    reads(1, 0, 0);
    keeps_whole(1);
    for (int64_t axis = 2; axis < rank_; ++axis) reads(1, axis - 1, axis);
    return true;
  }

  const Node& node_;
  const Module& module_;
  const Op* op_;
  /// Where each operand is among the node's inputs.
  std::vector<int64_t> places_;
  bool has_scales_by_channel_ = false;
  /// Of the output.
  int64_t rank_ = 0;
  Locality result_;
};

}  // namespace

Locality locality_of(const Node& node, const Module& module) { return LocalityRules(node, module).find(); }

}  // namespace anysize::tiling
