// CumSum of floats. The totals are doubles, since the error of a long float sum would show in an integral image.
#include <array>

#include "base/convert.h"
#include "cpu/lower.h"
#include "lower/recipes/reduction_axes.h"
#include "ops/reduce.h"

namespace anysize::cpu {
namespace {

/// From `ReductionAxes` to a dense array of their shape.
class CumulativeSumKernel final : public Kernel {
 public:
  CumulativeSumKernel(const Machine& machine, Cumulative op) : machine_(machine), op_(std::move(op)) {}

  std::string name() const override { return "cumulative-sum"; }

  void run(const Launch& launch) const override {
    const Array& input = launch.inputs[0];
    const int64_t along = input.shape[1];
    const int64_t inner = input.shape[2];
    const int64_t first = op_.reverse ? along - 1 : 0;
    const int64_t direction = op_.reverse ? -1 : 1;
    const int64_t lines = input.shape[0] * inner;
    machine_.split(lines, static_cast<double>(lines * along), [&](Range mine, int /*thread*/) {
      mine.for_each_line(inner, [&](int64_t slab, Range columns) {
        for (int64_t left = columns.begin; left < columns.end; left += strip) {
          const Source from = {input.as<float>() + slab * input.strides[0] + first * input.strides[1] + left,
                               direction * input.strides[1]};
          const Target to = {launch.outputs[0].as<float>() + (slab * along + first) * inner + left, direction * inner};
          inner == 1 ? sum_down<1>(from, to, along, 1)
                     : sum_down<strip>(from, to, along, std::min(strip, columns.end - left));
        }
      });
    });
  }

 private:
  static constexpr int64_t strip = 256;

  template <int64_t MostColumns>
  void sum_down(Source from, Target to, int64_t rows, int64_t columns) const {
    std::array<double, MostColumns> totals = {};
    const int64_t delay = op_.exclusive ? 1 : 0;
    std::fill_n(to[0], delay * columns, 0.0F);
    for (int64_t row = delay; row < rows; ++row) {
      for (int64_t i = 0; i < std::min(columns, MostColumns); ++i)
        to[row][i] = static_cast<float>(totals[i] += from[row - delay][i]);
    }
  }

  const Machine& machine_;
  Cumulative op_;
};

}  // namespace

bool lower_cumulative_sum(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Cumulative>(node);
  const Tensor given_axis = op != nullptr ? lowering.module().constant(node.inputs[1]) : Tensor();
  if (!given_axis || op->multiplies) return false;
  const int64_t axis = normalize_axis(read_as<int64_t>(given_axis)[0], lowering.fact(node.inputs[0]).rank());
  const ReductionAxes merged = merge_reduction_axes(lowering.view(node.inputs[0]), {axis}, lowering);
  lowering.emit({std::make_shared<CumulativeSumKernel>(machine, *op),
                 {merged.view},
                 {lowering.allocate_dense(node.outputs[0], merged.order)}});
  return true;
}

}  // namespace anysize::cpu
