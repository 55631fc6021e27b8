// GatherElements of four-byte elements. It reads its indices through their strides, so the Expand that usually makes
// them is never carried out.
#include <array>
#include <utility>

#include "cpu/lower.h"
#include "lower/recipes/loop_nest.h"
#include "ops/elements.h"
#include "ops/scatter.h"

namespace anysize::cpu {
namespace {

using GatherNest = LoopNest<3>;

/// Its output is dense.
class GatherElementsKernel final : public Kernel {
 public:
  GatherElementsKernel(const Machine& machine, int64_t axis) : machine_(machine), axis_(axis) {}

  std::string name() const override { return "gather"; }

  void run(const Launch& launch) const override {
    using Element = std::array<std::byte, 4>;
    const Array& data = launch.inputs[0];
    const Array& indices = launch.inputs[1];
    const Array& output = launch.outputs[0];
    // The loops move through the data along every other axis, and the indices along this one.
    std::array<int64_t, GatherNest::most_axes> strides = {};
    std::copy(data.strides.begin(), data.strides.end(), strides.begin());
    const int64_t index_stride = std::exchange(strides[axis_], 0);
    const int64_t length = data.shape[axis_];
    const GatherNest nest(output, std::array{Array{.strides = strides}, indices});

    machine_.split(nest.trips(0), 2 * static_cast<double>(nest.trips(0)), [&](Range elements, int /*thread*/) {
      elements.for_each_line(nest[0].length, [&](int64_t line, Range mine) {
        const GatherNest::Strides offsets = nest.offsets(1, line);
        const GatherNest::Strides steps = nest[0].strides;
        Element* to = output.as<Element>() + offsets[0];
        const Element* from = data.as<Element>() + offsets[1];
        const int64_t* places = indices.as<int64_t>() + offsets[2];
        for (int64_t i = mine.begin, stride = index_stride, end = length; i < mine.end; ++i)
          to[i] = from[i * steps[1] + checked_index(places[i * steps[2]], end) * stride];
      });
    });
  }

 private:
  const Machine& machine_;
  int64_t axis_;
};

}  // namespace

bool lower_gather_elements(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<GatherElements>(node);
  if (op == nullptr) return false;
  const Fact& data = lowering.fact(node.inputs[0]);
  if ((data.dtype != DType::float32 && data.dtype != DType::int32) || data.rank() > GatherNest::most_axes ||
      lowering.fact(node.inputs[1]).dtype != DType::int64)
    return false;
  lowering.emit({std::make_shared<GatherElementsKernel>(machine, normalize_axis(op->axis, data.rank())),
                 {lowering.view(node.inputs[0]), lowering.view(node.inputs[1])},
                 {lowering.allocate_dense(node.outputs[0], row_major(data.rank()))}});
  return true;
}

}  // namespace anysize::cpu
