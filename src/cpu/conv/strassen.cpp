// A wide convolution or linear layer by Strassen's method, which saves an eighth of its multiplications.
//
// Pixels go through it in pairs: each with the one below it, and in an odd last row with the one beside it. Bands and
// strips start at even places, so the result does not depend on how the work is split. Pixels and channels are brought
// to one size on their way in, so that none suffers from its partner's size, or from a NaN in it.
#include <cmath>
#include <utility>

#include "cpu/conv/balance.h"
#include "cpu/conv/convolution_layer.h"

namespace anysize::cpu {
namespace {

/// Channels of all taps that are multiplied at a time. A quarter of their weights then fits the first-level cache.
constexpr int64_t deepest_slice = 512;

/// The weights as a matrix with a row for each tap and channel. They lie densely, one way round or the other.
std::optional<Balance> balance_of(const ConvSpec& spec) {
  const int64_t taps = spec.window.y.kernel * spec.window.x.kernel;
  const int64_t depth = taps * spec.input_channels;
  if (spec.weights.column_stride == 1) return cpu::balance_of(spec.weights.data, depth, spec.output_channels);
  const auto transposed = cpu::balance_of(spec.weights.data, spec.output_channels, depth);
  if (!transposed) return std::nullopt;
  Balance balance = {{}, transposed->rows};
  for (int64_t row = 0; row < depth; ++row)
    balance.rows.push_back(transposed->columns[row % spec.input_channels * taps + row / spec.input_channels]);
  return balance;
}

/// What undoes a balance. No row's scale is above 1, so that no input overflows.
struct Scales {
  explicit Scales(const Balance& balance) {
    const auto reciprocal = [](double factor) { return factor == 0 ? 0 : 1 / factor; };
    double largest = 0;
    for (const double factor : balance.rows) largest = std::max(largest, reciprocal(factor));
    for (const double factor : balance.rows) rows.push_back(static_cast<float>(reciprocal(factor * largest)));
    for (const double factor : balance.columns) columns.push_back(static_cast<float>(reciprocal(factor) * largest));
  }

  /// Weights near the ends of the floats' range may need scales beyond them.
  bool are_in_range() const {
    return std::ranges::all_of(columns, [](float scale) { return std::isfinite(scale); });
  }

  std::vector<float> rows;
  std::vector<float> columns;
};

class StrassenConv final : public ConvolutionLayer {
 public:
  StrassenConv(const Machine& machine, const ConvSpec& spec, const Balance& balance, Scales scales)
      : ConvolutionLayer(machine, spec, spec.output_channels, 1),
        window_(spec.window),
        channels_(spec.input_channels),
        columns_(spec.output_channels),
        strips_(ceil_div(columns_, 2 * simd().panel_width)),
        slices_(slices_of(window_.y.kernel * window_.x.kernel, channels_, 2 * simd().lanes)),
        scales_(std::move(scales)),
        weights_(DType::float32, {ssize(balance.rows), columns_}),
        zeros_(DType::float32, {std::max(channels_, columns_)}),
        block_(round_up(std::clamp<int64_t>(level2_bytes() / 10 / slices_[0].depth(), 144, 288), tile_rows)) {
    machine.pool.for_each(strips_, [&](int64_t strip, int /*thread*/) {
      for (const Slice& slice : slices_) pack(spec.weights, balance, slice, columns_of(strip));
    });
  }

  std::string name() const override { return "strassen"; }

  Traits traits() const override {
    return {.rows = {window_.y, 1, 2},
            .columns = {window_.x, 1, 2},
            .least_pixels = 192,
            .cycles = static_cast<double>(weights_.size()) / static_cast<double>(simd().lanes),
            .weight_bytes = static_cast<int64_t>(weights_.bytes())};
  }

  int64_t row_scratch_bytes(const LayerCall& /*call*/) const override {
    ScratchAllocator allocator;
    allocate(allocator);
    return allocator.used();
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    const int64_t first = image * pairs_above(call.output, call.output.height);
    run_pairs({&call, 1}, {first + pairs_above(call.output, rows.begin), first + pairs_above(call.output, rows.end)},
              scratch);
  }

  /// A task is one strip of one block. A thread prepares a block when it comes to it, so it can take over any task.
  void run(const LayerCall& call, std::byte* scratch) const override {
    const Range pairs = {0, pair_count(call)};
    const int64_t threads = machine().threads();
    const int64_t fewest = ceil_div(pairs.size(), block_);
    const int64_t blocks = std::min(round_up(fewest, threads), std::max(fewest, pairs.size() / thinnest_block));
    const auto workspace_of = [&](int64_t thread) {
      return ScratchAllocator(scratch).for_thread(thread, [&](ScratchAllocator& own) { return allocate(own); });
    };
    for (const Slice& slice : slices_) {
      for (int64_t thread = 0; thread < threads; ++thread) *workspace_of(thread).prepared_block = -1;
      machine().for_each_flushed(blocks * strips_, [&](int64_t task, int thread) {
        const Workspace space = workspace_of(thread);
        const int64_t index = task / strips_;
        const Range block = pairs.part(index, blocks, tile_rows);
        if (std::exchange(*space.prepared_block, index) != index) prepare({&call, 1}, block, slice, space);
        multiply_strip(call, block.size(), slice, task % strips_, space);
      });
    }
  }

  bool run_together(std::span<const LayerCall> calls, std::byte* scratch) const override {
    int64_t pairs = 0;
    for (const LayerCall& call : calls) pairs += pair_count(call);
    const FlushDenormals flush;
    run_pairs(calls, {0, pairs}, scratch);
    return true;
  }

 private:
  std::shared_ptr<ConvolutionLayer> copy() const override { return std::make_shared<StrassenConv>(*this); }

  /// In pairs. With fewer, threads had better share a block than each read all the weights.
  static constexpr int64_t thinnest_block = 60;

  /// Several whole taps, or a part of one.
  struct Slice {
    Range taps;
    Range channels;
    /// Of the matrix.
    int64_t first_row = 0;

    int64_t depth() const { return taps.size() * channels.size(); }
  };

  struct Workspace {
    int64_t* prepared_block;
    /// [tile][tap][pixel]
    const float** inputs;
    float** outputs;
    const float** residuals;
    float* pixel_scales;
    /// Takes the outputs of pixels that only fill a pair or a tile.
    float* spare_pixel;
    float* operands;
    float* products;
  };

  static std::vector<Slice> slices_of(int64_t taps, int64_t channels, int64_t unit) {
    const int64_t parts = ceil_div(channels, deepest_slice);
    const int64_t groups = ceil_div(taps, std::max<int64_t>(deepest_slice / channels, 1));
    std::vector<Slice> slices;
    for (int64_t i = 0, row = 0; i < groups * parts; ++i) {
      slices.push_back({Range{0, taps}.part(i / parts, groups), Range{0, channels}.part(i % parts, parts, unit), row});
      row += slices.back().depth();
    }
    return slices;
  }

  /// A strip is two panels.
  Range columns_of(int64_t strip) const { return Range{0, columns_}.part(strip, strips_, 2 * simd().lanes); }

  int64_t offset_of(const Slice& slice, Range columns) const {
    return slice.first_row * columns_ + columns.begin * slice.depth();
  }

  void pack(MatrixView weights, const Balance& balance, const Slice& slice, Range columns) {
    std::vector<float> strip(slice.depth() * columns.size());
    for (int64_t tap = 0; tap < slice.taps.size(); ++tap) {
      const float* first = weights.data + slice.channels.begin * weights.row_stride + slice.taps.begin + tap;
      pack_panel(simd(), {first, weights.row_stride, weights.column_stride}, slice.channels.size(),
                 {columns.begin, columns.size(), columns.size()}, &strip[tap * slice.channels.size() * columns.size()]);
    }
    for (int64_t row = 0; row < slice.depth(); ++row) {
      for (int64_t x = 0; x < columns.size(); ++x) {
        float& weight = strip[row * columns.size() + x];
        weight = static_cast<float>(weight * balance.rows[slice.first_row + row] * balance.columns[columns.begin + x]);
      }
    }

    const int64_t lanes = simd().lanes;
    const int64_t width = columns.size() / 2;
    const int64_t quarter = slice.depth() / 2 * width;
    float* to = weights_.values<float>().data() + offset_of(slice, columns);
    for (int64_t k = 0; k < slice.depth() / 2; ++k, to += width) {
      const float* even = &strip[(k + k / lanes * lanes) * columns.size()];
      const float* odd = even + lanes * columns.size();
      for (int64_t x = 0; x < width; ++x) {
        to[x] = even[x];
        to[quarter + x] = odd[x];
        to[2 * quarter + x] = odd[width + x] - even[width + x] + even[x];
        to[3 * quarter + x] = odd[width + x];
      }
    }
  }

  /// The first slice is the deepest.
  Workspace allocate(ScratchAllocator& allocator) const {
    return {allocator.take<int64_t>(1),
            allocator.take<const float*>(2 * block_ * slices_[0].taps.size()),
            allocator.take<float*>(2 * block_),
            allocator.take<const float*>(2 * block_),
            allocator.take<float>(2 * block_),
            allocator.take<float>(columns_),
            allocator.take<float>(strassen_products * operand_stride(block_, slices_[0])),
            allocator.take<float>((slices_[0].depth() / 2 + 2 * block_) * simd().panel_width)};
  }

  /// A cache line more, or all seven would fall into the same sets.
  static int64_t operand_stride(int64_t pairs, const Slice& slice) {
    return round_up(pairs, tile_rows) * slice.depth() / 2 + 16;
  }

  static int64_t pairs_above(const Image& output, int64_t y) { return ceil_div(y * output.width, 2); }
  static int64_t pair_count(const LayerCall& call) {
    return call.output.batch * pairs_above(call.output, call.output.height);
  }

  static const float*& input_of(const Workspace& space, const Slice& slice, int64_t pixel, int64_t tap) {
    constexpr int64_t tile = 2 * tile_rows;
    return space.inputs[(pixel / tile * slice.taps.size() + tap - slice.taps.begin) * tile + pixel % tile];
  }

  void point_nowhere(const Slice& slice, int64_t pixel, const Workspace& space) const {
    space.outputs[pixel] = space.spare_pixel;
    space.residuals[pixel] = floats_of(zeros_);
    for (int64_t tap = slice.taps.begin; tap < slice.taps.end; ++tap)
      input_of(space, slice, pixel, tap) = floats_of(zeros_);
  }

  void point_at(const LayerCall& call, int64_t image, int64_t y, int64_t x, const Slice& slice, int64_t pixel,
                const Workspace& space) const {
    space.outputs[pixel] = call.output.pixels(image, y)[x];
    if (call.side.data != nullptr) space.residuals[pixel] = call.side.read(image, y)[x];
    for (int64_t tap = slice.taps.begin; tap < slice.taps.end; ++tap) {
      const int64_t row = y * window_.y.stride - call.pads.top + tap / window_.x.kernel * window_.y.dilation;
      const int64_t column = x * window_.x.stride - call.pads.left + tap % window_.x.kernel * window_.x.dilation;
      const bool is_inside = call.input.has_row(row) && column >= 0 && column < call.input.width;
      input_of(space, slice, pixel, tap) =
          is_inside ? call.input.read(image, row)[column] + slice.channels.begin : floats_of(zeros_);
    }
  }

  void point_at_pairs(const LayerCall& call, Range pairs, const Slice& slice, int64_t pixel,
                      const Workspace& space) const {
    const Image& output = call.output;
    pairs.for_each_line(pairs_above(output, output.height), [&](int64_t image, Range in_image) {
      in_image.for_each_line(output.width, [&](int64_t band, Range in_band) {
        const bool has_two_rows = 2 * band + 1 < output.height;
        for (int64_t i = 2 * in_band.begin; i < 2 * in_band.end; ++i, ++pixel) {
          if (has_two_rows) {
            point_at(call, image, 2 * band + i % 2, i / 2, slice, pixel, space);
          } else if (i < output.width) {
            point_at(call, image, 2 * band, i, slice, pixel, space);
          } else {
            point_nowhere(slice, pixel, space);
          }
        }
      });
    });
  }

  /// `pairs` count through the calls.
  void prepare(std::span<const LayerCall> calls, Range pairs, const Slice& slice, const Workspace& space) const {
    for_each_call(calls, pairs, pair_count, [&](const LayerCall& call, Range own, int64_t place) {
      point_at_pairs(call, own, slice, 2 * place, space);
    });
    for (int64_t pixel = 2 * pairs.size(); pixel % (2 * tile_rows) != 0; ++pixel) point_nowhere(slice, pixel, space);
    for (int64_t pair = 0; pair < pairs.size(); pair += tile_rows) {
      simd().strassen_input({.pixels = &input_of(space, slice, 2 * pair, slice.taps.begin),
                             .taps = slice.taps.size(),
                             .channels = slice.channels.size(),
                             .zeros = floats_of(zeros_),
                             .channel_scales = scales_.rows.data() + slice.first_row,
                             .pixel_scales = space.pixel_scales + 2 * pair,
                             .operands = space.operands + pair * slice.depth() / 2,
                             .operand_stride = operand_stride(pairs.size(), slice)});
    }
  }

  void multiply_strip(const LayerCall& call, int64_t pairs, const Slice& slice, int64_t strip,
                      const Workspace& space) const {
    const Range columns = columns_of(strip);
    const int64_t offset = offset_of(slice, columns);
    const bool is_last = &slice == &slices_.back();
    simd().strassen({.operands = space.operands,
                     .operand_stride = operand_stride(pairs, slice),
                     .pixel_scales = space.pixel_scales,
                     .pairs = pairs,
                     .depth = slice.depth() / 2,
                     .weights = floats_of(weights_) + offset,
                     .upcoming = floats_of(weights_) + (offset + columns.size() * slice.depth()) % weights_.size(),
                     .outputs = space.outputs,
                     .residuals = is_last && call.side.data != nullptr ? space.residuals : nullptr,
                     .column_scales = scales_.columns.data(),
                     .bias = bias(),
                     .accumulate = slice.first_row > 0,
                     .first_column = columns.begin,
                     .columns = columns.size(),
                     .epilogue = is_last ? epilogue() : nullptr,
                     .scratch = space.products});
  }

  void run_pairs(std::span<const LayerCall> calls, Range pairs, std::byte* scratch) const {
    ScratchAllocator allocator(scratch);
    const Workspace space = allocate(allocator);
    const int64_t blocks = ceil_div(pairs.size(), block_);
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = pairs.part(index, blocks, tile_rows);
      for (const Slice& slice : slices_) {
        prepare(calls, block, slice, space);
        for (int64_t strip = 0; strip < strips_; ++strip) multiply_strip(calls[0], block.size(), slice, strip, space);
      }
    }
  }

  Footprint window_;
  int64_t channels_;
  int64_t columns_;
  int64_t strips_;
  std::vector<Slice> slices_;
  Scales scales_;
  /// [slice][strip][B11, B21, T2, B22][half the depth][panel's width]
  Tensor weights_;
  Tensor zeros_;
  /// Pairs at a time: enough to repay making the other three quarters of the weights.
  int64_t block_;
};

}  // namespace

bool strassen_pays(const ConvSpec& spec, int64_t pixels, const Kernels& simd) {
  const int64_t depth = spec.window.y.kernel * spec.window.x.kernel * spec.input_channels;
  const auto halves = [&](int64_t channels) { return channels % (2 * simd.lanes) == 0; };
  // Preparing a pixel is repaid over the columns, finishing it over the depth, and making the weights over the pixels.
  // A narrow layer has less to spare for that, and needs more of them.
  const int64_t vectors = spec.output_channels / simd.lanes;
  return spec.groups == 1 && halves(spec.input_channels) && halves(spec.output_channels) && vectors >= 24 &&
         depth >= 128 && pixels >= 96 * std::max<int64_t>(128 / vectors, 1);
}

std::shared_ptr<const Layer> make_strassen_conv(const Machine& machine, const ConvSpec& spec) {
  const std::optional<Balance> balance = balance_of(spec);
  if (!balance) return make_direct_conv(machine, spec);
  Scales scales(*balance);
  if (!scales.are_in_range()) return make_direct_conv(machine, spec);
  return std::make_shared<StrassenConv>(machine, spec, *balance, std::move(scales));
}

}  // namespace anysize::cpu
