#include "cpu/conv/convolution_layer.h"

namespace anysize::cpu {
namespace {

class DepthwiseConv final : public ConvolutionLayer {
 public:
  DepthwiseConv(const Machine& machine, const ConvSpec& spec)
      : ConvolutionLayer(machine, spec, spec.groups, 1),
        window_(spec.window),
        channels_(spec.groups),
        weights_(DType::float32, {ceil_div(channels_, simd().lanes), taps(), simd().lanes}),
        unrolled_(has_unrolled_depthwise(window_.x.kernel, window_.x.stride) && channels_ >= simd().lanes &&
                  (window_.x.dilation == 1 || window_.x.stride == 1)) {
    const int64_t lanes = simd().lanes;
    for (int64_t channel = 0; channel < channels_; channel += lanes) {
      const int64_t first = unrolled_ ? std::min(channel, channels_ - lanes) : channel;
      simd().transpose({spec.weights.data + first * spec.group_stride, spec.group_stride},
                       {weights_.values<float>().data() + channel * taps(), lanes}, std::min(lanes, channels_ - first),
                       taps());
    }
  }

  std::string name() const override { return "depthwise"; }

  Traits traits() const override {
    return {.rows = {window_.y},
            .columns = {window_.x},
            .cycles = 1.5 * static_cast<double>(weights_.size()) / static_cast<double>(simd().lanes),
            .weight_bytes = static_cast<int64_t>(weights_.bytes()),
            .is_channelwise = true};
  }

  int64_t row_scratch_bytes(const LayerCall& /*call*/) const override {
    return round_up(taps() * int64_t{sizeof(TapRun)}, 64);
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    run_and_sum_rows(call, image, rows, {}, scratch);
  }

  /// In the order in which the outputs leave the kernel's registers.
  void sum_rows(const Image& output, int64_t image, Range rows, Target sums) const override {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t phase = 0; phase < std::min(phases(), output.width); ++phase) {
        simd().add_in_turn({output.read(image, y)[phase], phases() * output.pixel_stride}, sums[y],
                           ceil_div(output.width - phase, phases()), output.channels);
      }
    }
  }

  /// `sums` may have no data.
  void run_and_sum_rows(const LayerCall& call, int64_t image, Range rows, Target sums,
                        std::byte* scratch) const override {
    // Wide layers go a slab of channels at a time, so that the input rows are still in cache for the next output row.
    constexpr int64_t cached_floats = 16 << 10;
    constexpr int64_t thinnest = 128;
    const int64_t channels = call.output.channels;
    const int64_t window_floats = window_.y.kernel * call.input.width * channels;
    const int64_t slabs =
        rows.size() == 1 ? 1 : std::max<int64_t>(std::min(window_floats / cached_floats, channels / thinnest), 1);
    // With a dilation d, the outputs d apart form an undilated picture of their own.
    const int64_t row_phases = std::min(window_.y.stride == 1 ? window_.y.dilation : 1, rows.size());
    for (int64_t pass = 0; pass < slabs * row_phases; ++pass) {
      const Range slab = Range{0, channels}.part(pass / row_phases, slabs, 16);
      for (int64_t y = rows.begin + pass % row_phases; y < rows.end; y += row_phases) {
        float* totals = sums.data != nullptr ? sums[y] + slab.begin : nullptr;
        for (int64_t phase = 0; phase < std::min(phases(), call.output.width); ++phase)
          convolve(call, image, y, phase, slab, totals, reinterpret_cast<TapRun*>(scratch));
      }
    }
  }

 private:
  std::shared_ptr<ConvolutionLayer> copy() const override { return std::make_shared<DepthwiseConv>(*this); }

  int64_t taps() const { return window_.y.kernel * window_.x.kernel; }
  /// Of a row. The kernel takes one at a time.
  int64_t phases() const { return unrolled_ ? window_.x.dilation : 1; }

  void convolve(const LayerCall& call, int64_t image, int64_t y, int64_t phase, Range slab, float* totals,
                TapRun* runs) const {
    const Image& input = call.input;
    const Image& output = call.output;
    const Image& residual = call.side;
    const Pads& pads = call.pads;
    const int64_t run_length = unrolled_ ? window_.x.kernel : 1;
    // From one of a run's columns to the next, in pixels. A run of one tap takes the stride into its columns.
    const int64_t step = unrolled_ ? phases() : window_.x.stride;
    const float* weights = floats_of(weights_) + (call.first_channel + slab.begin) * taps();
    int64_t run_count = 0;
    for (int64_t tap_x = 0; tap_x < window_.x.kernel; tap_x += run_length) {
      const int64_t x = phase - pads.left + tap_x * window_.x.dilation;
      const Range inside = {ceil_div(-x, step), ceil_div(input.width - x, step)};
      for (int64_t tap_y = 0; tap_y < window_.y.kernel; ++tap_y) {
        const int64_t row = y * window_.y.stride - pads.top + tap_y * window_.y.dilation;
        if (!input.has_row(row)) continue;
        runs[run_count++] = {input.row(image, row), x * input.pixel_stride + slab.begin, inside.begin, inside.end,
                             weights + (tap_y * window_.x.kernel + tap_x) * simd().lanes};
      }
    }
    simd().depthwise({.runs = runs,
                      .run_count = run_count,
                      .run_length = run_length,
                      .stride = unrolled_ ? window_.x.stride : 1,
                      .column_step = step * input.pixel_stride,
                      .channels = slab.size(),
                      .weights_stride = taps() * simd().lanes,
                      .bias = bias() + call.first_channel + slab.begin,
                      .width = ceil_div(output.width - phase, phases()),
                      .output = output.pixels(image, y)[phase] + slab.begin,
                      .output_step = phases() * output.pixel_stride,
                      .residual = residual.data != nullptr ? residual.read(image, y)[phase] + slab.begin : nullptr,
                      .residual_step = phases() * residual.pixel_stride,
                      .epilogue = epilogue(),
                      .ahead = output.may_be_out_of_cache() && !call.is_output_fetched ? output.row_stride : 0,
                      .totals = totals});
  }

  Footprint window_;
  int64_t channels_;
  /// [vector of channels][tap][lane]
  Tensor weights_;
  bool unrolled_;
};

}  // namespace

std::shared_ptr<const Layer> make_depthwise_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<DepthwiseConv>(machine, spec);
}

}  // namespace anysize::cpu
