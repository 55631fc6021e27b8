// ArgMax, ArgMin, TopK and the reductions of integers, each along the middle axis of [outer, along, inner].
#include "ops/ranking.h"

#include <algorithm>

#include "base/dtype.h"
#include "cuda/machine.h"
#include "cuda/operands.h"
#include "lower/recipes/reduction_axes.h"
#include "ops/reduce.h"

namespace anysize::cuda {
namespace {

RankingArguments over_lines(RankingArguments arguments, const Array& input) {
  arguments.input = pointer_to(input);
  std::copy_n(input.strides.begin(), 3, arguments.strides);
  arguments.inner = divisor_of(input.shape[2]);
  arguments.lines = narrowed(input.shape[0] * input.shape[2]);
  arguments.along = narrowed(input.shape[1]);
  return arguments;
}

class SearchKernel final : public Kernel {
 public:
  SearchKernel(const Gpu& gpu, const RankingArguments& settings) : entry_(gpu.entry("search")), settings_(settings) {}

  std::string name() const override { return "cuda-search"; }

  void run(const Launch& launch) const override {
    constexpr int warp_bits = 5;
    constexpr int64_t share = 4;
    constexpr uint32_t many_lines = 1 << 14;
    RankingArguments arguments = over_lines(settings_, launch.inputs[0]);
    arguments.values = pointer_to(launch.outputs[0]);
    // Neighbouring threads should read neighbours, unless that leaves too few threads.
    if (arguments.inner.value == 1 || arguments.lines < many_lines)
      arguments.member_bits = std::min(bits_to_count(arguments.along / share), warp_bits);
    queue_of(launch).launch(entry_, blocks_for(int64_t{arguments.lines} << arguments.member_bits), arguments);
  }

 private:
  Entry entry_;
  RankingArguments settings_;
};

/// Its parameter is k.
class TopKKernel final : public Kernel {
 public:
  TopKKernel(const Gpu& gpu, bool largest) : entry_(gpu.entry("top_k")), largest_(largest) {}

  std::string name() const override { return "cuda-top-k"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    const auto shape = launch.inputs[0].shape;
    return checked_multiply(checked_multiply(shape[0] * shape[2], slots_of(launch)), sizeof(std::uint64_t));
  }

  void run(const Launch& launch) const override {
    const auto if_wanted = [](const Array& array) { return array.shape.empty() ? Pointer() : pointer_to(array); };
    const RankingArguments arguments = over_lines({.values = if_wanted(launch.outputs[0]),
                                                   .places = if_wanted(launch.outputs[1]),
                                                   .largest = largest_ ? 1 : 0,
                                                   .k = narrowed(launch.parameters[0]),
                                                   .kept = narrowed(kept_of(launch)),
                                                   .slots = narrowed(slots_of(launch)),
                                                   .keys = reinterpret_cast<std::uint64_t*>(launch.scratch)},
                                                  launch.inputs[0]);
    queue_of(launch).launch(entry_, arguments.lines, arguments);
  }

 private:
  /// A short line is sorted whole sooner than its best are selected.
  static int64_t kept_of(const Launch& launch) {
    constexpr int64_t short_line = 64;
    const int64_t along = launch.inputs[0].shape[1];
    return along <= short_line ? along : launch.parameters[0];
  }

  static int64_t slots_of(const Launch& launch) { return int64_t{1} << bits_to_count(kept_of(launch)); }

  Entry entry_;
  bool largest_;
};

bool lower_search(const Node& node, std::vector<int64_t> axes, const RankingArguments& settings, Lowering& lowering,
                  const Machine& machine) {
  const View source = lowering.view(node.inputs[0]);
  const ReductionAxes merged = merge_reduction_axes(source, axes, lowering);
  const Fact& fact = lowering.fact(node.outputs[0]);
  Dims shape = source.shape;
  for (const int64_t axis : axes) shape[axis] = 1;
  View result = lowering.temporary(fact.dtype, shape, merged.order);
  lowering.emit({std::make_shared<SearchKernel>(machine.gpu, settings), {merged.view}, {result}});
  std::sort(axes.begin(), axes.end());
  for (auto axis = axes.rbegin(); result.rank() > fact.rank(); ++axis) result = squeezed(result, *axis);
  lowering.define(node.outputs[0], result);
  return true;
}

bool lower_integer_reduction(const Node& node, const anysize::Reduce& op, Lowering& lowering, const Machine& machine) {
  using Kind = anysize::Reduce::Kind;
  using Result = RankingArguments::Result;
  const Fact& input = lowering.fact(node.inputs[0]);
  const auto axes = op.axes(lowering.module().analysis.operands(node));
  if (is_float(input.dtype) || !is_number(input.dtype) || !axes || axes->empty()) return false;
  if (op.kind == Kind::sum && input.dtype != DType::boolean)
    return lower_search(node, *axes, {.result = Result::sum}, lowering, machine);
  // The extreme of nothing depends on the type.
  const bool has_elements =
      std::ranges::all_of(*axes, [&](int64_t axis) { return input.shape[axis].interval().min > 0; });
  return (op.kind == Kind::max || op.kind == Kind::min) && has_elements &&
         lower_search(node, *axes, {.largest = op.kind == Kind::max ? 1 : 0, .result = Result::extreme}, lowering,
                      machine);
}

bool lower_top_k(const Node& node, const TopK& op, Lowering& lowering, const Machine& machine) {
  const Fact& input = lowering.fact(node.inputs[0]);
  // A key has 32 bits for the element.
  if (!is_number(input.dtype) || input.dtype == DType::int64) return false;
  const int64_t axis = normalize_axis(op.axis, input.rank());
  const ReductionAxes merged = merge_reduction_axes(lowering.view(node.inputs[0]), {axis}, lowering);
  Step step{std::make_shared<TopKKernel>(machine.gpu, op.largest), {merged.view}, {View(), View()}, {0}};
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == absent) continue;
    step.outputs[i] = lowering.allocate_dense(node.outputs[i], merged.order);
    step.parameters[0] = step.outputs[i].shape[axis];
  }
  lowering.emit(std::move(step));
  return true;
}

}  // namespace

bool lower_ranking(const Node& node, Lowering& lowering, const Machine& machine) {
  if (const auto* op = op_as<TopK>(node)) return lower_top_k(node, *op, lowering, machine);
  if (const auto* op = op_as<anysize::Reduce>(node)) return lower_integer_reduction(node, *op, lowering, machine);
  const auto* op = op_as<ArgExtreme>(node);
  return op != nullptr && is_number(lowering.fact(node.inputs[0]).dtype) &&
         lower_search(node, {normalize_axis(op->axis, lowering.fact(node.inputs[0]).rank())},
                      {.largest = op->largest ? 1 : 0, .last_of_equals = op->last_of_equals ? 1 : 0}, lowering,
                      machine);
}

}  // namespace anysize::cuda
