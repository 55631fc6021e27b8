#include "lower/reference_kernels.h"

#include "base/indexing.h"
#include "base/resource_limits.h"
#include "graph/analyzer.h"
#include "lower/backend.h"
#include "ops/resize.h"
#include "ops/window_pieces.h"
#include "passes/module.h"

namespace anysize {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(Node node) : node_(std::move(node)) {}

  std::string name() const override { return op_as<ResizeLengths>(node_) != nullptr ? "lengths" : "reference"; }

  void run(const Launch& launch) const override {
    Call call{borrow_tensors(node_.inputs, launch.inputs), borrow_tensors(node_.outputs, launch.outputs)};
    run_reference(launch.parameters.empty() ? *node_.op : *with_numbers(*node_.op, launch.parameters), call);
  }

 private:
  Node node_;
};

class ReferenceCopy final : public Kernel {
 public:
  std::string name() const override { return "reference"; }

  void run(const Launch& launch) const override {
    const Array& from = launch.inputs[0];
    const Array& to = launch.outputs[0];
    copy_box(to.shape, size_of(to.dtype), from.data, from.strides, to.data, to.strides);
  }
};

}  // namespace

std::shared_ptr<const Kernel> Backend::copy_kernel() const { return std::make_shared<ReferenceCopy>(); }

std::shared_ptr<const Kernel> make_reference_kernel(const Node& node) {
  return std::make_shared<ReferenceKernel>(node);
}

std::vector<Tensor> borrow_tensors(const std::vector<ValueId>& values, std::span<const Array> arrays) {
  std::vector<Tensor> tensors(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Array& array = arrays[i];
    if (values[i] != absent)
      tensors[i] = Tensor::borrow(array.dtype, {array.shape.begin(), array.shape.end()}, array.data);
  }
  return tensors;
}

}  // namespace anysize
