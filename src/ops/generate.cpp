// Operators that make a tensor from a few numbers: ConstantOfShape, Range and OneHot.
#include "ops/generate.h"

#include <cstring>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/formulas.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

Expr length_of_range(Inference& node) {
  if (!is_float(node.dtype(0))) {
    const Expr step = single_int(node, 2).value();
    require_nonzero(node, step, "has a step of 0");
    return max(ceil_div(single_int(node, 1).value() - single_int(node, 0).value(), step), 0);
  }
  const auto input = [&node](int64_t index) { return node.reals(index).value().front(); };
  node.require(negate(equal(input(2), 0.0)), "has a step of 0");
  // As ONNX Runtime and NumPy do it: the difference in the inputs' own type, and the quotient in double.
  const Real distance = input(1) - input(0);
  return max(truncate(ceil((node.dtype(0) == DType::float32 ? narrow(distance) : distance) / input(2))), 0);
}

/// Inputs: indices, depth, and the values for "off" and "on". An index out of range turns nothing on.
struct OneHot final : Op {
  int64_t axis = -1;

  void infer(Inference& node) const override {
    expect_size(node, 1, 1);
    expect_size(node, 2, 2);
    Dims shape = node.shape(0);
    const auto depth = node.reals(1);
    shape.insert(shape.begin() + normalize_axis(axis, ssize(shape) + 1),
                 depth ? truncate(depth->front()) : node.unknown_length());
    node.set_output(0, node.dtype(2), shape);
  }

  void run(Call& call) const override {
    Tensor& output = call.output();
    fill(output, call.input(2));
    const auto [outer, depth, inner] = AroundAxis(output.shape(), normalize_axis(axis, ssize(output.shape())));
    const std::vector<int64_t> indices = read_as<int64_t>(call.input(0));
    for (int64_t i = 0; i < outer * inner; ++i) {
      if (indices[i] < -depth || indices[i] >= depth) continue;
      const int64_t position = (i / inner * depth + checked_index(indices[i], depth)) * inner + i % inner;
      std::memcpy(element_at(output, position), element_at(call.input(2), 1), size_of(output.dtype()));
    }
  }
};

}  // namespace

void ConstantOfShape::infer(Inference& node) const {
  const auto dims = listed_lengths(node, 0);
  node.set_output(0, value.dtype(), dims ? *dims : node.unknown_shape(node.fixed_size(0)));
  const auto shape = node.input(0).elements ? followed_shape(*dims) : std::nullopt;
  const auto element = Fact::of(value).scalars();
  if (shape && element) node.set_elements(0, std::vector<Scalar>(element_count(*shape), element->front()));
}

void ConstantOfShape::run(Call& call) const { fill(call.output(), value); }

void Progression::infer(Inference& node) const {
  bool known = true;
  for (int64_t i = 0; i < 3; ++i) {
    node.expect_same_dtype(i, 0);
    expect_size(node, i, 1);
    known = known && node.input(i).is_known();
  }
  const Expr count = known ? length_of_range(node) : node.unknown_length();
  node.set_output(0, node.dtype(0), {count});

  const auto inputs = followed_inputs(node);
  if (!inputs || !followed_shape({count})) return;
  const DType wide = is_float(node.dtype(0)) ? DType::float64 : DType::int64;
  std::vector<std::optional<Scalar>> formulas;
  for (int64_t i = 0; i < count.constant(); ++i) {
    const auto distance = formula_of(Function::multiply, wide, Expr(i), (*inputs)[2][0]);
    formulas.push_back(distance ? formula_of(Function::add, node.dtype(0), (*inputs)[0][0], *distance) : distance);
  }
  set_formulas(node, formulas);
}

void Progression::run(Call& call) const {
  with_wide_type(call.output().dtype(), [&]<class Wide>(Wide) {
    const Wide start = read_as<Wide>(call.input(0))[0];
    const Wide step = read_as<Wide>(call.input(2))[0];
    std::vector<Wide> values(call.output().size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = wrapping_add(start, wrapping_multiply(static_cast<Wide>(i), step));
    }
    write_from(values, call.output());
  });
}

std::shared_ptr<const Op> make_constant_of_shape(const OpSpec& spec) {
  auto op = std::make_shared<ConstantOfShape>();
  op->value = spec.attributes.get<Tensor>("value", Tensor(DType::float32, {}));
  if (op->value.size() != 1) fail("attribute 'value' has {} elements; it must have 1", op->value.size());
  return op;
}

std::shared_ptr<const Op> make_range(const OpSpec& /*spec*/) { return std::make_shared<Progression>(); }

std::shared_ptr<const Op> make_one_hot(const OpSpec& spec) {
  auto op = std::make_shared<OneHot>();
  op->axis = spec.attributes.get<int64_t>("axis", -1);
  return op;
}

}  // namespace anysize
