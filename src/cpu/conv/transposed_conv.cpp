// The outputs of a transposed convolution that are a stride apart use the same taps, so each such phase is a small
// convolution of its own.
#include "cpu/conv/indirect_gemm.h"

namespace anysize::cpu {
namespace {

class TransposedConv final : public IndirectGemm {
 public:
  TransposedConv(const Machine& machine, const ConvSpec& spec)
      : IndirectGemm(machine, spec, spec.input_channels, false), window_(spec.window) {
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
        const int64_t pixels = lattice.size();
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

std::shared_ptr<const Layer> make_transposed_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<TransposedConv>(machine, spec);
}

}  // namespace anysize::cpu
