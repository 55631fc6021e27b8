// A wide convolution or linear layer by Strassen's method, which saves an eighth of its multiplications.
//
// Pixels go through it in pairs. They and the channels are brought to one size on their way in, so that none suffers
// from its partner's size, or from a NaN in it.
#include <utility>

#include "cpu/conv/convolution_layer.h"
#include "cpu/conv/pixel_pairs.h"
#include "cpu/conv/strassen_filter.h"

namespace anysize::cpu {
namespace {

class StrassenConv final : public ConvolutionLayer {
 public:
  StrassenConv(const Machine& machine, const ConvSpec& spec, StrassenFilter filter)
      : ConvolutionLayer(machine, spec, spec.output_channels, 1),
        window_(spec.window),
        filter_(std::move(filter)),
        zeros_(DType::float32, {std::max(spec.input_channels, spec.output_channels)}),
        block_(round_up(std::clamp<int64_t>(level2_bytes() / 28 / first_slice().depth(), 48, 288), tile_rows)) {}

  std::string name() const override { return "strassen"; }

  Traits traits() const override {
    return {.rows = {window_.y, 1, 2},
            .columns = {window_.x, 1, 2},
            .least_pixels = 120,
            .cycles = static_cast<double>(filter_.bytes()) / static_cast<double>(4 * simd().lanes),
            .weight_bytes = filter_.bytes(),
            .most_slabs = filter_.slices().size() == 1 ? filter_.strips() : 1};
  }

  Range slab(int64_t index, int64_t count) const override {
    const Range strips = Range{0, filter_.strips()}.part(index, count);
    return {filter_.columns_of(strips.begin).begin, filter_.columns_of(strips.end - 1).end};
  }

  /// The operands and the pixels' scales. In a narrower picture, a band's last tile could reach more than two rows
  /// further.
  int64_t prepared_floats(const LayerCall& call) const override {
    if (call.output.width < tile_rows) return 0;
    return checked_multiply(padded_pairs(call.output), first_slice().operand_floats() + 2);
  }

  void prepare_input(const LayerCall& call, std::byte* scratch) const override {
    const int64_t tiles = padded_pairs(call.output) / tile_rows;
    const auto cycles = static_cast<double>(call.output.batch * prepared_floats(call)) / 2;
    machine().split(call.output.batch * tiles, cycles, [&](Range mine, int thread) {
      const FlushDenormals flush;
      const Workspace space = workspace_of(thread, scratch);
      mine.for_each_line(tiles, [&](int64_t image, Range own) {
        const Range pairs = {own.begin * tile_rows, std::min(own.end * tile_rows, pairs_in(call.output))};
        for_each_block(pairs, [&](Range block) {
          point_at_inputs(call, image, block, first_slice(), 0, space);
          make_operands(block.size(), first_slice(), space, prepared(call, image, block.begin));
        });
      });
    });
  }

  int64_t row_scratch_bytes(const LayerCall& /*call*/) const override {
    ScratchAllocator allocator;
    allocate(allocator);
    return allocator.used();
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    const Range pairs = {pairs_above(call.output, rows.begin), pairs_above(call.output, rows.end)};
    if (call.prepared_input.data != nullptr) return run_prepared(call, image, pairs, workspace_of(0, scratch));
    const int64_t first = image * pairs_in(call.output);
    run_pairs({&call, 1}, {first + pairs.begin, first + pairs.end}, scratch);
  }

  /// A task is one strip of one block. A thread prepares a block when it comes to it, so it can take over any task.
  void run(const LayerCall& call, std::byte* scratch) const override {
    const Range pairs = {0, pair_count(call)};
    const int64_t threads = machine().threads();
    const int64_t strips = filter_.strips();
    const int64_t fewest = ceil_div(pairs.size(), block_);
    const int64_t blocks = std::min(round_up(fewest, threads), std::max(fewest, pairs.size() / thinnest_block));
    for (const Slice& slice : filter_.slices()) {
      for (int64_t thread = 0; thread < threads; ++thread) *workspace_of(thread, scratch).prepared_block = -1;
      machine().for_each_flushed(blocks * strips, [&](int64_t task, int thread) {
        const Workspace space = workspace_of(thread, scratch);
        const int64_t index = task / strips;
        const Range block = pairs.part(index, blocks, tile_rows);
        if (std::exchange(*space.prepared_block, index) != index) prepare({&call, 1}, block, slice, space);
        multiply_strip(call, space.operands, block.size(), slice, task % strips,
                       filter_.weights_of(slice, (task + 1) % strips), space);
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
  using Slice = StrassenFilter::Slice;

  std::shared_ptr<ConvolutionLayer> copy() const override { return std::make_shared<StrassenConv>(*this); }

  /// In pairs. With fewer, threads had better share a block than each read all the weights.
  static constexpr int64_t thinnest_block = 36;

  /// Of whole tiles, as in a `StrassenBlock`.
  struct Operands {
    float* values;
    float* pixel_scales;
  };

  struct Workspace {
    int64_t* prepared_block;
    /// [tap][pixel]
    const float** inputs;
    float** outputs;
    const float** residuals;
    /// Takes the outputs of pixels that only fill a pair or a tile.
    float* spare_pixel;
    Operands operands;
    float* differences;
  };

  const Slice& first_slice() const { return filter_.slices()[0]; }

  Workspace allocate(ScratchAllocator& allocator) const {
    return {allocator.take<int64_t>(1),
            allocator.take<const float*>(2 * block_ * first_slice().taps.size()),
            allocator.take<float*>(2 * block_),
            allocator.take<const float*>(2 * block_),
            allocator.take<float>(zeros_.size()),
            {allocator.take<float>(block_ * first_slice().operand_floats()), allocator.take<float>(2 * block_)},
            allocator.take<float>(3 * first_slice().depth() / 2 * simd().panel_width)};
  }

  Workspace workspace_of(int64_t thread, std::byte* scratch) const {
    return ScratchAllocator(scratch).for_thread(thread, [&](ScratchAllocator& own) { return allocate(own); });
  }

  static int64_t padded_pairs(const Image& output) { return round_up(pairs_in(output), tile_rows); }
  static int64_t pair_count(const LayerCall& call) { return call.output.batch * pairs_in(call.output); }

  Operands prepared(const LayerCall& call, int64_t image, int64_t pair) const {
    const int64_t floats = first_slice().operand_floats();
    float* first = call.prepared_input[image];
    return {first + pair * floats, first + padded_pairs(call.output) * floats + 2 * pair};
  }

  template <class Visit>
  void for_each_block(Range pairs, const Visit& visit) const {
    const int64_t blocks = ceil_div(pairs.size(), block_);
    for (int64_t index = 0; index < blocks; ++index) visit(pairs.part(index, blocks, tile_rows));
  }

  void point_at_inputs(const LayerCall& call, int64_t image, Range pairs, const Slice& slice, int64_t place,
                       const Workspace& space) const {
    const Image input = call.input.slab(slice.channels);
    const int64_t stride = window_.x.stride;
    for_each_paired_run(call.output, pairs, place, [&](const PairedRun& run) {
      for (int64_t tap = slice.taps.begin; tap < slice.taps.end; ++tap) {
        const int64_t y = run.y * window_.y.stride - call.pads.top + tap / window_.x.kernel * window_.y.dilation;
        const int64_t first = tap % window_.x.kernel * window_.x.dilation - call.pads.left;
        // A pixel that only fills a pair reads zeros, whatever lies under its window.
        const int64_t end = input.has_row(y) ? std::min(input.width, first + call.output.width * stride) : 0;
        const PairedRun read = {y, first + run.x * stride, run.step * stride, run.places};
        read.point_at(end > 0 ? input.pixels(image, y) : Target(), end, floats_of(zeros_),
                      space.inputs + (tap - slice.taps.begin) * 2 * block_);
      }
    });
  }

  void point_at_outputs(const LayerCall& call, int64_t image, Range pairs, int64_t place,
                        const Workspace& space) const {
    const Image& output = call.output;
    for_each_paired_run(output, pairs, place, [&](const PairedRun& run) {
      run.point_at(output.pixels(image, run.y), output.width, space.spare_pixel, space.outputs);
      if (call.side.data != nullptr)
        run.point_at(call.side.pixels(image, run.y), output.width, floats_of(zeros_), space.residuals);
    });
  }

  void discard_outputs(Range pairs, const Workspace& space) const {
    std::fill_n(space.outputs + 2 * pairs.begin, 2 * pairs.size(), space.spare_pixel);
    std::fill_n(space.residuals + 2 * pairs.begin, 2 * pairs.size(), floats_of(zeros_));
  }

  void make_operands(int64_t pairs, const Slice& slice, const Workspace& space, Operands to) const {
    for (int64_t tap = 0; tap < slice.taps.size(); ++tap) {
      const float** inputs = space.inputs + tap * 2 * block_;
      std::fill(inputs + 2 * pairs, inputs + 2 * round_up(pairs, tile_rows), floats_of(zeros_));
    }
    for (int64_t pair = 0; pair < pairs; pair += tile_rows) {
      simd().strassen_input({.pixels = space.inputs + 2 * pair,
                             .tap_stride = 2 * block_,
                             .taps = slice.taps.size(),
                             .channels = slice.channels.size(),
                             .zeros = floats_of(zeros_),
                             .channel_scales = filter_.row_scales().data() + slice.first_row,
                             .pixel_scales = to.pixel_scales + 2 * pair,
                             .operands = to.values + pair * slice.operand_floats()});
    }
  }

  /// `pairs` count through the calls.
  void prepare(std::span<const LayerCall> calls, Range pairs, const Slice& slice, const Workspace& space) const {
    for_each_call(calls, pairs, pair_count, [&](const LayerCall& call, Range own, int64_t place) {
      own.for_each_line(pairs_in(call.output), [&](int64_t image, Range in_image) {
        point_at_inputs(call, image, in_image, slice, 2 * place, space);
        point_at_outputs(call, image, in_image, 2 * place, space);
        place += in_image.size();
      });
    });
    discard_outputs({pairs.size(), round_up(pairs.size(), tile_rows)}, space);
    make_operands(pairs.size(), slice, space, space.operands);
  }

  void multiply_strip(const LayerCall& call, Operands operands, int64_t pairs, const Slice& slice, int64_t strip,
                      const float* upcoming, const Workspace& space) const {
    const Range columns = filter_.columns_of(strip);
    const bool is_last = &slice == &filter_.slices().back();
    simd().strassen({.operands = operands.values,
                     .pixel_scales = operands.pixel_scales,
                     .pairs = pairs,
                     .depth = slice.depth() / 2,
                     .weights = filter_.weights_of(slice, strip),
                     .upcoming = upcoming,
                     .outputs = space.outputs,
                     .residuals = is_last && call.side.data != nullptr ? space.residuals : nullptr,
                     .output_offset = columns.begin - call.first_channel,
                     .columns = columns.size(),
                     .column_scales = filter_.column_scales().data() + columns.begin,
                     .bias = bias() + columns.begin,
                     .accumulate = slice.first_row > 0,
                     .epilogue = is_last ? epilogue() : nullptr,
                     .fetches_outputs = call.output.ring == 0 && !call.output.fits_in_cache(),
                     .differences = space.differences});
  }

  /// The call's strips, after which `next` is due.
  void multiply_strips(const LayerCall& call, Operands operands, int64_t pairs, const Slice& slice, const Slice& next,
                       const Workspace& space) const {
    const Range strips = filter_.strips_of({call.first_channel, call.first_channel + call.output.channels});
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const float* upcoming =
          strip + 1 < strips.end ? filter_.weights_of(slice, strip + 1) : filter_.weights_of(next, strips.begin);
      multiply_strip(call, operands, pairs, slice, strip, upcoming, space);
    }
  }

  void run_pairs(std::span<const LayerCall> calls, Range pairs, std::byte* scratch) const {
    const Workspace space = workspace_of(0, scratch);
    const std::vector<Slice>& slices = filter_.slices();
    for_each_block(pairs, [&](Range block) {
      for (std::size_t i = 0; i < slices.size(); ++i) {
        prepare(calls, block, slices[i], space);
        multiply_strips(calls[0], space.operands, block.size(), slices[i], slices[(i + 1) % slices.size()], space);
      }
    });
  }

  /// The operands lie in the tiles of the whole image, so a band finishes the tile that it ends in.
  void run_prepared(const LayerCall& call, int64_t image, Range pairs, const Workspace& space) const {
    const Range in_tiles = {call.resumes ? round_up(pairs.begin, tile_rows) : pairs.begin / tile_rows * tile_rows,
                            std::min(round_up(pairs.end, tile_rows), pairs_in(call.output))};
    for_each_block(in_tiles, [&](Range block) {
      const int64_t unwanted = std::max<int64_t>(pairs.begin - block.begin, 0);
      discard_outputs({0, unwanted}, space);
      point_at_outputs(call, image, {block.begin + unwanted, block.end}, 2 * unwanted, space);
      discard_outputs({block.size(), round_up(block.size(), tile_rows)}, space);
      multiply_strips(call, prepared(call, image, block.begin), block.size(), first_slice(), first_slice(), space);
    });
  }

  Footprint window_;
  StrassenFilter filter_;
  Tensor zeros_;
  /// Pairs at a time: enough to repay making three more quarters of the weights, and few enough to stay in cache.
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
         depth >= 96 && pixels >= 96 * std::max<int64_t>(128 / vectors, 1);
}

std::shared_ptr<const Layer> make_strassen_conv(const Machine& machine, const ConvSpec& spec) {
  std::optional<StrassenFilter> filter = StrassenFilter::pack(machine, spec);
  if (!filter) return make_direct_conv(machine, spec);
  return std::make_shared<StrassenConv>(machine, spec, std::move(*filter));
}

}  // namespace anysize::cpu
