#include "cpu/conv/sparse_gemm.h"

#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace anysize::cpu {
namespace {

/// One row in this many is looked at, to tell which way is the faster for a block.
constexpr int64_t rows_per_sample = 16;

/// In channels. With fewer, loading and storing the sums takes as long as adding to them.
constexpr int64_t shallowest_tap = 32;

/// In vectors. Fewer would wait for each other. A tile has fewer only where these are a little too many for one.
constexpr int64_t fewest_sums = 8;

/// The share of zeros from which skipping them pays, with a margin for a core that a second hardware thread shares.
/// With more registers the dense tile needs fewer loads.
double break_even(const Kernels& simd) { return simd.panel_width == 2 * simd.lanes ? 0.3 : 0.5; }

bool rectifies(const Activation& activation) {
  const bool is_relu6 = activation.function == Function::clip && activation.alpha == 0;
  return (activation.function == Function::relu || is_relu6) && activation.shift == 0;
}

bool ends_in_relu(const Node& node) {
  if (const auto* conv = op_as<Conv>(node)) return rectifies(conv->activation) && !conv->residual_after_activation;
  if (const auto* matmul = op_as<MatMul>(node))
    return rectifies(matmul->activation) && !matmul->residual_after_activation;
  if (const auto* gemm = op_as<Gemm>(node)) return rectifies(gemm->activation);
  const auto* elementwise = op_as<Elementwise>(node);
  return elementwise != nullptr && elementwise->function == Function::relu;
}

}  // namespace

bool comes_from_relu(ValueId value, const Lowering& lowering) {
  const auto producer_of = [&](ValueId made) {
    const int node = lowering.uses().producer(made);
    return node >= 0 ? &lowering.module().graph.nodes[node] : nullptr;
  };
  const auto is_rectified = [&](ValueId part) {
    return producer_of(part) != nullptr && ends_in_relu(*producer_of(part));
  };
  const Node* producer = producer_of(value);
  const bool is_joined = producer != nullptr && op_as<Concat>(*producer) != nullptr;
  return is_joined ? std::ranges::all_of(producer->inputs, is_rectified) : is_rectified(value);
}

bool may_skip_zeros(const ConvSpec& spec, const Kernels& simd) {
  return spec.follows_relu && spec.groups == 1 && spec.input_channels % simd.lanes == 0 &&
         spec.input_channels >= shallowest_tap && spec.output_channels % simd.panel_width == 0 &&
         spec.output_channels >= SparseGemm::fewest_panels(simd) * simd.panel_width;
}

SparseGemm::SparseGemm(const Kernels& simd, int64_t rows, int64_t taps, int64_t depth, ScratchAllocator& allocator)
    : simd_(simd),
      slices_per_tap_(ceil_div(depth, sparse_slice_depth(simd.lanes))),
      masks_{allocator.take<uint64_t>(taps * slices_per_tap_ * rows), rows},
      partial_sums_(allocator.take<float>(rows * widest_sparse_tile * simd.lanes)) {}

int64_t SparseGemm::fewest_panels(const Kernels& simd) { return fewest_sums * simd.lanes / simd.panel_width; }

bool SparseGemm::has_enough_zeros(const GemmBlock& block) const {
  int64_t zeros = 0;
  int64_t inputs = 0;
  for (int64_t row = std::min(block.rows, rows_per_sample) / 2; row < block.rows; row += rows_per_sample) {
    for (int64_t tap = 0; tap < block.taps; ++tap, inputs += block.depth)
      zeros += simd_.count_zeros(block.inputs[tap * block.tap_stride + row], block.depth);
  }
  return static_cast<double>(zeros) > break_even(simd_) * static_cast<double>(inputs);
}

bool SparseGemm::multiply(const GemmBlock& block) const {
  const int64_t width = simd_.panel_width;
  const Range panels = {0, block.columns / width};
  if (panels.size() < fewest_panels(simd_) || !has_enough_zeros(block)) return false;

  const int64_t panel_stride = block.taps * block.depth * width;
  const int64_t slice_depth = sparse_slice_depth(simd_.lanes);
  const int64_t slices = block.taps * slices_per_tap_;
  const int64_t tiles = ceil_div(block.columns, widest_sparse_tile * simd_.lanes);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Range own = panels.part(tile, tiles);
    SparseSlice slice = {.writes_masks = tile == 0,
                         .rows = block.rows,
                         .weights = block.weights + own.begin * panel_stride,
                         .panel_stride = panel_stride,
                         .panels = own.size(),
                         .partial_sums = partial_sums_,
                         .bias = block.bias + own.begin * width,
                         .residuals = block.residuals,
                         .epilogue = block.epilogue,
                         .output_offset = block.output_offset + own.begin * width};
    const float* next_tile = tile + 1 < tiles ? block.weights + own.end * panel_stride : block.upcoming;
    for (int64_t index = 0; index < slices; ++index, slice.weights += slice.upcoming) {
      const bool is_last = index + 1 == slices;
      slice.inputs = block.inputs + index / slices_per_tap_ * block.tap_stride;
      slice.input_offset = index % slices_per_tap_ * slice_depth;
      slice.depth = std::min(slice_depth, block.depth - slice.input_offset);
      slice.masks = masks_[index];
      slice.is_first = index == 0;
      slice.outputs = is_last ? block.outputs : nullptr;
      slice.upcoming = is_last ? next_tile - slice.weights : slice.depth * width;
      simd_.sparse_gemm(slice);
    }
  }
  return true;
}

}  // namespace anysize::cpu
