#include <limits>

#include "cpu/lower.h"
#include "cpu/primitives.h"

namespace anysize::cpu {
namespace {

/// From [outer, along, inner] to a dense [outer, inner].
class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Machine& machine, Reduction kind, bool average)
      : machine_(machine), kind_(kind), average_(average) {}

  std::optional<bool> sum_averages() const { return kind_ == Reduction::sum ? std::optional(average_) : std::nullopt; }

  std::string name() const override { return "reduce"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    const auto shape = launch.inputs[0].shape;
    return chunk_count(shape) > 1 ? shape[0] * chunk_count(shape) * shape[2] * sizeof(float) : 0;
  }

  void run(const Launch& launch) const override {
    const Array& input = launch.inputs[0];
    const int64_t outer = input.shape[0];
    const int64_t along = input.shape[1];
    const int64_t inner = input.shape[2];
    const float scale = average_ ? 1 / static_cast<float>(along) : 1;
    float* output = launch.outputs[0].as<float>();
    if (along == 0) return static_cast<void>(std::fill_n(output, outer * inner, of_nothing()));

    const Kernels& simd = machine_.simd;
    const bool by_rows = inner == 1 && input.strides[1] == 1;
    const int64_t chunks = chunk_count(input.shape);
    const double cycles = static_cast<double>(outer * along * inner) / 6;
    const Source slabs = {input.as<float>(), input.strides[0]};
    if (by_rows && chunks == 1) {
      return machine_.split(outer, cycles + 20 * static_cast<double>(outer), [&](Range rows, int /*thread*/) {
        simd.reduce_rows(kind_, {slabs[rows.begin], slabs.stride}, scale, output + rows.begin, rows.size(), along);
      });
    }

    float* partial = chunks > 1 ? reinterpret_cast<float*>(launch.scratch) : output;
    const int64_t strips = ceil_div(inner, strip_width);
    machine_.split(outer * chunks * strips, cycles, [&](Range units, int /*thread*/) {
      for (int64_t unit = units.begin; unit < units.end; ++unit) {
        const Range chunk = Range{0, along}.part(unit / strips % chunks, chunks);
        const Range strip = Range{0, inner}.part(unit % strips, strips, simd.lanes);
        const Source from = {slabs[unit / strips / chunks] + chunk.begin * input.strides[1] + strip.begin,
                             input.strides[1]};
        float* to = partial + unit / strips * inner + strip.begin;
        by_rows ? simd.reduce_rows(kind_, from, 1, to, 1, chunk.size())
                : simd.reduce_columns(kind_, from, chunks > 1 ? 1 : scale, to, chunk.size(), strip.size());
      }
    });
    for (int64_t slab = 0; chunks > 1 && slab < outer; ++slab) {
      simd.reduce_columns(kind_ == Reduction::sum_of_squares ? Reduction::sum : kind_,
                          {partial + slab * chunks * inner, inner}, scale, output + slab * inner, chunks, inner);
    }
  }

 private:
  static constexpr int64_t strip_width = 2048;

  /// A long sum is taken in chunks, which threads can share and which round less. Their number depends on the shape
  /// alone, so the result is the same on any number of threads.
  static int64_t chunk_count(std::span<const int64_t> shape) {
    return std::max<int64_t>(1, shape[1] / std::max<int64_t>(32, (16 << 10) / shape[2]));
  }

  float of_nothing() const {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    if (average_) return std::numeric_limits<float>::quiet_NaN();
    return kind_ == Reduction::max ? -infinity : kind_ == Reduction::min ? infinity : 0;
  }

  const Machine& machine_;
  Reduction kind_;
  bool average_;
};

}  // namespace

std::shared_ptr<const Kernel> VectorPrimitives::reduce(Reduction kind, bool average) const {
  return std::make_shared<ReduceKernel>(machine_, kind, average);
}

std::optional<bool> sum_averages(const Step& step) {
  const auto* kernel = dynamic_cast<const ReduceKernel*>(step.kernel.get());
  return kernel != nullptr ? kernel->sum_averages() : std::nullopt;
}

}  // namespace anysize::cpu
