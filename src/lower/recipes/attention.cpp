#include "lower/recipes/attention.h"

#include "lower/recipes/primitives.h"
#include "ops/fused_attention.h"

namespace anysize {

void emit_attention(const Node& node, std::shared_ptr<const Kernel> kernel, std::vector<View> inputs,
                    Lowering& lowering) {
  Dims scores = lowering.fact(node.outputs[0]).shape;
  const int64_t rank = ssize(scores);
  scores.back() = inputs[1].shape.back();
  for (View& mask : std::span(inputs).subspan(FusedAttention::first_mask_input)) mask = mask.broadcast_to(scores);

  // The result lies as the queries do, so joining the heads again moves nothing.
  const View queries = lowering.view(node.inputs[0]);
  Order order = queries.rank() == rank ? lowering.order_of(queries) : row_major(rank);
  std::erase(order, rank - 1);
  order.push_back(rank - 1);
  const View output = lowering.allocate(node.outputs[0], order);
  for (View& input : inputs) input = over_batch_of(output, input);
  lowering.emit({std::move(kernel), std::move(inputs), {output}});
}

}  // namespace anysize
