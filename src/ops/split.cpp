#include "ops/split.h"

#include <numeric>

#include "base/fail.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {

std::optional<std::vector<Expr>> Split::lengths(const Operands& inputs) const {
  if (inputs.has_input(1) && inputs.fixed_size(1) > 0) {
    expect_size(inputs, 1, piece_count);
    return inputs.ints(1);
  }
  const Expr whole = inputs.shape(0)[normalize_axis(axis, inputs.rank(0))];
  std::vector<Expr> pieces(piece_count, uneven ? ceil_div(whole, piece_count) : floor_div(whole, piece_count));
  if (uneven) pieces.back() = whole - pieces[0] * (piece_count - 1);
  return pieces;
}

void Split::infer(Inference& node) const {
  Dims shape = node.shape(0);
  const int64_t along = normalize_axis(axis, ssize(shape));
  const auto pieces = lengths(node);
  if (pieces) {
    for (const Expr piece : *pieces) node.require(less_equal(0, piece), "would cut off a {size} of {}", {piece});
    node.require_equal(shape[along], std::accumulate(pieces->begin(), pieces->end(), Expr(0)),
                       "cuts a {size} of {} into pieces that add up to {}");
  }
  for (int64_t i = 0; i < piece_count; ++i) {
    if (!node.has_output(i)) continue;
    shape[along] = pieces ? (*pieces)[i] : node.unknown_length();
    node.set_output(i, node.dtype(0), shape);
  }
}

void Split::run(Call& call) const {
  const Tensor& input = call.input(0);
  if (input.size() == 0) return;
  const Shape strides = dense_strides(input.shape());
  const int64_t stride = strides[normalize_axis(axis, ssize(strides))];
  const Shape pieces = to_shape(lengths(CallFacts(call).operands()).value()).value();
  int64_t start = 0;
  for (int64_t i = 0; i < piece_count; start += pieces[i++]) {
    if (!call.has_output(i)) continue;
    Tensor& output = call.output(i);
    copy_box(output.shape(), size_of(input.dtype()), element_at(input, start * stride), strides, output.data(),
             dense_strides(output.shape()));
  }
}

std::shared_ptr<const Op> make_split(const OpSpec& spec) {
  auto op = std::make_shared<Split>();
  op->axis = spec.attributes.get<int64_t>("axis", 0);
  op->uneven = spec.opset >= 18;
  op->piece_count = spec.attributes.get<int64_t>("num_outputs", spec.output_count);
  if (op->piece_count != spec.output_count || op->piece_count < 1) {
    fail("it cuts {} pieces but has {} outputs", op->piece_count, spec.output_count);
  }
  return op;
}

}  // namespace anysize
