// Resize of height and width, in two passes from a small table for each axis. Each input row is resampled along its
// length once, into a ring, and each output row is a blend of rows of the ring.
#include "lower/recipes/resize.h"

#include <utility>

#include "cpu/conv/layer.h"
#include "cpu/lower.h"
#include "cpu/primitives.h"

namespace anysize::cpu {
namespace {

/// A further input, which the result is added to.
constexpr std::size_t addend_input = 3;
/// A larger result would not be in cache for its reader anyway, so its old contents need not be fetched to write it.
constexpr int64_t streamed_bytes = 16 << 20;

class ResizeKernel final : public Kernel {
 public:
  ResizeKernel(const Machine& machine, PictureResize form) : machine_(machine), form_(std::move(form)) {}

  const PictureResize& form() const { return form_; }

  std::string name() const override { return form_.planar ? "resize-planes" : "resize-pixels"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    ScratchAllocator allocator;
    const Geometry geometry = geometry_of(launch, most_taps(launch, 2), most_taps(launch, 3));
    allocate_tables(geometry, allocator);
    for (int64_t thread = 0; thread < machine_.threads(); ++thread) allocate_ring(geometry, allocator);
    return allocator.used();
  }

  void run(const Launch& launch) const override {
    const AxisSampling down = form_.sampling(launch, 0);
    const AxisSampling across = form_.sampling(launch, 1);
    const Geometry geometry = geometry_of(launch, down.taps(), across.taps());
    ScratchAllocator allocator(launch.scratch);
    const Tables tables = allocate_tables(geometry, allocator);
    fill_tables(geometry, down, across, tables);

    const Image& output = geometry.output;
    const int64_t pictures = output.batch * (form_.planar ? output.channels : 1);
    const double cycles = static_cast<double>(output.pixel_count() * output.channels) / 2;
    machine_.split(pictures * output.height, cycles, [&](Range rows, int thread) {
      const Ring ring =
          allocator.for_thread(thread, [&](ScratchAllocator& own) { return allocate_ring(geometry, own); });
      rows.for_each_line(output.height,
                         [&](int64_t picture, Range mine) { resize_rows(geometry, tables, ring, picture, mine); });
    });
  }

 private:
  struct Geometry {
    Image input;
    Image output;
    Image addend;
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
            launch.inputs.size() > addend_input ? Image::of(launch.inputs[addend_input]) : Image(),
            row_taps,
            column_taps,
            form_.planar ? 1 : output.channels,
            round_up(output.width, machine_.simd.lanes)};
  }

  /// A bound from the lengths alone, since the scales cannot be read when a size is bound.
  int64_t most_taps(const Launch& launch, int64_t axis) const {
    if (!form_.op.whole.empty()) return form_.op.whole[form_.height_axis + axis - 2].taps();
    const int64_t taps = form_.op.rule.interpolation == Interpolation::nearest  ? 1
                         : form_.op.rule.interpolation == Interpolation::linear ? 2
                                                                                : 4;
    if (!form_.op.rule.antialias) return taps;
    return taps * (2 * ceil_div(launch.inputs[0].shape[axis], launch.outputs[0].shape[axis]) + 1) + 2;
  }

  static Tables allocate_tables(const Geometry& geometry, ScratchAllocator& allocator) {
    const int64_t rows = checked_multiply(geometry.output.height, geometry.row_taps);
    const int64_t columns = checked_multiply(geometry.pitch, geometry.column_taps);
    return {allocator.take<std::int32_t>(rows),    allocator.take<float>(rows),
            allocator.take<std::int32_t>(columns), allocator.take<float>(columns),
            allocator.take<std::int32_t>(columns), allocator.take<float>(columns)};
  }

  static Ring allocate_ring(const Geometry& geometry, ScratchAllocator& allocator) {
    return {allocator.take<float>(checked_multiply(geometry.row_taps, geometry.pitch * geometry.depth)),
            allocator.take<int64_t>(geometry.row_taps), allocator.take<const float*>(geometry.row_taps)};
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
    const auto& [input, output, addend, taps, column_taps, depth, pitch] = geometry;
    const int64_t image = form_.planar ? picture / output.channels : picture;
    const int64_t channel = form_.planar ? picture % output.channels : 0;
    const RowSampling columns = {tables.column_indices,
                                 column_taps > 1 ? tables.column_weights : nullptr,
                                 column_taps,
                                 output.width,
                                 pitch,
                                 input.width};
    const bool is_flat = form_.planar || output.pixel_stride == depth;
    const bool streams = is_flat && taps == 2 && addend.data == nullptr &&
                         machine_.is_over(4 * output.pixel_count() * output.channels, streamed_bytes);

    std::fill_n(ring.held, taps, -1);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      // The rows of one output are neighbours, so no two of them share a place.
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t source = tables.row_indices[y * taps + tap];
        float* place = ring.rows + source % taps * pitch * depth;
        ring.taps[tap] = place;
        if (std::exchange(ring.held[source % taps], source) == source) continue;
        const float* from = input.row(image, source) + channel * input.channel_stride;
        form_.planar ? simd.resample_plane(columns, from, place)
                     : simd.resample_pixels(columns, {from, input.pixel_stride}, {place, depth}, depth);
      }
      const Target to = {output.row(image, y) + channel * output.channel_stride, output.pixel_stride};
      const int64_t pieces = is_flat ? 1 : output.width;
      const int64_t length = is_flat ? output.width * depth : depth;
      if (taps == 1) {
        simd.copy({ring.taps[0], depth}, 1, to, pieces, length);
      } else if (streams) {
        simd.stream_blend(ring.taps, tables.row_weights + y * taps, to.data, length);
      } else {
        simd.blend_rows(ring.taps, tables.row_weights + y * taps, taps, to, pieces, length);
      }
      if (addend.data == nullptr) continue;
      const Source other = {addend.row(image, y) + channel * addend.channel_stride, addend.pixel_stride};
      simd.binary_rows(Function::add, {to.data, to.stride}, other, to, form_.planar ? 1 : output.width,
                       form_.planar ? output.width : depth);
    }
    if (streams) simd.flush_streams();
  }

  const Machine& machine_;
  PictureResize form_;
};

}  // namespace

std::shared_ptr<const Kernel> VectorPrimitives::resize(const PictureResize& form) const {
  return std::make_shared<ResizeKernel>(machine_, form);
}

std::optional<Step> fuse_resize_and_sum(const Step& producer, const Step& consumer) {
  const auto* resize = dynamic_cast<const ResizeKernel*>(producer.kernel.get());
  const auto* sum = dynamic_cast<const FusedElementwiseKernel*>(consumer.kernel.get());
  if (resize == nullptr || sum == nullptr || producer.inputs.size() > addend_input) return std::nullopt;
  if (sum->operations().size() != 1 || sum->operations()[0].function != Function::add || consumer.inputs.size() != 2)
    return std::nullopt;
  const View& resized = producer.outputs[0];
  const std::size_t side = consumer.inputs[0] == resized ? 0 : 1;
  const View& addend = consumer.inputs[1 - side];
  const int64_t innermost = resize->form().planar ? 3 : 1;
  if (consumer.inputs[side] != resized || addend.buffer == resized.buffer || !addend.is_contiguous_along(innermost) ||
      !consumer.outputs[0].is_contiguous_along(innermost))
    return std::nullopt;
  Step fused{producer.kernel, producer.inputs, consumer.outputs};
  fused.inputs.push_back(addend);
  return fused;
}

}  // namespace anysize::cpu
