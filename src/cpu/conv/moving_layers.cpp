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
    const Image& input = call.input;
    const Image& output = call.output;
    const Pads& pads = call.pads;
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
  Unfold(const Machine& machine, BlockAxis rows, BlockAxis columns) : Layer(machine), rows_(rows), columns_(columns) {}

  std::string name() const override { return "unfold"; }
  Traits traits() const override { return {.rows = sampling_of(rows_), .columns = sampling_of(columns_), .cycles = 4}; }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* /*scratch*/) const override {
    const Image& output = call.output;
    const int64_t length = columns_.length;
    const int64_t cropped = columns_.cropped;
    // In a dense row, the pixels of a whole block are one run.
    const int64_t first_whole = std::min((length - cropped) % length, output.width);
    const int64_t whole = (output.width - first_whole) / length;
    const int64_t together = output.pixel_stride == output.channels ? length : 1;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t row = y + rows_.cropped;
      const Source blocks = {call.input.row(image, row / rows_.length) + row % rows_.length * length * output.channels,
                             call.input.pixel_stride};
      const auto copy = [&](int64_t x, int64_t count, int64_t pixels) {
        simd().copy({blocks[(x + cropped) / length] + (x + cropped) % length * output.channels, blocks.stride}, 1,
                    {output.pixels(image, y)[x], length * output.pixel_stride}, count, pixels * output.channels);
      };
      for (int64_t x = 0; x < first_whole; ++x) copy(x, 1, 1);
      for (int64_t x = 0; x < length && whole > 0; x += together) copy(first_whole + x, whole, together);
      for (int64_t x = first_whole + whole * length; x < output.width; ++x) copy(x, 1, 1);
    }
  }

 private:
  /// The crop moves each output on by as much, which a longer window covers.
  static Sampling sampling_of(BlockAxis axis) { return {{1 + axis.cropped}, axis.length, axis.length}; }

  BlockAxis rows_;
  BlockAxis columns_;
};

}  // namespace

std::shared_ptr<const Layer> make_interleave(const Machine& machine) { return std::make_shared<Interleave>(machine); }

std::shared_ptr<const Layer> make_unfold(const Machine& machine, BlockAxis rows, BlockAxis columns) {
  return std::make_shared<Unfold>(machine, rows, columns);
}

}  // namespace anysize::cpu
