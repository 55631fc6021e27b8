// Pools, Resize and GridSample.
#include "cuda/machine.h"
#include "cuda/operands.h"
#include "lower/recipes/resize.h"
#include "ops/grid_sample.h"
#include "ops/pool.h"

namespace anysize::cuda {
namespace {

/// Its parameters are the pads: top, left, bottom, right.
class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Gpu& gpu, const Pool& op, std::span<const WindowAxis> axes)
      : entry_(gpu.entry("pool")),
        settings_{.y = taps_of(axes[0]),
                  .x = taps_of(axes[1]),
                  .averages = op.kind == PoolKind::average ? 1 : 0,
                  .counts_pads = op.count_include_pad ? 1 : 0} {}

  std::string name() const override { return "cuda-pool"; }

  void run(const Launch& launch) const override {
    WindowArguments arguments = settings_;
    arguments.input = picture_of(launch.inputs[0]);
    arguments.output = picture_of(launch.outputs[0]);
    arguments.pixels = pixels_of(launch.outputs[0], ceil_div(arguments.output.channels, pack_length));
    arguments.has_aligned_packs = has_aligned_packs(arguments.input) ? 1 : 0;
    arguments.y.before = narrowed(launch.parameters[0]);
    arguments.x.before = narrowed(launch.parameters[1]);
    arguments.y.after = narrowed(launch.parameters[2]);
    arguments.x.after = narrowed(launch.parameters[3]);
    queue_of(launch).launch(entry_, blocks_for(arguments.pixels.items), arguments);
  }

 private:
  Entry entry_;
  WindowArguments settings_;
};

/// The host fills a table for each axis from the shared definition, so the card samples exactly where the CPU does.
class ResizeKernel final : public Kernel {
 public:
  ResizeKernel(const Gpu& gpu, PictureResize form) : entry_(gpu.entry("resize")), form_(std::move(form)) {}

  std::string name() const override { return "cuda-resize"; }

  void run(const Launch& launch) const override {
    const AxisSampling down = form_.sampling(launch, 0);
    const AxisSampling across = form_.sampling(launch, 1);
    StreamQueue::Table table = queue_of(launch).add_table(2 * (bytes_of_list(down) + bytes_of_list(across)));
    const int64_t channels = launch.outputs[0].shape[1];
    const Picture input = picture_of(launch.inputs[0]);
    const ResizeArguments arguments = {
        pixels_of(launch.outputs[0], form_.planar ? channels : ceil_div(channels, pack_length)),
        input,
        picture_of(launch.outputs[0]),
        fill(down, table),
        fill(across, table),
        form_.planar ? 1 : 0,
        has_aligned_packs(input) ? 1 : 0};
    queue_of(launch).launch(entry_, blocks_for(arguments.pixels.items), arguments);
  }

 private:
  static std::size_t bytes_of_list(const AxisSampling& axis) {
    return axis.output_length * axis.taps() * sizeof(float);
  }

  /// Takes the indices' and the weights' room from the front of `table`.
  static Samples fill(const AxisSampling& axis, StreamQueue::Table& table) {
    const std::size_t bytes = bytes_of_list(axis);
    axis.fill(reinterpret_cast<std::int32_t*>(table.on_host), reinterpret_cast<float*>(table.on_host + bytes));
    const std::byte* start = table.on_device;
    table = {table.on_host + 2 * bytes, start + 2 * bytes};
    return {reinterpret_cast<const int*>(start), reinterpret_cast<const float*>(start + bytes), axis.taps()};
  }

  Entry entry_;
  PictureResize form_;
};

/// Its second input is the grid, as [N, 2, H, W].
class GridSampleKernel final : public Kernel {
 public:
  GridSampleKernel(const Gpu& gpu, const GridSample& op)
      : entry_(gpu.entry("grid_sample")),
        settings_{.taps = op.interpolation == Interpolation::nearest  ? 1
                          : op.interpolation == Interpolation::linear ? 2
                                                                      : 4,
                  .outside = outside_of(op.beyond),
                  .aligns_corners = op.align_corners ? 1 : 0} {}

  std::string name() const override { return "cuda-grid-sample"; }

  void run(const Launch& launch) const override {
    GridSampleArguments arguments = settings_;
    arguments.input = picture_of(launch.inputs[0]);
    arguments.grid = picture_of(launch.inputs[1]);
    arguments.output = picture_of(launch.outputs[0]);
    arguments.pixels = pixels_of(launch.outputs[0], ceil_div(arguments.output.channels, pack_length));
    queue_of(launch).launch(entry_, blocks_for(arguments.pixels.items), arguments);
  }

 private:
  using Outside = GridSampleArguments::Outside;

  static Outside outside_of(Beyond beyond) {
    if (beyond == Beyond::zeros || beyond == Beyond::border)
      return beyond == Beyond::zeros ? Outside::zeros : Outside::border;
    return beyond == Beyond::mirror ? Outside::mirror : Outside::mirror_edge;
  }

  Entry entry_;
  GridSampleArguments settings_;
};

}  // namespace

std::shared_ptr<const Kernel> Machine::resize(const PictureResize& form) const {
  return std::make_shared<ResizeKernel>(gpu, form);
}

bool lower_grid_sample(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<GridSample>(node);
  if (op == nullptr || lowering.fact(node.inputs[0]).rank() != 4 ||
      lowering.fact(node.inputs[1]).dtype != DType::float32)
    return false;
  lowering.emit({std::make_shared<GridSampleKernel>(machine.gpu, *op),
                 {lowering.view(node.inputs[0]), lowering.view(node.inputs[1]).permuted({0, 3, 1, 2})},
                 {lowering.allocate(node.outputs[0], channels_last(4))}});
  return true;
}

bool lower_pool(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Pool>(node);
  const int64_t rank = lowering.fact(node.inputs[0]).rank();
  if (op == nullptr || op->kind == PoolKind::lp || rank > 4) return false;
  const std::vector<WindowAxis> axes = as_picture(op->axes(lowering.module().analysis.operands(node)));
  lowering.emit({std::make_shared<PoolKernel>(machine.gpu, *op, axes),
                 {as_picture(lowering.contiguous(node.inputs[0], channels_last(rank)))},
                 {as_picture(lowering.allocate(node.outputs[0], channels_last(rank)))},
                 {axes[0].pad_before, axes[1].pad_before, axes[0].pad_after, axes[1].pad_after}});
  return true;
}

}  // namespace anysize::cuda
