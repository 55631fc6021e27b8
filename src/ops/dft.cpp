#include "ops/dft.h"

#include "base/convert.h"
#include "base/fail.h"
#include "base/resource_limits.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {

std::optional<int64_t> Dft::axis_of(const Operands& inputs) const {
  const auto given = inputs.has_input(axis_input) ? inputs.constant_ints(axis_input) : Shape{default_axis};
  if (!given) return std::nullopt;
  const int64_t axis = normalize_axis(given->front(), inputs.rank(0));
  if (axis == inputs.rank(0) - 1) fail("its axis is the last, which holds the real and imaginary parts");
  return axis;
}

std::optional<Expr> Dft::signal_length(const Operands& inputs, int64_t axis) const {
  if (inputs.has_input(length_input)) return single_int(inputs, length_input);
  const Expr given = inputs.shape(0)[axis];
  return gives_reals() ? 2 * (given - 1) : given;
}

void Dft::infer(Inference& node) const {
  node.expect_float(0);
  node.expect_min_rank(0, 2);
  if (node.has_input(axis_input)) expect_size(node, axis_input, 1);
  const Expr parts = node.shape(0).back();
  if (onesided) {
    node.require_equal(parts, inverse ? 2 : 1, "gets numbers of {} parts where a one-sided transform needs {}");
  } else {
    node.require_any({equal(parts, 2), equal(parts, 1)}, "gets numbers of {} parts", {parts});
  }
  const auto axis = axis_of(node);
  Dims shape = axis ? Dims(node.shape(0).begin(), node.shape(0).end() - 1) : node.unknown_shape(node.rank(0) - 1);
  if (const auto length = axis ? signal_length(node, *axis) : std::nullopt) {
    node.require(less(0, *length), "would transform a signal whose {size} is {}", {*length});
    shape[*axis] = onesided && !inverse ? floor_div(*length, 2) + 1 : *length;
  } else if (axis) {
    shape[*axis] = node.unknown_length();
  }
  shape.emplace_back(gives_reals() ? 1 : 2);
  node.set_output(0, node.dtype(0), shape);
}

void Dft::run(Call& call) const {
  const CallFacts facts(call);
  const int64_t axis = axis_of(facts.operands()).value();
  const int64_t length = signal_length(facts.operands(), axis).value().constant().value();
  const AroundAxis from(call.input(0).shape(), axis);
  const AroundAxis to(call.output().shape(), axis);
  const int64_t parts = call.input(0).shape().back();

  const auto x = read_as<double>(call.input(0));
  auto y = checked_zeros<double>(call.output().size());
  Fourier<double> fourier(length);
  for (int64_t block = 0; block < from.outer; ++block) {
    for (int64_t place = 0; place < from.inner / parts; ++place) {
      checkpoint(fourier.operations());
      const auto read = [&](int64_t i) {
        const double* number = &x[(block * from.length + i) * from.inner + place * parts];
        return Complex<double>{number[0], parts == 2 ? number[1] : 0};
      };
      const auto write = [&](int64_t i, Complex<double> value) {
        double* number = &y[(block * to.length + i) * to.inner + place * (gives_reals() ? 1 : 2)];
        number[0] = value.real;
        if (!gives_reals()) number[1] = value.imaginary;
      };
      transform_line(fourier, from.length, read, to.length, write);
    }
  }
  write_from(y, call.output());
}

std::shared_ptr<const Op> make_dft(const OpSpec& spec) {
  auto op = std::make_shared<Dft>();
  op->default_axis = spec.opset < 20 ? 1 : -2;
  op->inverse = spec.attributes.flag("inverse");
  op->onesided = spec.attributes.flag("onesided");
  return op;
}

}  // namespace anysize
