// Convolution as a GEMM whose rows are pointers to pixels: one for each tap, or to zeros in the padding.
// The pointers are made for a block of pixels at a time, so nothing is tabulated for a size.
//
// A transposed convolution is the same thing several times over. Outputs that are a stride apart use the same taps, so
// each such phase is a small convolution of its own.
#include "cpu/conv/convolution_layer.h"

namespace anysize::cpu {
namespace {

/// Where a tap reads, from its window's corner.
struct Tap {
  int64_t y = 0;
  int64_t x = 0;
};

/// Taps and their weights, as [group][panel][tap][depth][panel's width].
struct PackedTaps {
  std::vector<Tap> taps;
  Tensor weights;
};

/// A lattice of outputs, each with the corner of its window in the input.
struct Lattice {
  struct Axis {
    int64_t count = 0;
    int64_t first_output = 0;
    int64_t output_step = 1;
    int64_t first_input = 0;
    int64_t input_step = 1;
  };
  Axis y;
  Axis x;

  int64_t size() const { return y.count * x.count; }
};

/// Multiplies a lattice's pixels, counted over images, rows and columns, by a filter.
class IndirectGemm : public ConvolutionLayer {
 public:
  /// A tap reads `depth` adjacent floats.
  IndirectGemm(const Machine& machine, const ConvSpec& spec, int64_t depth)
      : ConvolutionLayer(machine, spec, spec.output_channels, spec.groups),
        groups_(spec.groups),
        depth_(depth),
        panels_(simd(), spec.output_channels),
        zeros_(DType::float32, {spec.groups * depth}),
        most_taps_(spec.window.y.kernel * spec.window.x.kernel),
        block_(round_up(std::clamp<int64_t>(level2_bytes() / 8 / (groups_ * depth), 48, most_taps_ > 49 ? 48 : 192),
                        tile_rows)) {
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t index = 0; index < panels_.count(); ++index) {
        const Panel panel = panels_[index];
        strips_.push_back({group * depth_, group * panels_.columns() + panel.first_column,
                           group * panels_.padded_columns() + panel.first_column, panel.columns});
      }
    }
  }

  int64_t row_scratch_bytes(const LayerCall& /*call*/) const override {
    ScratchAllocator allocator;
    allocate(allocator);
    return allocator.used();
  }

 protected:
  /// `positions` are those of the taps in the model's kernel; several may make up the depth of one of `taps`.
  PackedTaps pack(const ConvSpec& spec, std::vector<Tap> taps, const std::vector<int64_t>& positions) const {
    Tensor packed(DType::float32, {groups_, panels_.padded_columns(), ssize(positions), spec.input_channels});
    float* to = packed.values<float>().data();
    for (int64_t strip = 0; strip < strips(); ++strip) {
      const Panel panel = panels_[strip % panels_.count()];
      for (const int64_t position : positions) {
        MatrixView matrix = spec.weights;
        matrix.data += strip / panels_.count() * spec.group_stride + position;
        pack_panel(simd(), matrix, spec.input_channels, panel, to);
        to += spec.input_channels * panel.width;
      }
    }
    return {std::move(taps), std::move(packed)};
  }

  /// The panels of all groups.
  int64_t strips() const { return groups_ * panels_.count(); }

  Range channels_of(Range strips) const {
    const Strip& last = strips_[strips.end - 1];
    return {strips_[strips.begin].first_output, last.first_output + last.columns};
  }

  Range strips_of(const LayerCall& call) const {
    const auto from = [&](int64_t channel) {
      return std::ranges::lower_bound(strips_, channel, {}, &Strip::first_output) - strips_.begin();
    };
    return {from(call.first_channel), from(call.first_channel + call.output.channels)};
  }

  /// With groups, a strip may end within a vector.
  int64_t most_slabs() const { return groups_ == 1 ? strips() : 1; }

  Traits traits_for(int64_t weight_bytes) const {
    return {.least_pixels = weight_bytes < 32 << 10 ? 24 : 72,
            .cycles = static_cast<double>(weight_bytes) / static_cast<double>(4 * simd().lanes) + 8,
            .weight_bytes = weight_bytes};
  }

  /// `pixels` count through the calls' lattices, which `lattice_of(call)` gives.
  template <class LatticeOf>
  void convolve(std::span<const LayerCall> calls, const PackedTaps& filter, const LatticeOf& lattice_of, Range pixels,
                Range strips, std::byte* scratch) const {
    ScratchAllocator allocator(scratch);
    const Pointers pointers = allocate(allocator);
    const auto count = [&](const LayerCall& call) { return call.output.batch * lattice_of(call).size(); };
    const int64_t blocks = ceil_div(pixels.size(), block_);
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = pixels.part(index, blocks, tile_rows);
      for_each_call(calls, block, count, [&](const LayerCall& call, Range own, int64_t place) {
        point_at(call, filter, lattice_of(call), own, pointers.from(place));
      });
      for (int64_t tap = 0; tap < ssize(filter.taps); ++tap) pad_to_tile(pointers.inputs + tap * block_, block.size());
      pad_to_tile(pointers.outputs, block.size());
      if (calls[0].side.data != nullptr) pad_to_tile(pointers.residuals, block.size());
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        const bool starts_over = strip + 1 == strips.end && (index + 1 < blocks || calls[0].output.ring != 0);
        multiply_strip(calls[0], filter, pointers, block.size(), strip,
                       starts_over                  ? strips.begin
                       : strip + 1 < this->strips() ? strip + 1
                                                    : 0);
      }
    }
  }

  void convolve(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice, Range pixels, Range strips,
                std::byte* scratch) const {
    const auto same = [&](const LayerCall& /*call*/) -> const Lattice& { return lattice; };
    convolve({&call, 1}, filter, same, pixels, strips, scratch);
  }

  /// The whole lattice, on all threads.
  void convolve_all(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice, std::byte* scratch) const {
    const Range pixels = {0, call.output.batch * lattice.y.count * lattice.x.count};
    if (pixels.size() == 0) return;
    const int64_t tiles = ceil_div(pixels.size(), tile_rows);
    const auto weight_bytes = static_cast<int64_t>(filter.weights.bytes());
    const double cycles = traits_for(weight_bytes).cycles * static_cast<double>(tiles * tile_rows);

    // Threads share out whichever is larger, the weights or the picture, and each reads all of the other.
    const bool outweighs = weight_bytes > 4 * pixels.size() * call.input.channels;
    const bool by_strips =
        (outweighs || pixels.size() < 24 * machine().threads()) && machine().is_over(weight_bytes, 128 << 10);
    const int64_t strip_parts = by_strips ? machine().task_count(strips(), cycles) : 1;
    const int64_t most_pixel_parts = std::min(tiles, std::max(machine().threads(), pixels.size() / 72));
    const int64_t pixel_parts = by_strips ? machine().even_parts(strip_parts, 1, std::min(tiles, machine().threads()))
                                          : machine().task_count(most_pixel_parts, cycles);
    const int64_t per_thread = row_scratch_bytes(call);
    machine().for_each_flushed(strip_parts * pixel_parts, [&](int64_t task, int thread) {
      convolve(call, filter, lattice, pixels.part(task % pixel_parts, pixel_parts, tile_rows),
               Range{0, strips()}.part(task / pixel_parts, strip_parts), scratch + thread * per_thread);
    });
  }

 private:
  /// Worked out once, since on a small map the divisions would show.
  struct Strip {
    int64_t first_input;
    int64_t first_output;
    /// Where it starts among columns that are padded group by group.
    int64_t padded_column;
    int64_t columns;
  };

  struct Pointers {
    const float** inputs;
    float** outputs;
    const float** residuals;

    Pointers from(int64_t row) const { return {inputs + row, outputs + row, residuals + row}; }
  };

  Pointers allocate(ScratchAllocator& allocator) const {
    return {allocator.take<const float*>(most_taps_ * block_), allocator.take<float*>(block_),
            allocator.take<const float*>(block_)};
  }

  template <class Pointer>
  static void point_along(Pointer* pointers, int64_t count, float* first, int64_t step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) pointers[i] = first + i * step;
  }

  void point_at(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice, Range pixels,
                Pointers pointers) const {
    const auto& [input, output, residual, pads, first_channel, first_column] = call;
    const float* zeros = floats_of(zeros_);
    int64_t column = pixels.begin % lattice.x.count;
    int64_t row = pixels.begin / lattice.x.count % lattice.y.count;
    int64_t image = pixels.begin / lattice.x.count / lattice.y.count;
    for (int64_t done = 0, count = 0; done < pixels.size(); done += count, column = 0) {
      count = std::min(lattice.x.count - column, pixels.size() - done);
      const int64_t y = lattice.y.first_output + row * lattice.y.output_step;
      const int64_t x = lattice.x.first_output + column * lattice.x.output_step;
      point_along(pointers.outputs + done, count, output.pixels(image, y)[x],
                  lattice.x.output_step * output.pixel_stride);
      if (residual.data != nullptr) {
        point_along(pointers.residuals + done, count, residual.pixels(image, y)[x],
                    lattice.x.output_step * residual.pixel_stride);
      }

      const float** inputs = pointers.inputs + done;
      const int64_t step = lattice.x.input_step;
      for (const Tap& tap : filter.taps) {
        const int64_t tap_y = lattice.y.first_input + row * lattice.y.input_step + tap.y;
        const int64_t tap_x = lattice.x.first_input + column * step + tap.x;
        Range inside = {0, input.has_row(tap_y) ? count : 0};
        while (inside.size() > 0 && tap_x + inside.begin * step < 0) ++inside.begin;
        while (inside.size() > 0 && tap_x + (inside.end - 1) * step >= input.width) --inside.end;
        std::fill(inputs, inputs + inside.begin, zeros);
        if (inside.size() > 0) {
          point_along(inputs + inside.begin, inside.size(), input.pixels(image, tap_y)[tap_x + inside.begin * step],
                      step * input.pixel_stride);
        }
        std::fill(inputs + inside.end, inputs + count, zeros);
        inputs += block_;
      }
      if (++row == lattice.y.count) {
        row = 0;
        ++image;
      }
    }
  }

  void multiply_strip(const LayerCall& call, const PackedTaps& filter, Pointers pointers, int64_t rows, int64_t strip,
                      int64_t next) const {
    const int64_t taps = ssize(filter.taps);
    const auto weights_of = [&](int64_t which) {
      return floats_of(filter.weights) + strips_[which].padded_column * taps * depth_;
    };
    multiply(simd(), {.inputs = pointers.inputs,
                      .tap_stride = block_,
                      .input_offset = strips_[strip].first_input,
                      .taps = taps,
                      .depth = depth_,
                      .weights = weights_of(strip),
                      .outputs = pointers.outputs,
                      .residuals = call.side.data != nullptr ? pointers.residuals : nullptr,
                      .bias = bias() + strips_[strip].padded_column,
                      .epilogue = epilogue(),
                      .output_offset = strips_[strip].first_output - call.first_channel,
                      .rows = rows,
                      .columns = strips_[strip].columns,
                      .upcoming = weights_of(next),
                      .fetches_outputs = call.output.ring == 0 && !call.output.fits_in_cache()});
  }

  int64_t groups_;
  int64_t depth_;
  Panels panels_;
  std::vector<Strip> strips_;
  Tensor zeros_;
  int64_t most_taps_;
  /// Pixels at a time: enough to repay fetching the weights, and few enough that their inputs stay in cache.
  int64_t block_;
};

class DirectConv final : public IndirectGemm {
 public:
  DirectConv(const Machine& machine, const ConvSpec& spec, bool merges_columns)
      : IndirectGemm(machine, spec, spec.input_channels * (merges_columns ? spec.window.x.kernel : 1)),
        window_(spec.window) {
    std::vector<Tap> taps;
    std::vector<int64_t> positions;
    for (int64_t y = 0; y < window_.y.kernel; ++y) {
      for (int64_t x = 0; x < window_.x.kernel; ++x) {
        if (x == 0 || !merges_columns) taps.push_back({y * window_.y.dilation, x * window_.x.dilation});
        positions.push_back(ssize(positions));
      }
    }
    filter_ = pack(spec, std::move(taps), positions);
  }

  std::string name() const override { return window_.y.kernel * window_.x.kernel == 1 ? "pointwise" : "direct"; }

  Traits traits() const override {
    Traits traits = traits_for(static_cast<int64_t>(filter_.weights.bytes()));
    traits.rows = {window_.y};
    traits.columns = {window_.x};
    traits.most_slabs = most_slabs();
    return traits;
  }

  Range slab(int64_t index, int64_t count) const override { return channels_of(Range{0, strips()}.part(index, count)); }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    const int64_t first_row = image * call.output.height;
    const Range pixels = {(first_row + rows.begin) * call.output.width, (first_row + rows.end) * call.output.width};
    convolve(call, filter_, lattice_of(call), pixels, strips_of(call), scratch);
  }

  void run(const LayerCall& call, std::byte* scratch) const override {
    convolve_all(call, filter_, lattice_of(call), scratch);
  }

  bool run_together(std::span<const LayerCall> calls, std::byte* scratch) const override {
    int64_t pixels = 0;
    for (const LayerCall& call : calls) pixels += call.output.pixel_count();
    const FlushDenormals flush;
    convolve(
        calls, filter_, [this](const LayerCall& call) { return lattice_of(call); }, {0, pixels}, {0, strips()},
        scratch);
    return true;
  }

 private:
  std::shared_ptr<ConvolutionLayer> copy() const override { return std::make_shared<DirectConv>(*this); }

  Lattice lattice_of(const LayerCall& call) const {
    return {{call.output.height, 0, 1, -call.pads.top, window_.y.stride},
            {call.output.width, 0, 1, -call.pads.left, window_.x.stride}};
  }

  Footprint window_;
  PackedTaps filter_;
};

class TransposedConv final : public IndirectGemm {
 public:
  TransposedConv(const Machine& machine, const ConvSpec& spec)
      : IndirectGemm(machine, spec, spec.input_channels), window_(spec.window) {
    const auto [y_axis, x_axis] = window_;
    for (int64_t phase = 0; phase < y_axis.stride * x_axis.stride; ++phase) {
      std::vector<Tap> taps;
      std::vector<int64_t> positions;
      for (int64_t position = 0; position < y_axis.kernel * x_axis.kernel; ++position) {
        const int64_t y = position / x_axis.kernel * y_axis.dilation;
        const int64_t x = position % x_axis.kernel * x_axis.dilation;
        if (y % y_axis.stride != phase / x_axis.stride || x % x_axis.stride != phase % x_axis.stride) continue;
        taps.push_back({-(y / y_axis.stride), -(x / x_axis.stride)});
        positions.push_back(position);
      }
      phases_.push_back(pack(spec, std::move(taps), positions));
    }
  }

  std::string name() const override { return "transposed"; }

  Traits traits() const override {
    int64_t bytes = 0;
    for (const PackedTaps& phase : phases_) bytes += static_cast<int64_t>(phase.weights.bytes());
    Traits traits = traits_for(bytes);
    traits.cycles /= static_cast<double>(phases_.size());
    traits.can_follow = false;
    return traits;
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    // A few rows at a time, so that the phases meet in the cache.
    const int64_t band = window_.y.stride * ceil_div(96 * window_.x.stride, call.output.width);
    for (int64_t top = rows.begin; top < rows.end; top += band) {
      for (int64_t phase = 0; phase < ssize(phases_); ++phase) {
        const Lattice lattice = lattice_of(call, phase, {top, std::min(top + band, rows.end)});
        const int64_t pixels = lattice.y.count * lattice.x.count;
        convolve(call, phases_[phase], lattice, {image * pixels, (image + 1) * pixels}, {0, strips()}, scratch);
      }
    }
  }

  void run(const LayerCall& call, std::byte* scratch) const override {
    if (traits().weight_bytes < 512 << 10) return Layer::run(call, scratch);
    for (int64_t phase = 0; phase < ssize(phases_); ++phase) {
      convolve_all(call, phases_[phase], lattice_of(call, phase, {0, call.output.height}), scratch);
    }
  }

 private:
  std::shared_ptr<ConvolutionLayer> copy() const override { return std::make_shared<TransposedConv>(*this); }

  /// Those of `outputs` that lie at `phase` past a multiple of the stride, before the pads were cropped.
  static Lattice::Axis axis_of(Range outputs, int64_t phase, int64_t stride, int64_t pad) {
    const int64_t first = outputs.begin + floor_mod(phase - pad - outputs.begin, stride);
    return {std::max<int64_t>(ceil_div(outputs.end - first, stride), 0), first, stride, floor_div(first + pad, stride),
            1};
  }

  Lattice lattice_of(const LayerCall& call, int64_t phase, Range rows) const {
    return {axis_of(rows, phase / window_.x.stride, window_.y.stride, call.pads.top),
            axis_of({0, call.output.width}, phase % window_.x.stride, window_.x.stride,
                    call.pads.left + call.first_column)};
  }

  Footprint window_;
  std::vector<PackedTaps> phases_;
};

}  // namespace

std::shared_ptr<const Layer> make_direct_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<DirectConv>(machine, spec, false);
}

std::shared_ptr<const Layer> make_interleaved_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<DirectConv>(machine, spec, true);
}

std::shared_ptr<const Layer> make_transposed_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<TransposedConv>(machine, spec);
}

}  // namespace anysize::cpu
