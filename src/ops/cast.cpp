#include "ops/cast.h"

#include <cstring>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "ops/formulas.h"
#include "ops/table.h"

namespace anysize {
namespace {

struct BitCast final : Op {
  DType to = DType::float32;

  void infer(Inference& node) const override {
    if (size_of(node.dtype(0)) != size_of(to)) {
      fail("{} and {} are not of the same width", name_of(node.dtype(0)), name_of(to));
    }
    node.set_output(0, to, node.shape(0));
  }

  void run(Call& call) const override {
    const Tensor& input = call.input(0);
    // A bool may hold only 0 or 1.
    if (to == DType::boolean) return convert(input, call.output());
    if (input.size() > 0) std::memcpy(call.output().data(), input.data(), input.bytes());
  }
};

}  // namespace

void Cast::infer(Inference& node) const {
  const Fact& input = node.input(0);
  const DType dtype = to ? *to : node.dtype(1);
  if (dtype == input.dtype) return node.set_output(0, input);
  // Folding would wait in vain for input 1 to be constant too.
  if (!to && input.constant && !input.elements && !node.input(1).constant) {
    return node.set_output(0, Fact::of(converted(input.constant, dtype)));
  }
  node.set_output(0, dtype, input.shape);
  if (!input.elements) return;
  std::vector<std::optional<Scalar>> formulas;
  for (const Scalar& element : *input.elements) formulas.push_back(cast_formula(dtype, element));
  set_formulas(node, formulas);
}

void Cast::run(Call& call) const { convert(call.input(0), call.output()); }

std::shared_ptr<const Op> make_cast(const OpSpec& spec) {
  auto op = std::make_shared<Cast>();
  op->to = supported_dtype(spec.attributes.get<int64_t>("to"));
  return op;
}

std::shared_ptr<const Op> make_cast_like(const OpSpec& /*spec*/) { return std::make_shared<Cast>(); }

std::shared_ptr<const Op> make_bit_cast(const OpSpec& spec) {
  auto op = std::make_shared<BitCast>();
  op->to = supported_dtype(spec.attributes.get<int64_t>("to"));
  return op;
}

}  // namespace anysize
