#include "cpu/layers.h"

namespace anysize::cpu {
namespace {

class Interleave final : public Layer {
 public:
  using Layer::Layer;

  std::string name() const override { return "interleave"; }
  Traits traits() const override { return {.cycles = 2}; }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    const auto& [input, output, side, pads] = call;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const float* from = input.row(image, y);
      const Target pixels = output.pixels(image, y);
      std::fill(pixels[0], pixels[pads.left], 0.0F);
      std::fill(pixels[pads.left + input.width], pixels[output.width], 0.0F);
      const Target to = {pixels[pads.left], output.channels};
      if (input.pixel_stride == input.channels && (input.channel_stride == 1 || input.channels == 1)) {
        std::copy_n(from, input.width * input.channels, to.data);
      } else if (input.pixel_stride == 1) {
        simd().transpose({from, input.channel_stride}, to, input.channels, input.width);
      } else {
        simd().copy({from, input.pixel_stride}, input.channel_stride, to, input.width, input.channels);
      }
    }
  }
};

}  // namespace

std::shared_ptr<const Layer> make_interleave(const Machine& machine) { return std::make_shared<Interleave>(machine); }

}  // namespace anysize::cpu
