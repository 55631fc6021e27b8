// RoiAlign that averages. A bin's samples form a grid, so its weights are the products of one list for each axis.
#include "cpu/conv/sampling.h"
#include "cpu/conv/windows.h"
#include "cpu/lower.h"
#include "ops/roi.h"

namespace anysize::cpu {
namespace {

/// Pixels that are summed at a time. After the first batch, one is the sum so far.
constexpr int batch_size = 17;

/// Its inputs are the picture, and the boxes and their images, both dense.
class RoiAlignKernel final : public Kernel {
 public:
  RoiAlignKernel(const Machine& machine, RoiAlign op) : machine_(machine), op_(std::move(op)) {}

  std::string name() const override { return "roi-align"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    ScratchAllocator allocator;
    allocate(launch, allocator);
    return checked_multiply(allocator.used(), machine_.threads());
  }

  void run(const Launch& launch) const override {
    const Image output = Image::of(launch.outputs[0]);
    const auto cycles = static_cast<double>(output.pixel_count() * (200 + 2 * output.channels));
    machine_.split(output.batch, cycles, [&](Range boxes, int thread) {
      const Weights weights = ScratchAllocator(launch.scratch).for_thread(thread, [&](ScratchAllocator& own) {
        return allocate(launch, own);
      });
      for (int64_t box = boxes.begin; box < boxes.end; ++box) pool_box(launch, box, weights);
    });
  }

 private:
  /// By row and by column of the picture.
  struct Weights {
    float* down;
    float* across;
  };

  static Weights allocate(const Launch& launch, ScratchAllocator& allocator) {
    return {allocator.take<float>(launch.inputs[0].shape[2]), allocator.take<float>(launch.inputs[0].shape[3])};
  }

  /// Returns the elements that the bin's samples read, and fills in the weights of those.
  static Range weigh(const RoiAlign::Side& side, int64_t bin, int64_t length, float* weights) {
    const auto last = static_cast<double>(length - 1);
    const auto for_each_sample = [&](const auto& visit) {
      for (int64_t sample = 0; sample < side.samples && length > 0; ++sample) {
        const double place = side.at(bin, sample);
        if (!(place >= -1 && place <= last + 1)) continue;
        const double inside = std::clamp(place, 0.0, last);
        const auto before = static_cast<int64_t>(inside);
        visit(before, std::min(before + 1, length - 1), static_cast<float>(inside - static_cast<double>(before)));
      }
    };
    Range read = {length, 0};
    for_each_sample([&](int64_t before, int64_t after, float /*fraction*/) {
      read = {std::min(read.begin, before), std::max(read.end, after + 1)};
    });
    std::fill_n(weights + read.begin, std::max<int64_t>(read.size(), 0), 0.0F);
    for_each_sample([&](int64_t before, int64_t after, float fraction) {
      weights[before] += (1 - fraction) / static_cast<float>(side.samples);
      weights[after] += fraction / static_cast<float>(side.samples);
    });
    return read;
  }

  void pool_box(const Launch& launch, int64_t box, Weights weights) const {
    const Image input = Image::of(launch.inputs[0]);
    const Image output = Image::of(launch.outputs[0]);
    const float* corners = launch.inputs[1].as<float>() + 4 * box;
    const int64_t image =
        RoiAlign::checked_image(static_cast<double>(launch.inputs[2].as<int64_t>()[box]), box, input.batch);
    const RoiAlign::Side down = op_.cut(corners[1], corners[3], op_.height);
    const RoiAlign::Side across = op_.cut(corners[0], corners[2], op_.width);
    for (int64_t bin_y = 0; bin_y < op_.height; ++bin_y) {
      const Range rows = weigh(down, bin_y, input.height, weights.down);
      for (int64_t bin_x = 0; bin_x < op_.width; ++bin_x) {
        const Range columns = weigh(across, bin_x, input.width, weights.across);
        float* sum = output.pixels(box, bin_y)[bin_x];
        WeightedPixels<batch_size> batch = {};
        for (int64_t y = rows.begin; y < rows.end; ++y) {
          for (int64_t x = columns.begin; x < columns.end && weights.down[y] != 0; ++x) {
            if (weights.across[x] == 0) continue;
            if (batch.count == batch_size) {
              batch.blend(machine_.simd, sum, output.channels);
              batch = {{sum}, {1}, 1};
            }
            batch.add(input.read(image, y)[x], weights.down[y] * weights.across[x]);
          }
        }
        batch.blend(machine_.simd, sum, output.channels);
      }
    }
  }

  const Machine& machine_;
  RoiAlign op_;
};

}  // namespace

bool lower_roi_align(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<RoiAlign>(node);
  if (op == nullptr || op->takes_maximum || lowering.fact(node.inputs[1]).dtype != DType::float32 ||
      lowering.fact(node.inputs[2]).dtype != DType::int64)
    return false;
  lowering.emit(
      {std::make_shared<RoiAlignKernel>(machine, *op),
       {read_picture(node.inputs[0], lowering), lowering.dense(node.inputs[1]), lowering.dense(node.inputs[2])},
       {allocate_picture(node.outputs[0], lowering)}});
  return true;
}

}  // namespace anysize::cpu
