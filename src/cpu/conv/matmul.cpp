// GEMMs. With constant weights, one is a pointwise convolution. Otherwise, as in attention, the right-hand
// matrix is packed a panel at a time as it is needed.
#include "base/indexing.h"
#include "cpu/conv/layers.h"
#include "cpu/conv/sparse_gemm.h"
#include "cpu/conv/windows.h"
#include "cpu/primitives.h"

namespace anysize::cpu {
namespace {

/// Both inputs and the output are [batch..., rows, columns], with the same batch axes.
class BatchedGemm final : public Kernel {
 public:
  BatchedGemm(const Machine& machine, const Activation& activation)
      : machine_(machine), epilogue_(epilogue_of(activation)) {}

  std::string name() const override { return "batched-matmul"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    ScratchAllocator allocator;
    allocate(launch, allocator);
    return checked_multiply(allocator.used(), machine_.threads());
  }

  void run(const Launch& launch) const override {
    const auto shape = launch.outputs[0].shape;
    const int64_t batch = element_count(shape.first(shape.size() - 2));
    const Range rows = {0, shape.end()[-2]};
    const Panels panels(machine_.simd, shape.back());
    const double cycles = static_cast<double>(element_count(shape)) * static_cast<double>(depth_of(launch) + 8) /
                          static_cast<double>(machine_.simd.lanes);
    // Splitting the rows packs a panel more than once, so it is the last resort.
    const int64_t strips = batch * panels.count();
    const int64_t row_parts =
        strips >= 4 * machine_.threads()
            ? 1
            : machine_.task_count(std::min(machine_.threads(), ceil_div(rows.size(), block)), cycles);
    const int64_t tasks = machine_.task_count(strips * row_parts, cycles);
    const auto per_thread = static_cast<int64_t>(scratch_bytes(launch)) / machine_.threads();
    machine_.for_each_flushed(tasks, [&](int64_t task, int thread) {
      const Range units = Range{0, strips * row_parts}.part(task, tasks);
      for (int64_t unit = units.begin; unit < units.end; ++unit) {
        const int64_t strip = unit / row_parts;
        multiply_strip(launch, strip / panels.count(), panels[strip % panels.count()],
                       rows.part(unit % row_parts, row_parts, tile_rows), launch.scratch + thread * per_thread);
      }
    });
  }

 private:
  static constexpr int64_t block = 96;

  struct Scratch {
    float* panel;
    const float** inputs;
    float** outputs;
  };

  static int64_t depth_of(const Launch& launch) { return launch.inputs[0].shape.back(); }

  Scratch allocate(const Launch& launch, ScratchAllocator& allocator) const {
    return {allocator.take<float>(checked_multiply(depth_of(launch), Panels::widest(machine_.simd))),
            allocator.take<const float*>(block), allocator.take<float*>(block)};
  }

  void multiply_strip(const Launch& launch, int64_t index, const Panel& panel, Range rows, std::byte* memory) const {
    const Kernels& simd = machine_.simd;
    ScratchAllocator allocator(memory);
    const Scratch scratch = allocate(launch, allocator);
    const Target left = matrix_at(launch.inputs[0], index);
    const Target right = matrix_at(launch.inputs[1], index);
    const Target product = matrix_at(launch.outputs[0], index);
    pack_panel(simd, {right.data, right.stride, launch.inputs[1].strides.back()}, depth_of(launch), panel,
               scratch.panel);
    for (int64_t top = rows.begin; top < rows.end; top += block) {
      const int64_t count = std::min(block, rows.end - top);
      for (int64_t row = 0; row < count; ++row) {
        scratch.inputs[row] = left[top + row];
        scratch.outputs[row] = product[top + row] + panel.first_column;
      }
      pad_to_tile(scratch.inputs, count);
      pad_to_tile(scratch.outputs, count);
      multiply(simd, {.inputs = scratch.inputs,
                      .depth = depth_of(launch),
                      .weights = scratch.panel,
                      .outputs = scratch.outputs,
                      .epilogue = &epilogue_,
                      .rows = count,
                      .columns = panel.columns});
    }
  }

  const Machine& machine_;
  Epilogue epilogue_;
};

}  // namespace

void VectorPrimitives::emit_linear(const Node& node, const Linear& linear, Lowering& lowering) const {
  const ConvSpec spec = {.input_channels = linear.inputs(),
                         .output_channels = linear.outputs(),
                         .weights = {floats_of(linear.weights), linear.input_stride(), linear.output_stride()},
                         .bias = linear.bias,
                         .epilogue = epilogue_of(linear.activation, linear.residual_after_activation),
                         .follows_relu = comes_from_relu(node.inputs[0], lowering)};
  const Order input_order = row_major(lowering.fact(node.inputs[0]).rank());
  const bool is_flattened = input_order.size() > 4;
  const auto read = [&](ValueId value) {
    return rows_as_pixels(is_flattened ? lowering.dense(value) : lowering.contiguous(value, input_order));
  };
  const View input = read(node.inputs[0]);
  const View residual = linear.residual == absent ? View() : read(linear.residual);
  const View output = is_flattened ? lowering.allocate_dense(node.outputs[0], input_order)
                                   : lowering.allocate(node.outputs[0], input_order);
  const View pixels = rows_as_pixels(output);
  const auto layer = choose_layer(linear.weights, spec, pixels.shape, lowering, machine_);
  lowering.emit(step_of_layers({{layer, input, pixels, residual}}, machine_));
}

void VectorPrimitives::emit_batched(const View& left, const View& right, const View& output,
                                    const Activation& activation, Lowering& lowering) const {
  lowering.emit({std::make_shared<BatchedGemm>(machine_, activation),
                 {over_batch_of(output, left), over_batch_of(output, right)},
                 {output}});
}

}  // namespace anysize::cpu
