// A wide convolution or linear layer by Strassen's method, which saves an eighth of its multiplications.
//
// Pixels go through it in pairs. They and the channels are brought to one size on their way in, so that none suffers
// from its partner's size, or from a NaN in it.
#include <utility>

#include "cpu/conv/convolution_layer.h"
#include "cpu/conv/pixel_pairs.h"
#include "cpu/conv/strassen_filter.h"
#include "ops/elementwise.h"

namespace anysize::cpu {
namespace {

class StrassenConv final : public ConvolutionLayer {
 public:
  StrassenConv(const Machine& machine, const ConvSpec& spec, StrassenFilter filter)
      : ConvolutionLayer(machine, spec, spec.output_channels, 1),
        window_(spec.window),
        filter_(std::move(filter)),
        zeros_(DType::float32, {std::max(spec.input_channels, spec.output_channels)}),
        block_(round_up(std::clamp<int64_t>(level2_bytes() / 34 / first_slice().depth(), 40, 288), tile_pairs())) {}

  std::string name() const override { return "strassen"; }

  Traits traits() const override {
    return {.rows = {window_.y, 1, 2},
            .columns = {window_.x, 1, 2},
            .least_pixels = 120,
            .cycles = static_cast<double>(filter_.bytes()) / static_cast<double>(4 * simd().lanes),
            .weight_bytes = filter_.bytes(),
            .most_slabs = filter_.slices().size() == 1 ? filter_.strips() : 1,
            .scales_weights = true,
            .fetches_later_outputs = true};
  }

  /// Only the rows' scales change.
  void scale_weights(const Image& scales, Target to) const override {
    const FlushDenormals flush;
    for (int64_t image = 0; image < scales.batch; ++image) {
      simd().binary_rows(Function::multiply, {filter_.row_scales().data(), scales.channels}, {scales.row(image, 0), 0},
                         {to[image], scales.channels}, window_.y.kernel * window_.x.kernel, scales.channels);
    }
  }

  Range slab(int64_t index, int64_t count) const override {
    const Range strips = Range{0, filter_.strips()}.part(index, count);
    return {filter_.columns_of(strips.begin).begin, filter_.columns_of(strips.end - 1).end};
  }

  /// The operands and the pixels' factors. In a narrower picture, a band's last tile could reach more than two rows
  /// further.
  int64_t prepared_floats(const LayerCall& call) const override {
    if (call.output.width < tile_pairs()) return 0;
    constexpr int64_t factor_floats = 2 * sizeof(StrassenPixel) / sizeof(float);
    return checked_multiply(padded_pairs(call.output), first_slice().operand_floats() + factor_floats);
  }

  void prepare_input(const LayerCall& call, std::byte* scratch) const override {
    const int64_t tiles = padded_pairs(call.output) / tile_pairs();
    const auto cycles = static_cast<double>(call.output.batch * prepared_floats(call)) / 2;
    machine().split(call.output.batch * tiles, cycles, [&](Range mine, int thread) {
      const FlushDenormals flush;
      const Workspace space = workspace_of(thread, scratch);
      mine.for_each_line(tiles, [&](int64_t image, Range own) {
        const Range pairs = {own.begin * tile_pairs(), std::min(own.end * tile_pairs(), pairs_in(call.output))};
        for_each_block(pairs, [&](Range block) {
          point_at_inputs(call, image, block, first_slice(), 0, space);
          make_operands(row_scales(call, image), block.size(), first_slice(), space,
                        prepared(call, image, block.begin));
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

  void run(const LayerCall& call, std::byte* scratch) const override {
    // A tile's pixels share their scales.
    const int64_t images = call.scaled_weights.data != nullptr ? 1 : call.output.batch;
    for (int64_t first = 0; first < call.output.batch; first += images)
      run_on_threads(call, {first * pairs_in(call.output), (first + images) * pairs_in(call.output)}, scratch);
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
    StrassenPixel* factors;
  };

  /// What is fetched during a block.
  struct Upcoming {
    const float* weights = nullptr;
    /// The first of `Workspace::inputs`.
    int64_t pixels = 0;
    Target later_outputs;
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
            {allocator.take<float>(block_ * first_slice().operand_floats()), allocator.take<StrassenPixel>(2 * block_)},
            allocator.take<float>(3 * first_slice().depth() / 2 * simd().panel_width)};
  }

  Workspace workspace_of(int64_t thread, std::byte* scratch) const {
    return ScratchAllocator(scratch).for_thread(thread, [&](ScratchAllocator& own) { return allocate(own); });
  }

  int64_t tile_pairs() const { return simd().strassen.tile_pairs; }
  int64_t padded_pairs(const Image& output) const { return round_up(pairs_in(output), tile_pairs()); }
  static int64_t pair_count(const LayerCall& call) { return call.output.batch * pairs_in(call.output); }

  Operands prepared(const LayerCall& call, int64_t image, int64_t pair) const {
    const int64_t floats = first_slice().operand_floats();
    float* first = call.prepared_input[image];
    return {first + pair * floats,
            reinterpret_cast<StrassenPixel*>(first + padded_pairs(call.output) * floats) + 2 * pair};
  }

  template <class Visit>
  void for_each_block(Range pairs, const Visit& visit) const {
    const int64_t blocks = ceil_div(pairs.size(), block_);
    for (int64_t index = 0; index < blocks; ++index) visit(pairs.part(index, blocks, tile_pairs()));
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

  const float* row_scales(const LayerCall& call, int64_t image) const {
    return call.scaled_weights.data != nullptr ? call.scaled_weights[image] : filter_.row_scales().data();
  }

  void make_operands(const float* scales, int64_t pairs, const Slice& slice, const Workspace& space,
                     Operands to) const {
    for (int64_t tap = 0; tap < slice.taps.size(); ++tap) {
      const float** inputs = space.inputs + tap * 2 * block_;
      std::fill(inputs + 2 * pairs, inputs + 2 * round_up(pairs, tile_pairs()), floats_of(zeros_));
    }
    for (int64_t pair = 0; pair < pairs; pair += tile_pairs()) {
      simd().strassen.input({.pixels = space.inputs + 2 * pair,
                             .tap_stride = 2 * block_,
                             .taps = slice.taps.size(),
                             .channels = slice.channels.size(),
                             .zeros = floats_of(zeros_),
                             .channel_scales = scales + slice.first_row,
                             .factors = to.factors + 2 * pair,
                             .operands = to.values + pair * slice.operand_floats()});
    }
  }

  /// Calls `visit(call, image, its pairs, where their pixels are listed)`. `pairs` count through the calls.
  template <class Visit>
  static void for_each_image(std::span<const LayerCall> calls, Range pairs, const Visit& visit) {
    for_each_call(calls, pairs, pair_count, [&](const LayerCall& call, Range own, int64_t place) {
      own.for_each_line(pairs_in(call.output), [&](int64_t image, Range in_image) {
        visit(call, image, in_image, 2 * place);
        place += in_image.size();
      });
    });
  }

  /// The images must share their scales.
  void prepare(std::span<const LayerCall> calls, Range pairs, const Slice& slice, const Workspace& space) const {
    const float* scales = nullptr;
    for_each_image(calls, pairs, [&](const LayerCall& call, int64_t image, Range own, int64_t place) {
      point_at_inputs(call, image, own, slice, place, space);
      point_at_outputs(call, image, own, place, space);
      scales = row_scales(call, image);
    });
    discard_outputs({pairs.size(), round_up(pairs.size(), tile_pairs())}, space);
    make_operands(scales, pairs.size(), slice, space, space.operands);
  }

  void multiply_strips(const LayerCall& call, Operands operands, int64_t pairs, const Slice& slice, Range strips,
                       Upcoming upcoming, const Workspace& space) const {
    const bool is_last = &slice == &filter_.slices().back();
    StrassenBlock block = {.operands = operands.values,
                           .factors = operands.factors,
                           .pairs = pairs,
                           .depth = slice.depth() / 2,
                           .outputs = space.outputs,
                           .residuals = is_last && call.side.data != nullptr ? space.residuals : nullptr,
                           .accumulate = slice.first_row > 0,
                           .epilogue = is_last ? epilogue() : nullptr,
                           .fetches_outputs = call.output.may_be_out_of_cache(),
                           .later_outputs = is_last ? upcoming.later_outputs : Target(),
                           .differences = space.differences};
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const Range columns = filter_.columns_of(strip);
      block.weights = filter_.weights_of(slice, strip);
      block.upcoming = strip + 1 < strips.end ? filter_.weights_of(slice, strip + 1) : upcoming.weights;
      block.output_offset = columns.begin - call.first_channel;
      block.columns = columns.size();
      block.column_scales = filter_.column_scales().data() + columns.begin;
      block.column_excess = filter_.excess_of(slice, strip);
      block.bias = bias() + columns.begin;
      // A strip has more products than pairs, so two can fetch all pixels.
      if (const int64_t left = filter_.strips() - 1 - strip; left < 2) {
        block.upcoming_pixels = space.inputs + left * upcoming.pixels / 2;
        block.upcoming_pixel_count = upcoming.pixels / 2;
      }
      simd().strassen.multiply(block);
    }
  }

  /// All of the call's strips, after which `next` is due. `pairs` count from the first of the call's rows.
  void multiply(const LayerCall& call, Operands operands, Range pairs, const Slice& slice, const Slice& next,
                const Workspace& space) const {
    const Range strips = filter_.strips_of({call.first_channel, call.first_channel + call.output.channels});
    const Upcoming upcoming = {.weights = filter_.weights_of(next, strips.begin),
                               .later_outputs = call.later_outputs.from(2 * pairs.begin)};
    multiply_strips(call, operands, pairs.size(), slice, strips, upcoming, space);
  }

  void run_pairs(std::span<const LayerCall> calls, Range pairs, std::byte* scratch) const {
    const Workspace space = workspace_of(0, scratch);
    const std::vector<Slice>& slices = filter_.slices();
    for_each_block(pairs, [&](Range block) {
      for (std::size_t i = 0; i < slices.size(); ++i) {
        prepare(calls, block, slices[i], space);
        multiply(calls[0], space.operands, block.shifted(-pairs.begin), slices[i], slices[(i + 1) % slices.size()],
                 space);
      }
    });
  }

  /// The unit of work is one strip of one block. A thread prepares a block when it comes to it, so it can take over
  /// any.
  void run_on_threads(const LayerCall& call, Range pairs, std::byte* scratch) const {
    const int64_t threads = machine().threads();
    const int64_t strips = filter_.strips();
    const int64_t fewest = ceil_div(pairs.size(), block_);
    const int64_t blocks = std::min(round_up(fewest, threads), std::max(fewest, pairs.size() / thinnest_block));
    const double cycles = traits().cycles * static_cast<double>(2 * pairs.size());
    for (const Slice& slice : filter_.slices()) {
      for (int64_t thread = 0; thread < threads; ++thread) *workspace_of(thread, scratch).prepared_block = -1;
      machine().split_tapering(blocks * strips, cycles, [&](Range mine, int thread) {
        const Workspace space = workspace_of(thread, scratch);
        mine.for_each_line(strips, [&](int64_t index, Range own) {
          const Range block = pairs.part(index, blocks, tile_pairs());
          // A product fetches a whole pixel of one tap, if that block is this thread's too.
          const bool fetches = slice.taps.size() == 1 && (index + 1) * threads / blocks == index * threads / blocks;
          const Range next = fetches ? pairs.part(index + 1, blocks, tile_pairs()) : Range();
          if (std::exchange(*space.prepared_block, index) != index) {
            prepare({&call, 1}, block, slice, space);
            for_each_image({&call, 1}, next, [&](const LayerCall& /*call*/, int64_t image, Range part, int64_t place) {
              point_at_inputs(call, image, part, slice, place, space);
            });
          }
          multiply_strips(call, space.operands, block.size(), slice, own,
                          {filter_.weights_of(slice, own.end % strips), 2 * next.size()}, space);
        });
      });
    }
  }

  /// The operands lie in the tiles of the whole image, so a band finishes the tile that it ends in.
  void run_prepared(const LayerCall& call, int64_t image, Range pairs, const Workspace& space) const {
    const Range in_tiles = {
        call.resumes ? round_up(pairs.begin, tile_pairs()) : pairs.begin / tile_pairs() * tile_pairs(),
        std::min(round_up(pairs.end, tile_pairs()), pairs_in(call.output))};
    for_each_block(in_tiles, [&](Range block) {
      const int64_t unwanted = std::max<int64_t>(pairs.begin - block.begin, 0);
      discard_outputs({0, unwanted}, space);
      point_at_outputs(call, image, {block.begin + unwanted, block.end}, 2 * unwanted, space);
      discard_outputs({block.size(), round_up(block.size(), tile_pairs())}, space);
      multiply(call, prepared(call, image, block.begin), block.shifted(-pairs.begin), first_slice(), first_slice(),
               space);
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
  const bool is_wide = vectors >= (simd.strassen.uses_adders && depth >= 160 ? 20 : 24);
  const bool is_deep = depth >= (simd.strassen.uses_adders ? 80 : 96);
  return spec.groups == 1 && halves(spec.input_channels) && halves(spec.output_channels) && is_wide && is_deep &&
         pixels >= 96 * std::max<int64_t>(128 / vectors, 1);
}

std::shared_ptr<const Layer> make_strassen_conv(const Machine& machine, const ConvSpec& spec) {
  std::optional<StrassenFilter> filter = StrassenFilter::pack(machine, spec);
  if (!filter) return make_direct_conv(machine, spec);
  return std::make_shared<StrassenConv>(machine, spec, std::move(*filter));
}

}  // namespace anysize::cpu
