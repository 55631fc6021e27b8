// The layers that only move pixels, on their way into a convolution or out of one.
#include "cpu/conv/layers.h"

namespace anysize::cpu {
namespace {

class Interleave final : public Layer {
 public:
  using Layer::Layer;

  std::string name() const override { return "interleave"; }
  Traits traits() const override { return {.cycles = 2}; }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    const auto& [input, output, side, pads, first_channel] = call;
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

class Unfold final : public Layer {
 public:
  Unfold(const Machine& machine, int64_t rows, int64_t columns, int64_t channels)
      : Layer(machine), rows_(rows), columns_(columns), channels_(channels) {}

  std::string name() const override { return "unfold"; }
  Traits traits() const override {
    return {.rows = {.zoom = rows_, .multiple = rows_},
            .columns = {.zoom = columns_, .multiple = columns_},
            .cycles = 2 * static_cast<double>(ceil_div(channels_, simd().lanes))};
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    const auto& [input, output, side, pads, first_channel] = call;
    const int64_t together = output.pixel_stride == channels_ ? columns_ : 1;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = 0; x < columns_; x += together) {
        simd().copy({input.row(image, y / rows_) + (y % rows_ * columns_ + x) * channels_, input.pixel_stride}, 1,
                    {output.pixels(image, y)[x], columns_ * output.pixel_stride}, input.width, together * channels_);
      }
    }
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t channels_;
};

}  // namespace

std::shared_ptr<const Layer> make_interleave(const Machine& machine) { return std::make_shared<Interleave>(machine); }

std::shared_ptr<const Layer> make_unfold(const Machine& machine, int64_t rows, int64_t columns, int64_t channels) {
  return std::make_shared<Unfold>(machine, rows, columns, channels);
}

}  // namespace anysize::cpu
