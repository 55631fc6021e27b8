// Reductions and running totals. Both fold one axis at a time, over numbers in a kernel and over formulas in a rule.
#include "ops/reduce.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/formulas.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

using Kind = Reduce::Kind;
using KnownScalar = std::optional<Scalar>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Folds away `axes`, none of which is empty. It works in place, because no result lies after its first operand.
template <class Value, class Combine>
void fold(std::vector<Value>& values, Shape shape, const std::vector<int64_t>& axes, Combine combine) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const auto [outer, length, inner] = AroundAxis(shape, *axis);
    for (int64_t block = 0; block < outer; ++block) {
      Value* first = &values[block * length * inner];
      if (inner == 1) {
        values[block] = std::accumulate(first + 1, first + length, *first, combine);
        continue;
      }
      for (int64_t step = 1; step < length; ++step) {
        for (int64_t i = 0; i < inner; ++i) first[i] = combine(first[i], first[step * inner + i]);
      }
      if (block > 0 && length > 1) std::copy_n(first, inner, &values[block * inner]);
    }
    values.resize(outer * inner);
    shape[*axis] = 1;
  }
}

auto combine_formulas(Function function, DType dtype) {
  return [=](const KnownScalar& a, const KnownScalar& b) {
    return a && b ? formula_of(function, dtype, *a, *b) : KnownScalar();
  };
}

double result_for_nothing(Kind kind, DType dtype) {
  switch (kind) {
    case Kind::mean: return std::numeric_limits<double>::quiet_NaN();
    case Kind::prod: return 1;
    case Kind::min: return infinity;
    case Kind::max: return dtype == DType::boolean ? 0 : -infinity;
    case Kind::log_sum:
    case Kind::log_sum_exp: return -infinity;
    default: return 0;
  }
}

template <class Wide>
void reduce(Kind kind, const Tensor& input, const std::vector<int64_t>& axes, Tensor& output) {
  std::vector<Wide> values = read_as<Wide>(input);
  const auto each = [&values](auto function) {
    for (Wide& value : values) value = static_cast<Wide>(function(value));
  };
  if (kind == Kind::l1) each(wrapping_abs);
  if (kind == Kind::l2 || kind == Kind::sum_square) each([](Wide x) { return wrapping_multiply(x, x); });
  switch (kind) {
    case Kind::max: fold(values, input.shape(), axes, larger_of); break;
    case Kind::min: fold(values, input.shape(), axes, smaller_of); break;
    case Kind::prod: fold(values, input.shape(), axes, wrapping_multiply); break;
    case Kind::log_sum_exp:
      if constexpr (std::is_floating_point_v<Wide>) fold(values, input.shape(), axes, log_add_exp);
      break;
    default: fold(values, input.shape(), axes, wrapping_add);
  }
  if (kind == Kind::mean) {
    const int64_t count = input.size() / output.size();
    each([count](Wide x) { return x / static_cast<Wide>(count); });
  }
  if (kind == Kind::l2) each([](Wide x) { return std::sqrt(x); });
  if (kind == Kind::log_sum) each([](Wide x) { return std::log(x); });
  write_from(values, output);
}

void follow(Kind kind, Inference& node, const std::vector<int64_t>& axes) {
  const Fact& input = node.input(0);
  if (!input.elements || input.elements->empty() || kind > Kind::prod) return;
  const Function function = kind == Kind::max    ? Function::max
                            : kind == Kind::min  ? Function::min
                            : kind == Kind::prod ? Function::multiply
                                                 : Function::add;
  std::vector<KnownScalar> formulas(input.elements->begin(), input.elements->end());
  fold(formulas, to_shape(input.shape).value(), axes, combine_formulas(function, input.dtype));
  if (kind == Kind::mean) {
    const KnownScalar count = Expr(ssize(*input.elements) / ssize(formulas));
    for (KnownScalar& sum : formulas) sum = combine_formulas(Function::divide, input.dtype)(sum, count);
  }
  set_formulas(node, formulas);
}

/// CumSum and CumProd.
template <class Value, class Combine>
void scan(const Cumulative& op, std::vector<Value>& values, const Shape& shape, int64_t axis, const Value& neutral,
          Combine combine) {
  const auto [outer, length, inner] = AroundAxis(shape, normalize_axis(axis, ssize(shape)));
  if (values.empty()) return;
  std::vector<Value> totals;
  for (int64_t block = 0; block < outer; ++block) {
    totals.assign(inner, neutral);
    for (int64_t step = 0; step < length; ++step) {
      Value* row = &values[(block * length + (op.reverse ? length - 1 - step : step)) * inner];
      for (int64_t i = 0; i < inner; ++i) {
        const Value before = std::exchange(totals[i], combine(totals[i], row[i]));
        row[i] = op.exclusive ? before : totals[i];
      }
    }
  }
}

struct LogCumSumExp final : Op {
  int64_t axis = 0;

  /// log(exp(a) + exp(b)), without overflow.
  static double log_add_exp(double a, double b) {
    const double larger = larger_of(a, b);
    return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
  }

  void infer(Inference& node) const override {
    node.expect_float(0);
    normalize_axis(axis, node.rank(0));
    node.set_output(0, node.dtype(0), node.shape(0));
  }

  void run(Call& call) const override {
    std::vector<double> values = read_as<double>(call.input(0));
    scan(Cumulative(), values, call.input(0).shape(), axis, -std::numeric_limits<double>::infinity(), log_add_exp);
    write_from(values, call.output());
  }
};

using OpPointer = std::shared_ptr<const Op>;

OpPointer make_reduce(const OpSpec& spec, Kind kind) {
  auto op = std::make_shared<Reduce>();
  op->kind = kind;
  op->keepdims = spec.attributes.flag("keepdims", true);
  op->noop_with_empty_axes = spec.attributes.flag("noop_with_empty_axes");
  return op;
}

OpPointer make_cumulative(const OpSpec& spec, bool multiplies) {
  auto op = std::make_shared<Cumulative>();
  op->multiplies = multiplies;
  op->exclusive = spec.attributes.flag("exclusive");
  op->reverse = spec.attributes.flag("reverse");
  return op;
}

}  // namespace

void Cumulative::infer(Inference& node) const {
  const Fact& input = node.input(0);
  expect_indices(node, 1);
  expect_size(node, 1, 1);
  node.set_output(0, input.dtype, input.shape);
  const auto axis = node.constant_ints(1);
  if (axis) normalize_axis(axis->front(), input.rank());
  if (!axis || !input.elements) return;
  std::vector<KnownScalar> formulas(input.elements->begin(), input.elements->end());
  scan(*this, formulas, to_shape(input.shape).value(), axis->front(),
       cast_formula(input.dtype, Expr(multiplies ? 1 : 0)),
       combine_formulas(multiplies ? Function::multiply : Function::add, input.dtype));
  set_formulas(node, formulas);
}

void Cumulative::run(Call& call) const {
  const Tensor& input = call.input(0);
  const int64_t axis = read_as<int64_t>(call.input(1))[0];
  with_wide_type(input.dtype(), [&]<class Wide>(Wide) {
    std::vector<Wide> values = read_as<Wide>(input);
    scan(*this, values, input.shape(), axis, Wide(multiplies),
         [this](Wide a, Wide b) { return multiplies ? wrapping_multiply(a, b) : wrapping_add(a, b); });
    write_from(values, call.output());
  });
}

std::optional<std::vector<int64_t>> Reduce::axes(const Operands& inputs) const {
  if (!inputs.has_input(1) || product(inputs.shape(1)) == 0) {
    return first_axes(noop_with_empty_axes ? 0 : inputs.rank(0));
  }
  auto listed = inputs.constant_ints(1);
  if (!listed) return std::nullopt;
  listed = normalize_axes(*listed, inputs.rank(0));
  std::sort(listed->begin(), listed->end());
  return listed;
}

void Reduce::infer(Inference& node) const {
  const auto reduced = axes(node);
  if (!reduced) {
    const int64_t rank = std::max<int64_t>(node.rank(0) - (keepdims ? 0 : node.fixed_size(1)), 0);
    return node.set_output(0, node.dtype(0), node.unknown_shape(rank));
  }
  Dims shape;
  for (int64_t axis = 0; axis < node.rank(0); ++axis) {
    const bool stays = !std::binary_search(reduced->begin(), reduced->end(), axis);
    if (stays || keepdims) shape.push_back(stays ? node.shape(0)[axis] : 1);
  }
  node.set_output(0, node.dtype(0), shape);
  follow(kind, node, *reduced);
}

void Reduce::run(Call& call) const {
  const Tensor& input = call.input(0);
  Tensor& output = call.output();
  const std::vector<int64_t> reduced = axes(CallFacts(call).operands()).value();
  const DType dtype = input.dtype();
  if (input.size() == 0) return fill(output, make_tensor<double>(dtype, {}, {result_for_nothing(kind, dtype)}));
  const bool needs_floats = kind == Kind::l2 || kind == Kind::log_sum || kind == Kind::log_sum_exp;
  with_wide_type(needs_floats ? DType::float64 : dtype,
                 [&]<class Wide>(Wide) { reduce<Wide>(kind, input, reduced, output); });
}

OpPointer make_reduce_l1(const OpSpec& spec) { return make_reduce(spec, Kind::l1); }
OpPointer make_reduce_l2(const OpSpec& spec) { return make_reduce(spec, Kind::l2); }
OpPointer make_reduce_log_sum(const OpSpec& spec) { return make_reduce(spec, Kind::log_sum); }
OpPointer make_reduce_log_sum_exp(const OpSpec& spec) { return make_reduce(spec, Kind::log_sum_exp); }
OpPointer make_reduce_max(const OpSpec& spec) { return make_reduce(spec, Kind::max); }
OpPointer make_reduce_mean(const OpSpec& spec) { return make_reduce(spec, Kind::mean); }
OpPointer make_reduce_min(const OpSpec& spec) { return make_reduce(spec, Kind::min); }
OpPointer make_reduce_prod(const OpSpec& spec) { return make_reduce(spec, Kind::prod); }
OpPointer make_reduce_sum(const OpSpec& spec) { return make_reduce(spec, Kind::sum); }
OpPointer make_reduce_sum_square(const OpSpec& spec) { return make_reduce(spec, Kind::sum_square); }
OpPointer make_cum_sum(const OpSpec& spec) { return make_cumulative(spec, false); }
OpPointer make_cum_prod(const OpSpec& spec) { return make_cumulative(spec, true); }

OpPointer make_log_cum_sum_exp(const OpSpec& spec) {
  auto op = std::make_shared<LogCumSumExp>();
  op->axis = spec.attributes.get<int64_t>("axis", 0);
  return op;
}

}  // namespace anysize
