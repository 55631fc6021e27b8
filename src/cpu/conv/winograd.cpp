// Winograd convolution. A tile of 4x4 outputs takes 36 multiplications for each pair of channels, not 144.
//
// A block of tiles is transformed, multiplied position by position, and transformed back while it is still in cache.
// Padding is part of the input transform, and the epilogue of the output transform. Tiles lie on a grid that starts at
// the picture's corner, so the result does not depend on how the work is split.
#include <array>
#include <numbers>

#include "cpu/conv/convolution_layer.h"

namespace anysize::cpu {
namespace {

constexpr int64_t most_positions = 36;

/// Row `index` of the weights' transform: (1, p, p^2) over the product of p's distances to the other points.
std::array<double, 3> weight_transform(int64_t side, int64_t index) {
  constexpr double root2 = std::numbers::sqrt2;
  const std::vector<double> points =
      side == 4 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, root2 / 2, -root2 / 2, root2, -root2};
  if (index == side - 1) return {0, 0, 1};
  const double point = points[index];
  double distances = 1;
  for (const double other : points) distances *= other == point ? 1 : point - other;
  return {1 / distances, point / distances, point * point / distances};
}

class WinogradConv final : public ConvolutionLayer {
 public:
  WinogradConv(const Machine& machine, const ConvSpec& spec, int64_t tile)
      : ConvolutionLayer(machine, spec, std::max(spec.input_channels, spec.output_channels), 1),
        tile_(tile),
        side_(tile + 2),
        window_(spec.window),
        channels_(spec.input_channels),
        panels_(simd(), spec.output_channels),
        weights_(DType::float32, {panels_.padded_columns(), positions(), channels_}),
        zeros_(DType::float32, {channels_}),
        block_(weights_.bytes() <= 256 << 10 ? 12
               : weights_.bytes() <= 1 << 20 ? 24
                                             : 48) {
    machine.pool.for_each(panels_.count(),
                          [&](int64_t panel, int /*thread*/) { transform_weights(spec.weights, panels_[panel]); });
  }

  std::string name() const override { return tile_ == 4 ? "winograd-f4" : "winograd-f2"; }

  Traits traits() const override {
    return {.rows = {window_.y, 1, tile_ * window_.y.dilation},
            .columns = {window_.x, 1, tile_ * window_.x.dilation},
            .least_pixels = block_ * tile_ * tile_,
            .cycles = static_cast<double>(weights_.size()) / static_cast<double>(simd().lanes * tile_ * tile_),
            .weight_bytes = static_cast<int64_t>(weights_.bytes())};
  }

  int64_t row_scratch_bytes(const LayerCall& /*call*/) const override {
    ScratchAllocator allocator;
    allocate_inputs(allocator, block_);
    allocate_outputs(allocator);
    return allocator.used();
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    const int64_t across = tiles_along(call.output.width, window_.x);
    const int64_t first_row = image * tiles_along(call.output.height, window_.y);
    run_tiles({&call, 1},
              {(first_row + rows.begin / tile_) * across, (first_row + tiles_along(rows.end, window_.y)) * across},
              scratch);
  }

  int64_t scratch_bytes(const LayerCall& call) const override {
    if (!shares_weights(call)) return Layer::scratch_bytes(call);
    ScratchAllocator allocator;
    allocate_inputs(allocator, tile_count(call));
    for (int64_t thread = 0; thread < machine().threads(); ++thread) allocate_outputs(allocator);
    return std::max(allocator.used(), row_scratch_bytes(call));
  }

  void run(const LayerCall& call, std::byte* scratch) const override {
    const Range tiles = {0, tile_count(call)};
    if (shares_weights(call)) return run_by_panels(call, tiles, scratch);
    const int64_t tasks = round_up(ceil_div(tiles.size(), block_), machine().threads());
    const int64_t per_thread = row_scratch_bytes(call);
    machine().for_each_flushed(tasks, [&](int64_t task, int thread) {
      run_tiles({&call, 1}, tiles.part(task, tasks, tile_rows), scratch + thread * per_thread);
    });
  }

  bool run_together(std::span<const LayerCall> calls, std::byte* scratch) const override {
    int64_t tiles = 0;
    for (const LayerCall& call : calls) tiles += tile_count(call);
    const FlushDenormals flush;
    run_tiles(calls, {0, tiles}, scratch);
    return true;
  }

 private:
  std::shared_ptr<ConvolutionLayer> copy() const override { return std::make_shared<WinogradConv>(*this); }

  /// [position][tile][channel]
  struct Transformed {
    float* data;
    int64_t tile_stride;
    int64_t position_stride;

    float* tile(int64_t index) const { return data + index * tile_stride; }
    Transformed from(int64_t index) const { return {tile(index), tile_stride, position_stride}; }
  };

  struct OutputTile {
    std::array<float*, 16> pixels;
    std::array<const float*, 16> residuals;
  };

  /// For one panel of a block.
  struct Outputs {
    Transformed products;
    OutputTile* tiles;
  };

  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  static constexpr int64_t largest_block = 48;

  int64_t positions() const { return side_ * side_; }

  Transformed allocate(ScratchAllocator& allocator, int64_t tiles, int64_t channels) const {
    // A cache line more, or all positions would fall into the same few sets.
    const int64_t stride = round_up(tiles * channels, 32) + 16;
    return {allocator.take<float>(positions() * stride), channels, stride};
  }
  Transformed allocate_inputs(ScratchAllocator& allocator, int64_t tiles) const {
    return allocate(allocator, tiles, round_up(channels_, simd().lanes));
  }
  Outputs allocate_outputs(ScratchAllocator& allocator) const {
    return {allocate(allocator, block_, panels_[0].width), allocator.take<OutputTile>(block_)};
  }

  /// With a dilation d, every d-th pixel forms a picture of its own, and tiles of d such pictures interleave.
  int64_t tiles_along(int64_t length, const Footprint::Axis& axis) const {
    const int64_t span = tile_ * axis.dilation;
    return length / span * axis.dilation + std::min(length % span, axis.dilation);
  }

  int64_t tile_count(const LayerCall& call) const {
    return call.output.batch * tiles_along(call.output.height, window_.y) * tiles_along(call.output.width, window_.x);
  }

  Corner corner_of(const LayerCall& call, int64_t tile) const {
    const int64_t down = tiles_along(call.output.height, window_.y);
    const int64_t across = tiles_along(call.output.width, window_.x);
    const auto start = [&](int64_t index, int64_t d) {
      return d == 1 ? index * tile_ : index / d * d * tile_ + index % d;
    };
    return {tile / across / down, start(tile / across % down, window_.y.dilation),
            start(tile % across, window_.x.dilation)};
  }

  /// On a small map, or on many threads, the weights outweigh a thread's tiles. Each then takes some of the weights.
  bool shares_weights(const LayerCall& call) const {
    const int64_t threads = machine().threads();
    const int64_t few_tiles = std::max(panels_.columns() / 2, threads * block_ / 2);
    return panels_.count() > 1 && tile_count(call) < few_tiles &&
           machine().is_over(static_cast<int64_t>(weights_.bytes()), 1 << 20);
  }

  void transform_weights(MatrixView kernels, const Panel& panel) {
    constexpr int64_t taps = 9;
    constexpr int64_t chunk = 16;
    std::vector<float> packed(taps * chunk * panel.width);
    std::array<std::array<float, taps>, most_positions> factors = {};
    for (int64_t position = 0; position < positions(); ++position) {
      const auto down = weight_transform(side_, position % side_);
      const auto across = weight_transform(side_, position / side_);
      for (int64_t tap = 0; tap < taps; ++tap)
        factors[position][tap] = static_cast<float>(down[tap / 3] * across[tap % 3]);
    }
    float* to = weights_.values<float>().data() + panel.first_column * positions() * channels_;
    for (int64_t channel = 0; channel < channels_; channel += chunk) {
      const int64_t rows = std::min(chunk, channels_ - channel);
      std::array<const float*, taps> planes = {};
      for (int64_t tap = 0; tap < taps; ++tap) {
        float* plane = packed.data() + tap * chunk * panel.width;
        pack_panel(simd(),
                   {kernels.data + channel * kernels.row_stride + tap, kernels.row_stride, kernels.column_stride}, rows,
                   panel, plane);
        planes[tap] = plane;
      }
      for (int64_t position = 0; position < positions(); ++position) {
        simd().blend_rows(planes.data(), factors[position].data(), taps,
                          {to + (position * channels_ + channel) * panel.width}, 1, rows * panel.width);
      }
    }
  }

  /// Tile `tiles.begin` goes to `to.tile(0)`.
  void transform_inputs(const LayerCall& call, Range tiles, Transformed to) const {
    const Image& input = call.input;
    std::array<const float*, most_positions> pixels = {};
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const auto [image, top, left] = corner_of(call, tile);
      for (int64_t i = 0; i < side_; ++i) {
        const int64_t y = top - call.pads.top + i * window_.y.dilation;
        const Source row = input.has_row(y) ? input.read(image, y) : Source{};
        for (int64_t j = 0; j < side_; ++j) {
          const int64_t x = left - call.pads.left + j * window_.x.dilation;
          pixels[i * side_ + j] = row.data != nullptr && x >= 0 && x < input.width ? row[x] : floats_of(zeros_);
        }
      }
      simd().winograd_input[tile_ / 4](
          {pixels.data(), channels_, to.tile(tile - tiles.begin), to.position_stride, 2 * tile_ * input.pixel_stride});
    }
  }

  void multiply_positions(Transformed inputs, int64_t tiles, int64_t panel_index, int64_t next_panel,
                          Transformed products) const {
    std::array<const float*, largest_block> rows;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled below
    std::array<float*, largest_block> results;     // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t tile = 0; tile < round_up(tiles, tile_rows); ++tile) {
      rows[tile] = inputs.tile(std::min(tile, tiles - 1));
      results[tile] = products.tile(tile);
    }
    const auto weights_of = [&](const Panel& panel) {
      return floats_of(weights_) + panel.first_column * positions() * channels_;
    };
    const Panel panel = panels_[panel_index];
    GemmBlock block{.inputs = rows.data(),
                    .depth = channels_,
                    .weights = weights_of(panel),
                    .outputs = results.data(),
                    .rows = tiles,
                    .columns = panel.width};
    for (int64_t position = 0; position < positions(); ++position, block.weights = block.upcoming) {
      block.input_offset = position * inputs.position_stride;
      block.output_offset = position * products.position_stride;
      block.upcoming =
          position + 1 < positions() ? block.weights + channels_ * panel.width : weights_of(panels_[next_panel]);
      multiply(simd(), block);
    }
  }

  /// Tile `tiles.begin` goes to `to[0]`.
  void point_at_outputs(const LayerCall& call, Range tiles, OutputTile* to) const {
    const Image& output = call.output;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, ++to) {
      const auto [image, top, left] = corner_of(call, tile);
      const int64_t step = window_.x.dilation;
      const int64_t columns = std::min(tile_, ceil_div(output.width - left, step));
      for (int64_t i = 0; i < tile_; ++i) {
        const int64_t y = top + i * window_.y.dilation;
        const Target row = output.has_row(y) ? output.pixels(image, y) : Target{};
        const Source residual_row = output.has_row(y) ? call.side.read(image, y) : Source{};
        for (int64_t j = 0; j < tile_; ++j) {
          const bool inside = row.data != nullptr && j < columns;
          to->pixels[i * tile_ + j] = inside ? row[left + j * step] : nullptr;
          if (inside && residual_row.data != nullptr) to->residuals[i * tile_ + j] = residual_row[left + j * step];
        }
      }
    }
  }

  void transform_outputs(const Outputs& outputs, int64_t tiles, const Panel& panel, bool has_residual) const {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      simd().winograd_output[tile_ / 4]({.from = outputs.products.tile(tile),
                                         .stride = outputs.products.position_stride,
                                         .first_channel = panel.first_column,
                                         .channels = panel.columns,
                                         .bias = bias(),
                                         .pixels = outputs.tiles[tile].pixels.data(),
                                         .residuals = has_residual ? outputs.tiles[tile].residuals.data() : nullptr,
                                         .epilogue = epilogue()});
    }
  }

  /// `tiles` count through the calls.
  void run_tiles(std::span<const LayerCall> calls, Range tiles, std::byte* scratch) const {
    ScratchAllocator allocator(scratch);
    const Transformed inputs = allocate_inputs(allocator, block_);
    const Outputs outputs = allocate_outputs(allocator);
    const auto count = [this](const LayerCall& call) { return tile_count(call); };
    const int64_t blocks = ceil_div(tiles.size(), block_);
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = tiles.part(index, blocks, tile_rows);
      for_each_call(calls, block, count, [&](const LayerCall& call, Range own, int64_t place) {
        transform_inputs(call, own, inputs.from(place));
        point_at_outputs(call, own, outputs.tiles + place);
      });
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        multiply_positions(inputs, block.size(), panel, (panel + 1) % panels_.count(), outputs.products);
        transform_outputs(outputs, block.size(), panels_[panel], calls[0].side.data != nullptr);
      }
    }
  }

  void run_by_panels(const LayerCall& call, Range tiles, std::byte* scratch) const {
    ScratchAllocator allocator(scratch);
    const Transformed inputs = allocate_inputs(allocator, tiles.size());
    machine().for_each_flushed(machine().threads(), [&](int64_t task, int /*thread*/) {
      const Range part = tiles.part(task, machine().threads());
      transform_inputs(call, part, inputs.from(part.begin));
    });
    const int64_t blocks =
        machine().even_parts(panels_.count(), ceil_div(tiles.size(), block_), ceil_div(tiles.size(), tile_rows));
    machine().for_each_flushed(panels_.count() * blocks, [&](int64_t task, int thread) {
      const Outputs outputs =
          allocator.for_thread(thread, [&](ScratchAllocator& own) { return allocate_outputs(own); });
      const Range block = tiles.part(task % blocks, blocks, tile_rows);
      multiply_positions(inputs.from(block.begin), block.size(), task / blocks, (task + 1) / blocks % panels_.count(),
                         outputs.products);
      point_at_outputs(call, block, outputs.tiles);
      transform_outputs(outputs, block.size(), panels_[task / blocks], call.side.data != nullptr);
    });
  }

  int64_t tile_;
  int64_t side_;
  Footprint window_;
  int64_t channels_;
  Panels panels_;
  /// [panel][position][channel][panel's width]
  Tensor weights_;
  Tensor zeros_;
  /// Tiles at a time. Large weights come from memory, and need more tiles to repay that.
  int64_t block_;
};

}  // namespace

std::shared_ptr<const Layer> make_winograd_conv(const Machine& machine, const ConvSpec& spec, int64_t tile) {
  return std::make_shared<WinogradConv>(machine, spec, tile);
}

}  // namespace anysize::cpu
