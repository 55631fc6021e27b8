// Attention without its matrix of scores. A panel of queries meets the keys a block at a time, under a running softmax.
//
// Everything is computed transposed, with the queries as the GEMM's columns. Vectors are then full however small a head
// is, and the weights of one GEMM's result are laid out as the next one reads them.
#include <array>
#include <limits>

#include "base/indexing.h"
#include "cpu/conv/panels.h"
#include "cpu/lower.h"
#include "lower/recipes/attention.h"
#include "ops/fused_attention.h"

namespace anysize::cpu {
namespace {

/// Its inputs are the node's, with the same batch axes. The keys are contiguous along their depth, the values along the
/// keys, and each mask along the queries unless it is the same for all.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Machine& machine, FusedAttention op) : machine_(machine), op_(std::move(op)) {}

  std::string name() const override { return "attention"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    ScratchAllocator allocator;
    allocate(launch, allocator);
    return checked_multiply(allocator.used(), machine_.threads());
  }

  void run(const Launch& launch) const override {
    const auto shape = launch.outputs[0].shape;
    const Panels panels(machine_.simd, shape.end()[-2]);
    const int64_t batch = element_count(shape.first(shape.size() - 2));
    const Range units = {0, batch * panels.count()};
    const double scores =
        static_cast<double>(batch * panels.padded_columns()) * static_cast<double>(key_count(launch) + 8);
    const double cycles =
        scores * static_cast<double>(depth_of(launch) + shape.back() + 12) / static_cast<double>(machine_.simd.lanes);
    const int64_t tasks = machine_.task_count(units.size(), cycles);
    machine_.for_each_flushed(tasks, [&](int64_t task, int thread) {
      const Scratch scratch = ScratchAllocator(launch.scratch).for_thread(thread, [&](ScratchAllocator& own) {
        return allocate(launch, own);
      });
      const Range mine = units.part(task, tasks);
      for (int64_t unit = mine.begin; unit < mine.end; ++unit)
        attend(launch, unit / panels.count(), panels[unit % panels.count()], scratch);
    });
  }

 private:
  /// Their scores fit the first-level cache.
  static constexpr int64_t keys_at_once = 16 * tile_rows;

  struct Scratch {
    /// Each has a column for each query.
    float* queries;
    float* scores;
    float* results;
    float* peaks;
    float* sums;
    /// The rows that the two GEMMs read and write.
    const float** key_rows;
    float** score_rows;
    const float** value_rows;
    float** result_rows;
  };

  static int64_t depth_of(const Launch& launch) { return launch.inputs[0].shape.back(); }
  static int64_t key_count(const Launch& launch) { return launch.inputs[1].shape.back(); }

  Scratch allocate(const Launch& launch, ScratchAllocator& allocator) const {
    const int64_t width = Panels::widest(machine_.simd);
    const int64_t channels = launch.outputs[0].shape.back();
    return {allocator.take<float>(checked_multiply(depth_of(launch), width)),
            allocator.take<float>(keys_at_once * width),
            allocator.take<float>(checked_multiply(channels, width)),
            allocator.take<float>(width),
            allocator.take<float>(width),
            allocator.take<const float*>(keys_at_once),
            allocator.take<float*>(keys_at_once),
            allocator.take<const float*>(channels + tile_rows),
            allocator.take<float*>(channels + tile_rows)};
  }

  template <class Pointer>
  static void point_at_rows(Pointer* pointers, Target matrix, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) pointers[row] = matrix[row];
    pad_to_tile(pointers, rows);
  }

  void attend(const Launch& launch, int64_t head, const Panel& panel, const Scratch& scratch) const {
    const Kernels& simd = machine_.simd;
    const int64_t depth = depth_of(launch);
    const int64_t channels = launch.outputs[0].shape.back();
    const Target queries = matrix_at(launch.inputs[0], head);
    const Target keys = {matrix_at(launch.inputs[1], head).data, launch.inputs[1].strides.back()};
    pack_panel(simd, {queries.data, launch.inputs[0].strides.back(), queries.stride}, depth, panel, scratch.queries);
    simd.multiply_add(scratch.queries, op_.scale, 0, scratch.queries, depth * panel.width);
    point_at_rows(scratch.value_rows, {matrix_at(launch.inputs[2], head).data, launch.inputs[2].strides.back()},
                  channels);
    point_at_rows(scratch.result_rows, {scratch.results, panel.width}, channels);
    // A finite start, so that a block of keys that are all hidden gets weights of 0, and not NaN.
    std::fill_n(scratch.peaks, panel.width, std::numeric_limits<float>::lowest());
    std::fill_n(scratch.sums, panel.width, 0.0F);

    const auto given_masks = launch.inputs.subspan(FusedAttention::first_mask_input);
    std::array<RunningSoftmax::Mask, FusedAttention::most_masks> masks;
    for (std::size_t i = 0; i < given_masks.size(); ++i) {
      const Target mask = matrix_at(given_masks[i], head);
      masks[i] = {mask[panel.first_column], given_masks[i].strides.back(), mask.stride != 0};
    }

    for (int64_t first = 0; first < key_count(launch); first += keys_at_once) {
      const int64_t count = std::min(keys_at_once, key_count(launch) - first);
      point_at_rows(scratch.key_rows, {keys[first], keys.stride}, count);
      if (first == 0 || count < keys_at_once) point_at_rows(scratch.score_rows, {scratch.scores, panel.width}, count);
      simd.gemm({.inputs = scratch.key_rows,
                 .depth = depth,
                 .weights = scratch.queries,
                 .outputs = scratch.score_rows,
                 .rows = count,
                 .columns = panel.width});
      simd.running_softmax({scratch.scores, count, panel.columns, panel.width, masks.data(), ssize(given_masks),
                            scratch.peaks, scratch.sums, scratch.results, first > 0 ? channels : 0});
      simd.gemm({.inputs = scratch.value_rows,
                 .input_offset = first,
                 .depth = count,
                 .weights = scratch.scores,
                 .outputs = scratch.result_rows,
                 .accumulate = first > 0,
                 .rows = channels,
                 .columns = panel.width});
      for (RunningSoftmax::Mask& mask : masks) mask.data += count * mask.key_stride;
    }
    write_results(launch, head, panel, scratch);
  }

  void write_results(const Launch& launch, int64_t head, const Panel& panel, const Scratch& scratch) const {
    const int64_t channels = launch.outputs[0].shape.back();
    const Target output = matrix_at(launch.outputs[0], head);
    float* factors = scratch.peaks;
    machine_.simd.unary(Function::reciprocal, 0, 0, scratch.sums, factors, panel.columns);
    machine_.simd.binary_rows(Function::multiply, {scratch.results, panel.width}, {factors, 0},
                              {scratch.results, panel.width}, channels, panel.columns);
    machine_.simd.transpose({scratch.results, panel.width}, {output[panel.first_column], output.stride}, channels,
                            panel.columns);
    if (!op_.zeroes_nan_weights && key_count(launch) > 0) return;
    for (int64_t query = 0; query < panel.columns; ++query) {
      if (!(scratch.sums[query] > 0)) std::fill_n(output[panel.first_column + query], channels, 0.0F);
    }
  }

  const Machine& machine_;
  FusedAttention op_;
};

/// Row-major, but with the last two axes swapped.
Order column_major(int64_t rank) {
  Order order = row_major(rank);
  std::swap(order.end()[-1], order.end()[-2]);
  return order;
}

}  // namespace

bool lower_attention(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<FusedAttention>(node);
  if (op == nullptr) return false;
  const auto by_columns = [&](ValueId value) {
    return lowering.contiguous(value, column_major(lowering.fact(value).rank()));
  };
  std::vector<View> inputs = {lowering.view(node.inputs[0]), by_columns(node.inputs[1]), by_columns(node.inputs[2])};
  for (const ValueId mask : std::span(node.inputs).subspan(FusedAttention::first_mask_input)) {
    const View view = lowering.view(mask);
    inputs.push_back(view.rank() >= 2 && view.strides.end()[-2] != 0 ? by_columns(mask) : view);
  }
  emit_attention(node, std::make_shared<AttentionKernel>(machine, *op), std::move(inputs), lowering);
  return true;
}

}  // namespace anysize::cpu
