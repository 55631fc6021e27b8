#include "ops/compose.h"

#include <numeric>

#include "base/fail.h"
#include "base/indexing.h"

namespace anysize {

Fact infer_part(const Op& op, const Inference& node, std::vector<const Fact*> inputs) {
  if (!node.has_output(0)) fail("it leaves out its first output");
  Inference part = node;
  static_cast<Operands&>(part) = Operands(std::move(inputs));
  op.infer(part);
  return part.results().at(0).value();
}

Tensor run_part(const Op& op, std::vector<Tensor> inputs, Shape output) {
  Call call{std::move(inputs), {Tensor(DType::float64, std::move(output))}};
  op.run(call);
  return call.output();
}

Tensor permuted(const Tensor& tensor, const Shape& order) {
  Tensor result(tensor.dtype(), reordered(tensor.shape(), order));
  copy_box(result.shape(), size_of(tensor.dtype()), tensor.data(), reordered(dense_strides(tensor.shape()), order),
           result.data(), dense_strides(result.shape()));
  return result;
}

Shape moving_axis(int64_t rank, int64_t from, int64_t to) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

}  // namespace anysize
