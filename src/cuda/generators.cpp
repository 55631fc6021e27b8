// Range and ConstantOfShape, so that a grid or a mask that follows the size need not be uploaded in each run.
#include "base/convert.h"
#include "base/dtype.h"
#include "cuda/machine.h"
#include "cuda/operands.h"
#include "ops/generate.h"

namespace anysize::cuda {
namespace {

/// Its inputs are the start and the step, in host memory.
class RangeKernel final : public Kernel {
 public:
  explicit RangeKernel(const Gpu& gpu) : entry_(gpu.entry("range")) {}

  std::string name() const override { return "cuda-range"; }

  void run(const Launch& launch) const override {
    const Array& output = launch.outputs[0];
    const auto number = [&](int i) { return Tensor::borrow(launch.inputs[i].dtype, {}, launch.inputs[i].data); };
    const RangeArguments arguments = {pointer_to(output),
                                      narrowed(output.shape[0]),
                                      read_as<int64_t>(number(0))[0],
                                      read_as<int64_t>(number(1))[0],
                                      read_as<float>(number(0))[0],
                                      read_as<float>(number(1))[0]};
    queue_of(launch).launch(entry_, blocks_for(arguments.count), arguments);
  }

 private:
  Entry entry_;
};

}  // namespace

bool lower_generator(const Node& node, Lowering& lowering, const Machine& machine) {
  if (const auto* op = op_as<ConstantOfShape>(node)) {
    const View element = lowering.constant(op->value.reshaped({}));
    lowering.define(node.outputs[0], element.broadcast_to(lowering.fact(node.outputs[0]).shape));
    return true;
  }
  if (op_as<Progression>(node) == nullptr || !is_number(lowering.fact(node.outputs[0]).dtype)) return false;
  lowering.emit({std::make_shared<RangeKernel>(machine.gpu),
                 {lowering.on_host(node.inputs[0]), lowering.on_host(node.inputs[2])},
                 {lowering.allocate_dense(node.outputs[0], row_major(1))}});
  return true;
}

}  // namespace anysize::cuda
