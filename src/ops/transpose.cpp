#include "ops/transpose.h"

#include <numeric>

#include "base/fail.h"
#include "base/indexing.h"
#include "base/text.h"
#include "ops/table.h"

namespace anysize {

std::vector<int64_t> Transpose::permutation(int64_t rank) const {
  if (!perm) {
    std::vector<int64_t> reversed(rank);
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return reversed;
  }
  if (ssize(*perm) != rank) fail("the permutation {} does not suit a rank of {}", describe_list(*perm), rank);
  return normalize_axes(*perm, rank);
}

void Transpose::infer(Inference& node) const {
  Dims shape;
  for (const int64_t axis : permutation(node.rank(0))) shape.push_back(node.shape(0)[axis]);
  node.set_output(0, node.dtype(0), shape);
}

void Transpose::run(Call& call) const {
  const Tensor& input = call.input(0);
  Tensor& output = call.output();
  const Shape input_strides = dense_strides(input.shape());
  Shape strides;
  for (const int64_t axis : permutation(ssize(input.shape()))) strides.push_back(input_strides[axis]);
  copy_box(output.shape(), size_of(input.dtype()), input.data(), strides, output.data(), dense_strides(output.shape()));
}

std::shared_ptr<const Op> make_transpose(const OpSpec& spec) {
  auto op = std::make_shared<Transpose>();
  op->perm = spec.attributes.find<std::vector<int64_t>>("perm");
  return op;
}

}  // namespace anysize
