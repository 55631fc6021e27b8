#include "ops/concat.h"

#include "base/indexing.h"
#include "ops/table.h"

namespace anysize {

void Concat::infer(Inference& node) const {
  Dims shape = node.shape(0);
  const int64_t along = normalize_axis(axis, ssize(shape));
  for (int64_t i = 1; i < node.input_count(); ++i) {
    node.expect_same_dtype(i, 0);
    node.expect_rank(i, ssize(shape));
    for (int64_t a = 0; a < ssize(shape); ++a) {
      shape[a] = a == along ? shape[a] + node.shape(i)[a] : node.require_equal(shape[a], node.shape(i)[a]);
    }
  }
  node.set_output(0, node.dtype(0), shape);
}

void Concat::run(Call& call) const {
  Tensor& output = call.output();
  const int64_t along = normalize_axis(axis, ssize(output.shape()));
  const Shape strides = dense_strides(output.shape());
  const std::size_t element_bytes = size_of(output.dtype());
  auto* place = static_cast<std::byte*>(output.data());
  for (const Tensor& input : call.inputs) {
    copy_box(input.shape(), element_bytes, input.data(), dense_strides(input.shape()), place, strides);
    if (input.size() > 0) place += input.shape()[along] * strides[along] * element_bytes;
  }
}

std::shared_ptr<const Op> make_concat(const OpSpec& spec) {
  auto op = std::make_shared<Concat>();
  op->axis = spec.attributes.get<int64_t>("axis");
  return op;
}

}  // namespace anysize
