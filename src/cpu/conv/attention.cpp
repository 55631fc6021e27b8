// Attention without its matrix of scores. Many panels of queries meet the keys a block at a time, under a running
// softmax.
//
// Everything is computed transposed, with the queries as the GEMM's columns. Vectors are then full however small a head
// is, and the weights of one GEMM's result are laid out as the next one reads them.
#include <array>
#include <limits>
#include <utility>

#include "base/indexing.h"
#include "cpu/conv/panels.h"
#include "cpu/lower.h"
#include "lower/recipes/attention.h"
#include "ops/fused_attention.h"

namespace anysize::cpu {
namespace {

/// Its inputs are the node's, with the same batch axes. The keys are contiguous along their depth, the values along
/// their channels, and each mask along the queries unless it is the same for all.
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
      units.part(task, tasks).for_each_line(panels.count(), [&](int64_t index, Range mine) {
        const Head head = {index,
                           matrix_at(launch.inputs[0], index),
                           {matrix_at(launch.inputs[1], index).data, launch.inputs[1].strides.back()},
                           matrix_at(launch.inputs[2], index),
                           matrix_at(launch.outputs[0], index)};
        const int64_t groups = ceil_div(mine.size(), panels_at_once);
        for (int64_t group = 0; group < groups; ++group)
          attend(launch, head, panels, mine.part(group, groups), scratch);
      });
    });
  }

 private:
  /// Their scores fit the first-level cache.
  static constexpr int64_t keys_at_once = 16 * tile_rows;

  /// They share the fetching of each block of keys and values.
  static constexpr int64_t panels_at_once = 48;

  /// Heads usually lie side by side, so that one's rows are far apart and share a few of the cache's sets. This many
  /// panels repay a dense copy of a block.
  static constexpr int64_t fewest_panels_for_a_copy = 12;

  /// What lasts from one block of keys to the next. Each has a column for each query.
  struct PanelState {
    float* queries;
    float* results;
    float* peaks;
    float* sums;
  };

  struct Scratch {
    std::array<PanelState, panels_at_once> panels;
    float* scores;
    float* keys;
    float* values;
    /// The rows that the GEMM for the scores reads and writes.
    const float** key_rows;
    float** score_rows;
    const float** upcoming_rows;
  };

  /// Each matrix has a row for each token.
  struct Head {
    int64_t index;
    Target queries;
    Target keys;
    Target values;
    Target output;
  };

  /// Rows that lie far apart are no stream that the processor would see, so they are listed to be fetched.
  struct RowList {
    const float** rows;
    int64_t count = 0;

    void add(Target matrix, Range own) {
      for (int64_t row = own.begin; row < own.end; ++row) rows[count++] = matrix[row];
    }
  };

  static Range queries_of(const Panel& panel) { return {panel.first_column, panel.first_column + panel.columns}; }
  static int64_t depth_of(const Launch& launch) { return launch.inputs[0].shape.back(); }
  static int64_t key_count(const Launch& launch) { return launch.inputs[1].shape.back(); }

  Scratch allocate(const Launch& launch, ScratchAllocator& allocator) const {
    const int64_t width = Panels::widest(machine_.simd);
    const int64_t channels = launch.outputs[0].shape.back();
    const int64_t count = std::min(Panels(machine_.simd, launch.outputs[0].shape.end()[-2]).count(), panels_at_once);
    const int64_t copied_keys = count >= fewest_panels_for_a_copy ? keys_at_once : 0;
    std::array<PanelState, panels_at_once> panels = {};
    for (PanelState& panel : std::span(panels).first(count)) {
      panel = {allocator.take<float>(checked_multiply(depth_of(launch), width)),
               allocator.take<float>(checked_multiply(channels, width)), allocator.take<float>(width),
               allocator.take<float>(width)};
    }
    return {panels,
            allocator.take<float>(keys_at_once * width),
            allocator.take<float>(checked_multiply(copied_keys, depth_of(launch))),
            allocator.take<float>(checked_multiply(copied_keys, channels)),
            allocator.take<const float*>(keys_at_once),
            allocator.take<float*>(keys_at_once),
            allocator.take<const float*>(2 * (keys_at_once + width))};
  }

  template <class Pointer>
  static void point_at_rows(Pointer* pointers, Target matrix, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) pointers[row] = matrix[row];
    pad_to_tile(pointers, rows);
  }

  void attend(const Launch& launch, const Head& head, const Panels& all, Range group, const Scratch& scratch) const {
    std::array<Panel, panels_at_once> panels;
    for (int64_t i = 0; i < group.size(); ++i) panels[i] = all[group.begin + i];
    const Range keys = {0, key_count(launch)};
    const int64_t blocks = std::max<int64_t>(ceil_div(keys.size(), keys_at_once), 1);
    std::pair<int64_t, int64_t> scores_shape;
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = keys.part(index, blocks, tile_rows);
      const Range next = keys.part(index + 1, blocks, tile_rows);
      const auto rows_of = [&](Target matrix, int64_t length, float* copy) {
        const Target rows = matrix.from(block.begin);
        if (matrix.stride <= length || group.size() < fewest_panels_for_a_copy) return rows;
        machine_.simd.copy({rows.data, rows.stride}, 1, {copy, length}, block.size(), length);
        return Target{copy, length};
      };
      point_at_rows(scratch.key_rows, rows_of(head.keys, depth_of(launch), scratch.keys), block.size());
      const Target values = rows_of(head.values, launch.outputs[0].shape.back(), scratch.values);
      for (int64_t i = 0; i < group.size(); ++i) {
        const Panel& panel = panels[i];
        if (index == 0) start(launch, head.queries, panel, scratch.panels[i]);
        if (const std::pair shape(block.size(), panel.width); std::exchange(scores_shape, shape) != shape)
          point_at_rows(scratch.score_rows, {scratch.scores, panel.width}, block.size());

        // Each panel fetches a share of the next block, and what the first and the last block have to wait for.
        RowList upcoming = {scratch.upcoming_rows};
        const Range share = next.part(i, group.size());
        upcoming.add(head.keys, share);
        upcoming.add(head.values, share);
        if (blocks > 1 && index == 0 && i + 1 < group.size()) upcoming.add(head.queries, queries_of(panels[i + 1]));
        if (blocks > 1 && next.size() == 0) upcoming.add(head.output, queries_of(panel));

        meet_keys(launch, head.index, panel, block, {values.data, values.stride}, upcoming.count, scratch.panels[i],
                  scratch);
        if (next.size() == 0) write_results(launch, head.output, panel, scratch.panels[i]);
      }
    }
  }

  void start(const Launch& launch, Target queries, const Panel& panel, const PanelState& state) const {
    pack_panel(machine_.simd, {queries.data, launch.inputs[0].strides.back(), queries.stride}, depth_of(launch), panel,
               state.queries);
    machine_.simd.multiply_add(state.queries, op_.scale, 0, state.queries, depth_of(launch) * panel.width);
    std::fill_n(state.results, launch.outputs[0].shape.back() * panel.width, 0.0F);
    // A finite start, so that a block of keys that are all hidden gets weights of 0, and not NaN.
    std::fill_n(state.peaks, panel.width, std::numeric_limits<float>::lowest());
    std::fill_n(state.sums, panel.width, 0.0F);
  }

  void meet_keys(const Launch& launch, int64_t head, const Panel& panel, Range keys, Source values,
                 int64_t upcoming_rows, const PanelState& state, const Scratch& scratch) const {
    const Kernels& simd = machine_.simd;
    const int64_t channels = launch.outputs[0].shape.back();
    const auto given_masks = launch.inputs.subspan(FusedAttention::first_mask_input);
    std::array<RunningSoftmax::Mask, FusedAttention::most_masks> masks;
    for (std::size_t i = 0; i < given_masks.size(); ++i) {
      const Target mask = matrix_at(given_masks[i], head);
      const int64_t key_stride = given_masks[i].strides.back();
      masks[i] = {mask[panel.first_column] + keys.begin * key_stride, key_stride, mask.stride != 0};
    }

    simd.gemm({.inputs = scratch.key_rows,
               .depth = depth_of(launch),
               .weights = state.queries,
               .outputs = scratch.score_rows,
               .rows = keys.size(),
               .columns = panel.width});
    const RunningSoftmax step = {.scores = scratch.scores,
                                 .keys = keys.size(),
                                 .queries = panel.columns,
                                 .width = panel.width,
                                 .masks = masks.data(),
                                 .mask_count = ssize(given_masks),
                                 .peaks = state.peaks,
                                 .sums = state.sums,
                                 .results = state.results,
                                 .result_rows = channels,
                                 .upcoming_rows = scratch.upcoming_rows,
                                 .upcoming_row_count = upcoming_rows};
    simd.running_softmax(step);
    simd.add_values(step, values);
  }

  void write_results(const Launch& launch, Target output, const Panel& panel, const PanelState& state) const {
    const int64_t channels = launch.outputs[0].shape.back();
    float* factors = state.peaks;
    machine_.simd.unary(Function::reciprocal, 0, 0, state.sums, factors, panel.columns);
    machine_.simd.binary_rows(Function::multiply, {state.results, panel.width}, {factors, 0},
                              {state.results, panel.width}, channels, panel.columns);
    machine_.simd.transpose({state.results, panel.width}, output.from(panel.first_column), channels, panel.columns);
    if (!op_.zeroes_nan_weights && key_count(launch) > 0) return;
    for (int64_t query = 0; query < panel.columns; ++query) {
      if (!(state.sums[query] > 0)) std::fill_n(output[panel.first_column + query], channels, 0.0F);
    }
  }

  const Machine& machine_;
  FusedAttention op_;
};

}  // namespace

bool lower_attention(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<FusedAttention>(node);
  if (op == nullptr) return false;
  const auto by_columns = [&](ValueId value) {
    return lowering.contiguous(value, column_major(lowering.fact(value).rank()));
  };
  std::vector<View> inputs = {lowering.view(node.inputs[0]), by_columns(node.inputs[1]),
                              lowering.contiguous(node.inputs[2], row_major(lowering.fact(node.inputs[2]).rank()))};
  for (const ValueId mask : std::span(node.inputs).subspan(FusedAttention::first_mask_input)) {
    const View view = lowering.view(mask);
    inputs.push_back(view.rank() >= 2 && view.strides.end()[-2] != 0 ? by_columns(mask) : view);
  }
  emit_attention(node, std::make_shared<AttentionKernel>(machine, *op), std::move(inputs), lowering);
  return true;
}

}  // namespace anysize::cpu
