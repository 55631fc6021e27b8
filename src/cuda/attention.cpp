// Fused attention, for heads of up to 64 channels. Longer ones stay two GEMMs and a Softmax.
#include "lower/recipes/attention.h"

#include <algorithm>

#include "cuda/machine.h"
#include "cuda/operands.h"
#include "ops/fused_attention.h"
#include "passes/fuse_attention.h"

namespace anysize::cuda {
namespace {

constexpr int narrow_head = 32;
constexpr int wide_head = 64;
static_assert(FusedAttention::most_masks == AttentionArguments::most_masks);

Matrices matrices_of(const Array& array) {
  const int64_t rank = ssize(array.shape);
  // With one row the stride may be anything, but a copy's address must be aligned even if it reads nothing.
  Matrices matrices = {.start = pointer_to(array),
                       .row_stride = array.shape[rank - 2] == 1 ? 0 : array.strides[rank - 2]};
  for (int64_t i = 0; i < rank - 2; ++i) matrices.batch_strides[i] = array.strides[rank - 3 - i];
  return matrices;
}

class GpuAttention final : public Kernel {
 public:
  GpuAttention(const Machine& machine, const FusedAttention& op, int width)
      : entry_(entry_for(machine, width)), scale_(op.scale), zeroes_nan_weights_(op.zeroes_nan_weights) {}

  std::string name() const override { return "cuda-attention"; }

  void run(const Launch& launch) const override {
    const Array& keys = launch.inputs[1];
    const auto shape = launch.outputs[0].shape;
    const auto masks = launch.inputs.subspan(FusedAttention::first_mask_input);
    AttentionArguments arguments = {
        .queries = matrices_of(launch.inputs[0]),
        .keys = matrices_of(keys),
        .values = matrices_of(launch.inputs[2]),
        .output = matrices_of(launch.outputs[0]),
        .query_blocks = divisor_of(ceil_div(shape.end()[-2], AttentionArguments::block_queries)),
        .mask_count = narrowed(ssize(masks)),
        .query_count = narrowed(shape.end()[-2]),
        .key_count = narrowed(keys.shape.back()),
        .depth = narrowed(keys.shape.end()[-2]),
        .channels = narrowed(shape.back()),
        .scale = scale_,
        .zeroes_nan_weights = zeroes_nan_weights_ ? 1 : 0};
    arguments.keys.row_stride = arguments.key_count == 1 ? 0 : keys.strides.back();
    std::transform(masks.begin(), masks.end(), arguments.masks, matrices_of);
    int64_t blocks = arguments.query_blocks.value;
    for (int64_t i = 0; i < ssize(shape) - 2; ++i) {
      arguments.batches[i] = divisor_of(shape.end()[-3 - i]);
      blocks = narrowed(blocks * arguments.batches[i].value);
    }
    queue_of(launch).launch(entry_, blocks, arguments);
  }

 private:
  static Entry entry_for(const Machine& machine, int width) {
    using Arguments = AttentionArguments;
    const bool is_half = machine.precision == Precision::fp16;
    const int tokens =
        Arguments::block_queries + 2 * (is_half ? Arguments::half_block_keys : Arguments::float_block_keys);
    const int operands = tokens * (width * (is_half ? 2 : 4) + chunk_bytes);
    const int results = Arguments::block_queries * (width + sums_padding) * static_cast<int>(sizeof(float));
    const std::string name = (is_half ? "attention_fp16_" : "attention_fp32_") + std::to_string(width);
    return machine.gpu.entry(name.c_str(), is_half ? half_family_of(machine.card) : Family::common, Arguments::threads,
                             std::max(operands, results));
  }

  Entry entry_;
  float scale_;
  bool zeroes_nan_weights_;
};

/// In float32, and contiguous along the keys.
View as_rows_of_floats(View mask, Expr keys, Lowering& lowering) {
  if (mask.rank() == 0) mask = mask.unsqueezed(0);
  Dims shape = mask.shape;
  shape.back() = keys;
  mask = mask.broadcast_to(shape);
  if (mask.dtype == DType::float32 && mask.is_contiguous_along(mask.rank() - 1)) return mask;
  // What an Expand has only repeated need not be written out.
  for (int64_t axis = 0; axis + 1 < mask.rank(); ++axis) {
    if (mask.strides[axis] == 0) mask.shape[axis] = min(mask.shape[axis], 1);
  }
  const View rows = lowering.temporary(DType::float32, mask.shape, row_major(mask.rank()));
  lowering.copy(mask, rows);
  return rows.broadcast_to(shape);
}

}  // namespace

void fuse_supported_attention(Module& module) {
  fuse_attention_within(module, {wide_head, Matrices::most_batch_axes + 2});
}

bool lower_attention(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<FusedAttention>(node);
  if (op == nullptr) return false;
  const auto by_token = [&](const View& view) {
    return in_chunks(view, view.rank() - 1, machine.operand_type(), lowering);
  };
  const View keys = lowering.view(node.inputs[1]);
  const Order swapped = column_major(keys.rank());
  std::vector<View> inputs = {by_token(lowering.view(node.inputs[0])),
                              by_token(keys.permuted(swapped)).permuted(swapped),
                              by_token(lowering.view(node.inputs[2]))};
  for (const ValueId mask : std::span(node.inputs).subspan(FusedAttention::first_mask_input))
    inputs.push_back(as_rows_of_floats(lowering.view(mask), keys.shape.back(), lowering));
  const bool is_narrow = max(inputs[0].shape.back(), inputs[2].shape.back()).interval().max <= narrow_head;
  emit_attention(node, std::make_shared<GpuAttention>(machine, *op, is_narrow ? narrow_head : wide_head),
                 std::move(inputs), lowering);
  return true;
}

}  // namespace anysize::cuda
