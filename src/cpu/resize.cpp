// Resize of height and width, in two passes from a small table for each axis. Each input row is resampled along its
// length once, into a ring, and each output row is a blend of rows of the ring.
#include "ops/resize.h"

#include <array>
#include <utility>

#include "cpu/layer.h"
#include "cpu/lower.h"

namespace anysize::cpu {
namespace {

/// Its inputs are the picture, and the node's scales and sizes. A planar one treats every channel as a picture.
class ResizeKernel final : public Kernel {
 public:
  /// The picture's axes are the node's batch, channels, `height_axis` and the one after it.
  ResizeKernel(const Machine& machine, Resize op, int64_t height_axis, bool planar)
      : machine_(machine), op_(std::move(op)), height_axis_(height_axis), planar_(planar) {}

  std::string name() const override { return planar_ ? "resize-planes" : "resize-pixels"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    Carver carver;
    const Geometry geometry = geometry_of(launch, most_taps(launch, 2), most_taps(launch, 3));
    carve_tables(geometry, carver);
    for (int64_t thread = 0; thread < machine_.threads(); ++thread) carve_ring(geometry, carver);
    return carver.used();
  }

  void run(const Launch& launch) const override {
    const AxisSampling down = sampling(launch, 0);
    const AxisSampling across = sampling(launch, 1);
    const Geometry geometry = geometry_of(launch, down.taps(), across.taps());
    Carver carver(launch.scratch);
    const Tables tables = carve_tables(geometry, carver);
    fill_tables(geometry, down, across, tables);

    const Image& output = geometry.output;
    const int64_t pictures = output.batch * (planar_ ? output.channels : 1);
    const double cycles = static_cast<double>(output.pixel_count() * output.channels) / 2;
    machine_.split(pictures * output.height, cycles, [&](Range rows, int thread) {
      const Ring ring = carver.for_thread(thread, [&](Carver& own) { return carve_ring(geometry, own); });
      rows.for_each_line(output.height,
                         [&](int64_t picture, Range mine) { resize_rows(geometry, tables, ring, picture, mine); });
    });
  }

 private:
  struct Geometry {
    Image input;
    Image output;
    int64_t row_taps;
    int64_t column_taps;
    /// Floats in a pixel of one picture, and entries in a row of the column table.
    int64_t depth;
    int64_t pitch;
  };

  struct Tables {
    std::int32_t* row_indices;
    float* row_weights;
    /// As the sampling gives them, and as the kernels read them.
    std::int32_t* given_indices;
    float* given_weights;
    std::int32_t* column_indices;
    float* column_weights;
  };

  struct Ring {
    float* rows;
    /// The input row in each place.
    int64_t* held;
    const float** taps;
  };

  Geometry geometry_of(const Launch& launch, int64_t row_taps, int64_t column_taps) const {
    const Image output = Image::of(launch.outputs[0]);
    return {Image::of(launch.inputs[0]),
            output,
            row_taps,
            column_taps,
            planar_ ? 1 : output.channels,
            round_up(output.width, machine_.simd.lanes)};
  }

  /// A bound from the lengths alone, since the scales cannot be read when a size is bound.
  int64_t most_taps(const Launch& launch, int64_t axis) const {
    const int64_t taps = op_.rule.interpolation == Interpolation::nearest  ? 1
                         : op_.rule.interpolation == Interpolation::linear ? 2
                                                                           : 4;
    if (!op_.rule.antialias) return taps;
    return taps * (2 * ceil_div(launch.inputs[0].shape[axis], launch.outputs[0].shape[axis]) + 1) + 2;
  }

  AxisSampling sampling(const Launch& launch, int64_t which) const {
    const auto in_node_order = [&](std::span<const int64_t> nchw) {
      return height_axis_ == 2 ? std::array{nchw[0], nchw[1], nchw[2], nchw[3]}
                               : std::array{nchw[0], nchw[2], nchw[3], nchw[1]};
    };
    const auto length = [](const Array& array) {
      return array.shape.empty() ? 0 : static_cast<std::size_t>(array.shape[0]);
    };
    const Array& scales = launch.inputs[1];
    const Array& sizes = launch.inputs[2];
    return op_.sampling(height_axis_ + which, in_node_order(launch.inputs[0].shape),
                        in_node_order(launch.outputs[0].shape), {scales.as<const float>(), length(scales)},
                        {sizes.as<const int64_t>(), length(sizes)});
  }

  static Tables carve_tables(const Geometry& geometry, Carver& carver) {
    const int64_t rows = checked_multiply(geometry.output.height, geometry.row_taps);
    const int64_t columns = checked_multiply(geometry.pitch, geometry.column_taps);
    return {carver.take<std::int32_t>(rows), carver.take<float>(rows),           carver.take<std::int32_t>(columns),
            carver.take<float>(columns),     carver.take<std::int32_t>(columns), carver.take<float>(columns)};
  }

  static Ring carve_ring(const Geometry& geometry, Carver& carver) {
    return {carver.take<float>(checked_multiply(geometry.row_taps, geometry.pitch * geometry.depth)),
            carver.take<int64_t>(geometry.row_taps), carver.take<const float*>(geometry.row_taps)};
  }

  static void fill_tables(const Geometry& geometry, const AxisSampling& down, const AxisSampling& across,
                          const Tables& tables) {
    down.fill(tables.row_indices, tables.row_weights);
    across.fill(tables.given_indices, tables.given_weights);
    for (int64_t tap = 0; tap < geometry.column_taps; ++tap) {
      for (int64_t x = 0; x < geometry.pitch; ++x) {
        const int64_t given = std::min(x, geometry.output.width - 1) * geometry.column_taps + tap;
        tables.column_indices[tap * geometry.pitch + x] = tables.given_indices[given];
        tables.column_weights[tap * geometry.pitch + x] = tables.given_weights[given];
      }
    }
  }

  void resize_rows(const Geometry& geometry, const Tables& tables, const Ring& ring, int64_t picture,
                   Range rows) const {
    const Kernels& simd = machine_.simd;
    const auto& [input, output, taps, column_taps, depth, pitch] = geometry;
    const int64_t image = planar_ ? picture / output.channels : picture;
    const int64_t channel = planar_ ? picture % output.channels : 0;
    const RowSampling columns = {tables.column_indices,
                                 column_taps > 1 ? tables.column_weights : nullptr,
                                 column_taps,
                                 output.width,
                                 pitch,
                                 input.width};
    const bool is_flat = planar_ || output.pixel_stride == depth;

    std::fill_n(ring.held, taps, -1);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      // The rows of one output are neighbours, so no two of them share a place.
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t source = tables.row_indices[y * taps + tap];
        float* place = ring.rows + source % taps * pitch * depth;
        ring.taps[tap] = place;
        if (std::exchange(ring.held[source % taps], source) == source) continue;
        const float* from = input.row(image, source) + channel * input.channel_stride;
        planar_ ? simd.resample_plane(columns, from, place)
                : simd.resample_pixels(columns, {from, input.pixel_stride}, {place, depth}, depth);
      }
      const Target to = {output.row(image, y) + channel * output.channel_stride, output.pixel_stride};
      const int64_t pieces = is_flat ? 1 : output.width;
      const int64_t length = is_flat ? output.width * depth : depth;
      if (taps == 1) {
        simd.copy({ring.taps[0], depth}, 1, to, pieces, length);
      } else {
        simd.blend_rows(ring.taps, tables.row_weights + y * taps, taps, to, pieces, length);
      }
    }
  }

  const Machine& machine_;
  Resize op_;
  int64_t height_axis_;
  bool planar_;
};

/// Whether the result is bound for the caller, in planes, with nothing but elementwise work on the way.
bool leaves_the_model(ValueId value, const Lowering& lowering) {
  while (!lowering.uses().is_output(value)) {
    const int reader = lowering.uses().sole_consumer(value);
    if (reader < 0) return false;
    const Node& node = lowering.module().graph.nodes[reader];
    const auto* op = op_as<Elementwise>(node);
    if (op == nullptr || !is_unary(op->function)) return false;
    value = node.outputs[0];
  }
  return true;
}

}  // namespace

bool lower_resize(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Resize>(node);
  if (op == nullptr || !op->is_separable() || lowering.fact(node.inputs[0]).rank() != 4) return false;
  const Operands operands = lowering.module().analysis.operands(node);
  const bool is_nchw = op->keeps_axis(operands, 1);
  if (!op->keeps_axis(operands, 0) || (!is_nchw && !op->keeps_axis(operands, 3))) return false;
  if (operands.has_input(Resize::scales_input) && operands.dtype(Resize::scales_input) != DType::float32) return false;

  // From the node's axes to N, C, H, W; and the orders of planes and of pixels, in the node's axes.
  const Order to_nchw = is_nchw ? Order{0, 1, 2, 3} : Order{0, 3, 1, 2};
  const Order& planes = to_nchw;
  const Order pixels = is_nchw ? channels_last(4) : row_major(4);
  const View given = lowering.view(node.inputs[0]);
  const int64_t channels = lowering.typical(given.shape[to_nchw[1]]);
  const bool is_planar_already = given.is_contiguous_along(planes.back()) && !given.is_contiguous_along(pixels.back());
  const bool planar =
      channels == 1 || (is_planar_already && channels < 8) || (is_nchw && leaves_the_model(node.outputs[0], lowering));

  const Order& order = planar ? planes : pixels;
  Step step{std::make_shared<ResizeKernel>(machine, *op, to_nchw[2], planar),
            {lowering.contiguous(node.inputs[0], order).permuted(to_nchw)}};
  for (const int64_t input : {Resize::scales_input, Resize::sizes_input}) {
    step.inputs.push_back(node.input(input) == absent ? View() : lowering.dense(node.inputs[input]));
  }
  step.outputs = {lowering.allocate(node.outputs[0], order).permuted(to_nchw)};
  lowering.emit(std::move(step));
  return true;
}

}  // namespace anysize::cpu
