// Comparisons, logic, Where, casts of masks and indices, integer arithmetic, and Sin and Cos: one launch for each node.
#include <algorithm>

#include "base/convert.h"
#include "base/dtype.h"
#include "cuda/launch_loops.h"
#include "cuda/machine.h"
#include "ops/cast.h"
#include "ops/elementwise.h"

namespace anysize::cuda {
namespace {

struct ExactForm {
  Function function;
  Exact exact;
  bool takes_floats;
  bool takes_integers;
};

/// The fused elementwise kernel has the arithmetic of floats.
constexpr ExactForm exact_forms[] = {
    {Function::abs, Exact::abs, false, true},
    {Function::add, Exact::add, false, true},
    {Function::bitwise_and, Exact::bitwise_and, false, true},
    {Function::bitwise_or, Exact::bitwise_or, false, true},
    {Function::bitwise_xor, Exact::bitwise_xor, false, true},
    {Function::cos, Exact::cos, true, false},
    {Function::divide, Exact::divide, false, true},
    {Function::equal, Exact::equal, true, true},
    {Function::fmod, Exact::fmod, false, true},
    {Function::greater, Exact::greater, true, true},
    {Function::greater_equal, Exact::greater_equal, true, true},
    {Function::is_inf, Exact::is_inf, true, false},
    {Function::is_nan, Exact::is_nan, true, false},
    {Function::less, Exact::less, true, true},
    {Function::less_equal, Exact::less_equal, true, true},
    {Function::logical_and, Exact::bitwise_and, false, true},
    {Function::logical_not, Exact::logical_not, false, true},
    {Function::logical_or, Exact::bitwise_or, false, true},
    {Function::logical_xor, Exact::bitwise_xor, false, true},
    {Function::max, Exact::max, false, true},
    {Function::min, Exact::min, false, true},
    {Function::mod, Exact::mod, false, true},
    {Function::multiply, Exact::multiply, false, true},
    {Function::negate, Exact::negate, false, true},
    {Function::sin, Exact::sin, true, false},
    {Function::subtract, Exact::subtract, false, true},
    {Function::where, Exact::where, true, true},
};

class ExactKernel final : public Kernel {
 public:
  ExactKernel(const Gpu& gpu, const ExactArguments& settings) : entry_(gpu.entry("exact")), settings_(settings) {}

  std::string name() const override { return "cuda-exact"; }

  void run(const Launch& launch) const override {
    const Nest nest(launch.outputs[0], launch.inputs);
    const LaunchLoops inner(nest, 1, 1);
    ExactArguments arguments = settings_;
    arguments.loops = inner.loops;
    for (int64_t i = 0; i < inner.launches(); ++i) {
      arguments.output = inner.strided(launch.outputs[0], 0, i);
      for (std::size_t input = 0; input < launch.inputs.size(); ++input)
        arguments.inputs[input] = inner.strided(launch.inputs[input], input + 1, i);
      queue_of(launch).launch(entry_, blocks_for(inner.loops.items), arguments);
    }
  }

 private:
  Entry entry_;
  ExactArguments settings_;
};

/// Dividing by zero is an error, which only the host can give, and dividing by -1 may overflow.
bool has_safe_divisors(const Node& node, const Module& module) {
  if (const Tensor divisors = module.constant(node.inputs[1]))
    return std::ranges::none_of(read_as<int64_t>(divisors), [](int64_t value) { return value == 0 || value == -1; });
  const auto sizes = module.analysis.operands(node).ints(1);
  return sizes && std::ranges::all_of(*sizes, [](Expr size) { return size.interval().min > 0; });
}

/// `operands` are the node's inputs, and are put in the kernel's order.
std::optional<ExactArguments> exact_settings(const Node& node, const Module& module, std::vector<ValueId>& operands) {
  if (op_as<Cast>(node) != nullptr) {
    operands.resize(1);
    return ExactArguments{.function =
                              module.fact(node.outputs[0]).dtype == DType::boolean ? Exact::truth : Exact::cast};
  }
  const auto* op = op_as<Elementwise>(node);
  if (op == nullptr) return std::nullopt;
  const auto* form = std::find_if(std::begin(exact_forms), std::end(exact_forms),
                                  [&](const ExactForm& other) { return other.function == op->function; });
  if (form == std::end(exact_forms) || (is_variadic(op->function) && operands.size() != 2)) return std::nullopt;
  if (form->exact == Exact::where) std::rotate(operands.begin(), operands.begin() + 1, operands.end());
  if (!(is_float(module.fact(operands[0]).dtype) ? form->takes_floats : form->takes_integers)) return std::nullopt;
  const bool divides = form->exact == Exact::divide || form->exact == Exact::fmod || form->exact == Exact::mod;
  if (divides && !has_safe_divisors(node, module)) return std::nullopt;
  return ExactArguments{
      .function = form->exact, .finds_negative = op->alpha != 0 ? 1 : 0, .finds_positive = op->beta != 0 ? 1 : 0};
}

}  // namespace

bool lower_exact(const Node& node, Lowering& lowering, const Machine& machine) {
  std::vector<ValueId> operands = node.inputs;
  const auto settings = exact_settings(node, lowering.module(), operands);
  if (!settings) return false;
  const ValueId result = node.outputs[0];
  const Fact& fact = lowering.fact(result);
  const auto is_readable = [&](ValueId value) { return is_number(lowering.fact(value).dtype); };
  if (fact.rank() > Nest::most_axes || !is_readable(result) || !std::ranges::all_of(operands, is_readable))
    return false;

  std::vector<View> inputs;
  inputs.reserve(operands.size());
  for (const ValueId value : operands) inputs.push_back(lowering.view(value).broadcast_to(fact.shape));
  if (op_as<Cast>(node) != nullptr && inputs[0].dtype == fact.dtype) {
    lowering.define(result, inputs[0]);
    return true;
  }
  const auto size = [&](ValueId value) { return lowering.typical(product(lowering.fact(value).shape)); };
  const auto largest =
      std::max_element(operands.begin(), operands.end(), [&](ValueId a, ValueId b) { return size(a) < size(b); });
  const Order order = lowering.order_of(inputs[largest - operands.begin()]);
  // A Where often fills in a number that float16 cannot hold.
  if (settings->function == Exact::where && inputs[0].dtype != inputs[1].dtype) {
    lowering.define(result, lowering.temporary(fact.dtype, fact.shape, order));
  } else {
    lowering.allocate(result, order);
  }
  lowering.emit({std::make_shared<ExactKernel>(machine.gpu, *settings), inputs, {lowering.view(result)}});
  return true;
}

}  // namespace anysize::cuda
