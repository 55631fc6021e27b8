#include "cpu/reduce.h"

#include <limits>

#include "cpu/formula.h"
#include "cpu/loop_nest.h"
#include "cpu/lower.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace anysize::cpu {
namespace {

/// From [outer, along, inner] to a dense [outer, inner].
class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Machine& machine, Reduction kind, bool average)
      : machine_(machine), kind_(kind), average_(average) {}

  std::string name() const override { return "reduce"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    const auto shape = launch.inputs[0].shape;
    return chunk_count(shape) > 1 ? shape[0] * chunk_count(shape) * shape[2] * sizeof(float) : 0;
  }

  void run(const Launch& launch) const override {
    const Array& input = launch.inputs[0];
    const int64_t outer = input.shape[0];
    const int64_t along = input.shape[1];
    const int64_t inner = input.shape[2];
    const float scale = average_ ? 1 / static_cast<float>(along) : 1;
    float* output = launch.outputs[0].as<float>();
    if (along == 0) return static_cast<void>(std::fill_n(output, outer * inner, of_nothing()));

    const Kernels& simd = machine_.simd;
    const bool by_rows = inner == 1 && input.strides[1] == 1;
    const int64_t chunks = chunk_count(input.shape);
    const double cycles = static_cast<double>(outer * along * inner) / 6;
    const Source slabs = {input.as<float>(), input.strides[0]};
    if (by_rows && chunks == 1) {
      return machine_.split(outer, cycles + 20 * static_cast<double>(outer), [&](Range rows, int /*thread*/) {
        simd.reduce_rows(kind_, {slabs[rows.begin], slabs.stride}, scale, output + rows.begin, rows.size(), along);
      });
    }

    float* partial = chunks > 1 ? reinterpret_cast<float*>(launch.scratch) : output;
    const int64_t strips = ceil_div(inner, strip_width);
    machine_.split(outer * chunks * strips, cycles, [&](Range units, int /*thread*/) {
      for (int64_t unit = units.begin; unit < units.end; ++unit) {
        const Range chunk = Range{0, along}.part(unit / strips % chunks, chunks);
        const Range strip = Range{0, inner}.part(unit % strips, strips, simd.lanes);
        const Source from = {slabs[unit / strips / chunks] + chunk.begin * input.strides[1] + strip.begin,
                             input.strides[1]};
        float* to = partial + unit / strips * inner + strip.begin;
        by_rows ? simd.reduce_rows(kind_, from, 1, to, 1, chunk.size())
                : simd.reduce_columns(kind_, from, chunks > 1 ? 1 : scale, to, chunk.size(), strip.size());
      }
    });
    for (int64_t slab = 0; chunks > 1 && slab < outer; ++slab) {
      simd.reduce_columns(kind_ == Reduction::sum_of_squares ? Reduction::sum : kind_,
                          {partial + slab * chunks * inner, inner}, scale, output + slab * inner, chunks, inner);
    }
  }

 private:
  static constexpr int64_t strip_width = 2048;

  /// A long sum is taken in chunks, which threads can share and which round less. Their number depends on the shape
  /// alone, so the result is the same on any number of threads.
  static int64_t chunk_count(std::span<const int64_t> shape) {
    return std::max<int64_t>(1, shape[1] / std::max<int64_t>(32, (16 << 10) / shape[2]));
  }

  float of_nothing() const {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    if (average_) return std::numeric_limits<float>::quiet_NaN();
    return kind_ == Reduction::max ? -infinity : kind_ == Reduction::min ? infinity : 0;
  }

  const Machine& machine_;
  Reduction kind_;
  bool average_;
};

struct Recipe {
  std::vector<int64_t> axes;
  Reduction kind = Reduction::sum;
  bool average = false;
  bool takes_root = false;
};

std::optional<Recipe> recipe_for(const Node& node, const Operands& operands) {
  if (const auto* pool = op_as<GlobalPool>(node); pool != nullptr && pool->kind != PoolKind::lp) {
    const Order axes = row_major(operands.rank(0));
    const bool is_max = pool->kind == PoolKind::max;
    return Recipe{{axes.begin() + 2, axes.end()}, is_max ? Reduction::max : Reduction::sum, !is_max};
  }
  const auto* op = op_as<Reduce>(node);
  const auto axes = op != nullptr ? op->axes(operands) : std::nullopt;
  if (!axes) return std::nullopt;
  switch (op->kind) {
    case Reduce::Kind::sum: return Recipe{*axes};
    case Reduce::Kind::mean: return Recipe{*axes, Reduction::sum, true};
    case Reduce::Kind::max: return Recipe{*axes, Reduction::max};
    case Reduce::Kind::min: return Recipe{*axes, Reduction::min};
    case Reduce::Kind::sum_square: return Recipe{*axes, Reduction::sum_of_squares};
    case Reduce::Kind::l2: return Recipe{*axes, Reduction::sum_of_squares, false, true};
    default: return std::nullopt;
  }
}

}  // namespace

Fibres fibres_of(const View& source, const std::vector<int64_t>& axes, Lowering& lowering) {
  // The axes gather where the innermost of them lies.
  const auto is_chosen = [&](int64_t axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); };
  Order order = lowering.order_of(source);
  const auto end = std::find_if(order.rbegin(), order.rend(), is_chosen).base();
  const auto first = std::stable_partition(order.begin(), end, [&](int64_t axis) { return !is_chosen(axis); });

  const auto size = [&](Order::iterator from, Order::iterator to) {
    Expr total = 1;
    for (; from != to; ++from) total *= source.shape[*from];
    return total;
  };
  const Dims shape = {size(order.begin(), first), size(first, end), size(end, order.end())};
  const auto direct = source.permuted(order).reshaped(shape);
  if (direct && direct->is_contiguous_along(shape[2] == 1 ? 1 : 2)) return {order, *direct};
  const View moved = lowering.temporary(source.dtype, source.shape, order);
  lowering.copy(source, moved);
  return {order, View::dense(moved.buffer, moved.dtype, shape, row_major(3))};
}

View emit_reduction(const View& source, const std::vector<int64_t>& axes, Reduction kind, bool average,
                    Lowering& lowering, const Machine& machine) {
  const Fibres fibres = fibres_of(source, axes, lowering);
  Dims shape = source.shape;
  for (const int64_t axis : axes) shape[axis] = 1;
  View result = lowering.temporary(DType::float32, shape, fibres.order);
  lowering.emit({std::make_shared<ReduceKernel>(machine, kind, average), {fibres.view}, {result}});
  return result;
}

bool lower_reduction(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto recipe = recipe_for(node, lowering.module().analysis.operands(node));
  if (!recipe || recipe->axes.empty() || lowering.fact(node.inputs[0]).rank() > LoopNest<1>::most_axes) return false;
  View result =
      emit_reduction(lowering.view(node.inputs[0]), recipe->axes, recipe->kind, recipe->average, lowering, machine);
  if (recipe->takes_root) {
    Formula root;
    root.apply(Function::sqrt, root.read(result));
    lowering.emit(root.step(machine, result));
  }
  for (auto axis = recipe->axes.rbegin(); result.rank() > lowering.fact(node.outputs[0]).rank(); ++axis) {
    result.shape.erase(result.shape.begin() + *axis);
    result.strides.erase(result.strides.begin() + *axis);
  }
  lowering.define(node.outputs[0], result);
  return true;
}

}  // namespace anysize::cpu
