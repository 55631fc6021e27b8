// A Resize whose whole list of scales or sizes is an input. Only a run can tell whether it resizes a picture.
#include <array>

#include "cpu/lower.h"
#include "cpu/primitives.h"
#include "lower/recipes/resize.h"
#include "lower/reference_kernels.h"

namespace anysize::cpu {
namespace {

/// Its inputs and output are the node's, all four of them, and dense.
class ResizeOfAnyAxes final : public Kernel {
 public:
  ResizeOfAnyAxes(const Machine& machine, const Node& node, const Resize& op)
      : op_(op),
        planes_(VectorPrimitives(machine).resize({op, 2, true})),
        pixels_(VectorPrimitives(machine).resize({op, 1, false})),
        reference_(make_reference_kernel(node)) {}

  std::string name() const override { return "resize-any"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    return std::max(planes_->scratch_bytes(Pictures(launch, nchw).launch),
                    pixels_->scratch_bytes(Pictures(launch, nhwc).launch));
  }

  void run(const Launch& launch) const override {
    if (keeps(launch, 0) && keeps(launch, 1)) return planes_->run(Pictures(launch, nchw).launch);
    if (keeps(launch, 0) && keeps(launch, 3)) return pixels_->run(Pictures(launch, nhwc).launch);
    reference_->run(launch);
  }

 private:
  using Axes = std::array<int64_t, 4>;
  /// Where N, C, H and W are among the node's axes.
  static constexpr Axes nchw = {0, 1, 2, 3};
  static constexpr Axes nhwc = {0, 3, 1, 2};

  /// A launch as `PictureResize` describes it.
  struct Pictures {
    Pictures(const Launch& given, const Axes& axes)
        : inputs{permuted(given.inputs[0], axes, numbers[0]), given.inputs[Resize::scales_input],
                 given.inputs[Resize::sizes_input]},
          output(permuted(given.outputs[0], axes, numbers[1])),
          launch{inputs, {&output, 1}, {}, given.scratch} {}
    Pictures(const Pictures&) = delete;
    Pictures& operator=(const Pictures&) = delete;

    static Array permuted(const Array& array, const Axes& axes, std::array<Axes, 2>& numbers) {
      for (std::size_t i = 0; i < axes.size(); ++i) {
        numbers[0][i] = array.shape[axes[i]];
        numbers[1][i] = array.strides[axes[i]];
      }
      return {array.data, array.dtype, numbers[0], numbers[1]};
    }

    /// The shape and strides of the input, and of the output.
    std::array<std::array<Axes, 2>, 2> numbers = {};
    std::array<Array, 3> inputs;
    Array output;
    Launch launch;
  };

  bool keeps(const Launch& launch, int64_t axis) const {
    return op_
        .sampling(axis, launch.inputs[0].shape, launch.outputs[0].shape,
                  elements_of<float>(launch.inputs[Resize::scales_input]),
                  elements_of<int64_t>(launch.inputs[Resize::sizes_input]))
        .is_copy;
  }

  Resize op_;
  std::shared_ptr<const Kernel> planes_;
  std::shared_ptr<const Kernel> pixels_;
  std::shared_ptr<const Kernel> reference_;
};

}  // namespace

bool lower_resize_of_any_axes(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Resize>(node);
  if (op == nullptr || !op->may_resize_picture(lowering.module().analysis.operands(node))) return false;
  Step step{std::make_shared<ResizeOfAnyAxes>(machine, node, *op)};
  for (int64_t input = 0; input <= Resize::sizes_input; ++input)
    step.inputs.push_back(node.input(input) == absent ? View() : lowering.dense(node.inputs[input]));
  step.outputs = {lowering.allocate_dense(node.outputs[0], row_major(4))};
  lowering.emit(std::move(step));
  return true;
}

}  // namespace anysize::cpu
