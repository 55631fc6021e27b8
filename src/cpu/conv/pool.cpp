#include "ops/pool.h"

#include "cpu/conv/windows.h"
#include "cpu/lower.h"

namespace anysize::cpu {
namespace {

class PoolLayer final : public Layer {
 public:
  PoolLayer(const Machine& machine, const Pool& op, const Footprint& window, int64_t typical_channels)
      : Layer(machine),
        is_average_(op.kind == PoolKind::average),
        counts_pads_(op.count_include_pad),
        window_(window),
        vectors_(ceil_div(typical_channels, simd().lanes)) {}

  std::string name() const override { return is_average_ ? "average-pool" : "max-pool"; }

  Traits traits() const override {
    return {.rows = {window_.y},
            .columns = {window_.x},
            .cycles = 2 * static_cast<double>(window_.y.kernel) * static_cast<double>(window_.x.kernel) *
                      static_cast<double>(vectors_)};
  }

  int64_t row_scratch_bytes(const LayerCall& call) const override {
    ScratchAllocator allocator;
    allocate(call, allocator);
    return allocator.used();
  }

  void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const override {
    const Image& input = call.input;
    const Image& output = call.output;
    const Pads& pads = call.pads;
    ScratchAllocator allocator(scratch);
    const auto [input_rows, scales] = allocate(call, allocator);
    int64_t scaled_for = -1;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t top = y * window_.y.stride - pads.top;
      const Range taps = taps_within(window_.y, top, {0, input.height});
      for (int64_t tap = taps.begin; tap < taps.end; ++tap)
        input_rows[tap - taps.begin] = input.row(image, top + tap * window_.y.dilation);

      const int64_t counted_rows = counted(window_.y, top, input.height, pads.top, pads.bottom);
      for (int64_t x = 0; is_average_ && counted_rows != scaled_for && x < output.width; ++x) {
        const int64_t count =
            counted_rows * counted(window_.x, x * window_.x.stride - pads.left, input.width, pads.left, pads.right);
        scales[x] = count > 0 ? 1 / static_cast<float>(count) : 0;
      }
      scaled_for = counted_rows;

      simd().pool({input_rows,
                   taps.size(),
                   input.width,
                   input.pixel_stride,
                   {window_.x.kernel, window_.x.stride, window_.x.dilation, pads.left},
                   input.channels,
                   is_average_ ? scales : nullptr,
                   output.width,
                   output.row(image, y),
                   output.pixel_stride});
    }
  }

 private:
  std::pair<const float**, float*> allocate(const LayerCall& call, ScratchAllocator& allocator) const {
    return {allocator.take<const float*>(std::min(window_.y.kernel, call.input.height)),
            allocator.take<float>(call.output.width)};
  }

  int64_t counted(const Footprint::Axis& axis, int64_t start, int64_t length, int64_t before, int64_t after) const {
    return taps_within(axis, start, counts_pads_ ? Range{-before, length + after} : Range{0, length}).size();
  }

  bool is_average_;
  bool counts_pads_;
  Footprint window_;
  int64_t vectors_;
};

}  // namespace

bool lower_pool(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Pool>(node);
  if (op == nullptr || op->kind == PoolKind::lp || lowering.fact(node.inputs[0]).rank() > 4) return false;
  const PlacedWindow window = place_window(op->axes(lowering.module().analysis.operands(node)));
  const View input = read_picture(node.inputs[0], lowering);
  const auto layer = std::make_shared<PoolLayer>(machine, *op, window.footprint,
                                                 std::max<int64_t>(lowering.typical(input.shape[1]), 1));
  lowering.emit(
      step_of_layers({{layer, input, allocate_picture(node.outputs[0], lowering), {}, window.pads}}, machine));
  return true;
}

}  // namespace anysize::cpu
