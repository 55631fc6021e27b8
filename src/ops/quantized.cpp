#include "ops/quantized.h"

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "ops/compose.h"
#include "ops/quantize.h"

namespace anysize {
namespace {

using Operand = Quantized::Operand;
using Role = Quantized::Role;

/// `Node` is a Call or Operands.
template <class Node>
bool has(const Node& node, int64_t index) {
  return index != absent && node.has_input(index);
}

template <class Node>
std::vector<Operand> resolve(const Quantized& op, const Node& node, int64_t input_count) {
  std::vector<Operand> all = op.operands;
  while (op.is_variadic && all.back().value + 3 < input_count) {
    const Operand last = all.back();
    all.push_back({last.role, last.value + 3, last.scale + 3, last.zero_point + 3, last.axis});
  }
  for (Operand& operand : all) {
    for (int64_t* index : {&operand.value, &operand.scale, &operand.zero_point}) {
      if (!has(node, *index)) *index = absent;
    }
  }
  return all;
}

/// What the float operator sees.
class RealFacts {
 public:
  RealFacts(const Quantized& op, const Operands& node) {
    const std::vector<Operand> operands = op.operands_of(node);
    facts_.reserve(operands.size());
    for (const Operand& operand : operands) {
      if (operand.value == absent || operand.role == Role::plain) {
        pointers_.push_back(operand.value == absent ? nullptr : &node.input(operand.value));
        continue;
      }
      Dims shape = node.shape(operand.value);
      if (op.channels_last && pointers_.empty()) {
        node.expect_min_rank(operand.value, 3);
        shape = reordered(shape, moving_axis(ssize(shape), ssize(shape) - 1, 1));
      }
      pointers_.push_back(&facts_.emplace_back(Fact{DType::float32, shape}));
    }
  }

  const std::vector<const Fact*>& pointers() const { return pointers_; }

 private:
  std::vector<Fact> facts_;
  std::vector<const Fact*> pointers_;
};

Tensor input_at(const Call& call, int64_t index) { return has(call, index) ? call.input(index) : Tensor(); }

Tensor dequantized(const Tensor& integers, const Tensor& scale, const Tensor& zero_point, int64_t axis) {
  DequantizeLinear op;
  op.granularity.axis = axis;
  return run_part(op, {integers, scale, zero_point}, integers.shape());
}

Tensor real_operand(const Call& call, const std::vector<Operand>& operands, const Operand& operand) {
  Tensor value = input_at(call, operand.value);
  if (!value || operand.role == Role::plain) return value;
  if (operand.role == Role::quantized) {
    return dequantized(value, input_at(call, operand.scale), input_at(call, operand.zero_point), operand.axis);
  }
  if (operand.role == Role::dynamic) {
    Call choice{{value}, {Tensor(DType::uint8, value.shape()), Tensor(DType::float32, {}), Tensor(DType::uint8, {})}};
    DynamicQuantizeLinear().run(choice);
    return dequantized(choice.output(0), choice.output(1), choice.output(2), 0);
  }
  const Tensor column_scales = input_at(call, operands[1].scale);
  return dequantized(dequantized(value, input_at(call, operands[0].scale), {}, -1), column_scales, {}, -1);
}

}  // namespace

std::vector<Operand> Quantized::operands_of(const Operands& inputs) const {
  return resolve(*this, inputs, inputs.input_count());
}

void Quantized::infer(Inference& node) const {
  const std::vector<Operand> all = operands_of(node);
  const RealFacts facts(*this, node);
  Dims shape = infer_part(*inner, node, facts.pointers()).shape;
  if (channels_last) shape = reordered(shape, moving_axis(ssize(shape), 1, ssize(shape) - 1));

  DType dtype = unquantized_dtype;
  for (const Operand& operand : all) {
    if (operand.value == absent || operand.role == Role::plain) continue;
    if (operand.role == Role::dynamic) {
      node.expect_dtype(operand.value, {DType::float32});
    } else if (operand.role == Role::bias) {
      node.expect_dtype(operand.value, {DType::int32});
      for (const int64_t scale : {all[0].scale, all[1].scale}) {
        if (scale != absent) Granularity{-1}.check(node, node.shape(scale), node.shape(operand.value));
      }
    } else {
      node.expect_dtype(operand.value, {DType::uint8, DType::int8, DType::uint16, DType::int16, DType::int32});
      if (operand.zero_point != absent) node.expect_same_dtype(operand.zero_point, operand.value);
      for (const int64_t index : {operand.scale, operand.zero_point}) {
        if (index != absent) Granularity{operand.axis}.check(node, node.shape(index), node.shape(operand.value));
      }
      if (has(node, output_scale) && !is_integer(dtype)) dtype = node.dtype(operand.value);
    }
  }
  if (has(node, output_scale)) {
    if (has(node, output_zero_point)) dtype = node.dtype(output_zero_point);
    if (!is_integer(dtype)) fail("it cannot quantize to {}", name_of(dtype));
    for (const int64_t index : {output_scale, output_zero_point}) {
      if (has(node, index)) Granularity{-2}.check(node, node.shape(index), shape);
    }
  }
  node.set_output(0, dtype, shape);
}

void Quantized::run(Call& call) const {
  const std::vector<Operand> all = resolve(*this, call, ssize(call.inputs));
  std::vector<Tensor> reals;
  reals.reserve(all.size());
  for (const Operand& operand : all) reals.push_back(real_operand(call, all, operand));

  const Shape& shape = call.output().shape();
  const int64_t rank = ssize(shape);
  Tensor result;
  if (channels_last) {
    const Shape to_first = moving_axis(rank, rank - 1, 1);
    reals[0] = permuted(reals[0], to_first);
    result = permuted(run_part(*inner, reals, reordered(shape, to_first)), moving_axis(rank, 1, rank - 1));
  } else {
    result = run_part(*inner, reals, shape);
  }
  activation.apply_to(result.values<double>());
  if (!has(call, output_scale)) return convert(result, call.output());

  const Granularity rows{-2};
  auto steps = read_as<double>(result);
  const auto scales = rows.spread(call.input(output_scale), shape, 1);
  // Narrowing drops the noise of the sums, so that what is a tie on paper rounds as one.
  for (std::size_t i = 0; i < steps.size(); ++i) steps[i] = static_cast<float>(steps[i] / scales[i]);
  write_quantized(std::move(steps), rows.spread(input_at(call, output_zero_point), shape, 0), call.output());
}

Expr Quantized::flops(const Operands& inputs, const Dims& output) const {
  return inner->flops(Operands(RealFacts(*this, inputs).pointers()), output);
}

}  // namespace anysize
