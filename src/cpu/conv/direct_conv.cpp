// A convolution whose taps are those of the model's kernel, or its rows.
#include <cmath>

#include "cpu/conv/indirect_gemm.h"

namespace anysize::cpu {
namespace {

class DirectConv final : public IndirectGemm {
 public:
  enum class Form { plain, sparse, interleaved };

  DirectConv(const Machine& machine, const ConvSpec& spec, Form form)
      : IndirectGemm(machine, spec, spec.input_channels * (form == Form::interleaved ? spec.window.x.kernel : 1),
                     form == Form::sparse),
        window_(spec.window) {
    std::vector<Tap> taps;
    std::vector<int64_t> positions;
    for (int64_t y = 0; y < window_.y.kernel; ++y) {
      for (int64_t x = 0; x < window_.x.kernel; ++x) {
        if (x == 0 || form != Form::interleaved) taps.push_back({y * window_.y.dilation, x * window_.x.dilation});
        positions.push_back(ssize(positions));
      }
    }
    filter_ = pack(spec, std::move(taps), positions);
  }

  std::string name() const override {
    return skips_zeros() ? "sparse" : window_.y.kernel * window_.x.kernel == 1 ? "pointwise" : "direct";
  }

  Traits traits() const override {
    Traits traits = traits_for(static_cast<int64_t>(filter_.weights.bytes()));
    traits.rows = {window_.y};
    traits.columns = {window_.x};
    traits.most_slabs = most_slabs();
    traits.scales_weights = true;
    traits.fetches_later_outputs = !skips_zeros();
    return traits;
  }

  void scale_weights(const Image& scales, Target to) const override { scale_filter(filter_, scales, to); }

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
    std::vector<Lattice> lattices;
    for (const LayerCall& call : calls) lattices.push_back(lattice_of(call));
    convolve_together(calls, filter_, lattices, scratch);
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

}  // namespace

std::shared_ptr<const Layer> make_direct_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<DirectConv>(machine, spec, DirectConv::Form::plain);
}

std::shared_ptr<const Layer> make_sparse_conv(const Machine& machine, const ConvSpec& spec) {
  const int64_t depth = spec.window.y.kernel * spec.window.x.kernel * spec.input_channels;
  // Zero times infinity is not zero.
  const bool is_finite = std::all_of(spec.weights.data, spec.weights.data + depth * spec.output_channels,
                                     [](float weight) { return std::isfinite(weight); });
  return std::make_shared<DirectConv>(machine, spec, is_finite ? DirectConv::Form::sparse : DirectConv::Form::plain);
}

std::shared_ptr<const Layer> make_interleaved_conv(const Machine& machine, const ConvSpec& spec) {
  return std::make_shared<DirectConv>(machine, spec, DirectConv::Form::interleaved);
}

}  // namespace anysize::cpu
