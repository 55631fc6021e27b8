#include "kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "session_threads.h"

namespace anysize::provider {
namespace {

std::size_t place_among(const std::vector<Ort::ConstValueInfo>& values, const std::string& name) {
  const auto found = std::ranges::find_if(values, [&](Ort::ConstValueInfo value) { return value.GetName() == name; });
  if (found == values.end()) throw Error(fmt::format("ONNX Runtime left '{}' out of a fused node", name));
  return found - values.begin();
}

/// Nothing if the data decides a length.
std::optional<Shape> whole_shape(const PartialShape& partial) {
  Shape shape;
  for (const std::optional<int64_t> length : partial) {
    if (!length) return std::nullopt;
    shape.push_back(*length);
  }
  return shape;
}

Tensor allocate_output(Ort::KernelContext context, std::size_t place, const TensorInfo& info, const Shape& shape) {
  Tensor output = borrow(Ort::ConstValue(context.GetOutput(place, shape)));
  if (output.dtype() == info.dtype) return output;
  throw Error(fmt::format("'{}' is {} in anysize and {} in ONNX Runtime", info.name, name_of(info.dtype),
                          name_of(output.dtype())));
}

}  // namespace

Kernel::Kernel(std::shared_ptr<Subgraph> subgraph, Ort::ConstNode fused)
    : OrtNodeComputeInfo{}, subgraph_(std::move(subgraph)) {
  const std::vector<Ort::ConstValueInfo> inputs = fused.GetInputs();
  const std::vector<Ort::ConstValueInfo> outputs = fused.GetOutputs();
  for (const Subgraph::Input& input : subgraph_->inputs())
    input_places_.push_back(place_among(inputs, input.declared.name));
  for (const std::string& name : subgraph_->outputs()) output_places_.push_back(place_among(outputs, name));

  ort_version_supported = api_version;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) {
    return status_of([&] { *state = nullptr; });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of([&] { static_cast<Kernel*>(self)->compute(Ort::KernelContext(context)); });
  };
}

void Kernel::compute(Ort::KernelContext context) const {
  const SessionThreads::Loan threads(context.GetOrtKernelContext());
  std::vector<Tensor> tensors;
  for (const std::size_t place : input_places_) tensors.push_back(borrow(context.GetInput(place)));
  const Subgraph::Call call = subgraph_->prepare(tensors);
  const Engine& engine = call.engine;

  Named<Shape> input_shapes;
  for (const auto& [name, tensor] : call.inputs) input_shapes.emplace_back(name, tensor.shape());
  const Named<PartialShape> output_shapes = engine.output_shapes(input_shapes);
  const auto allocate = [&](std::size_t i, const Shape& shape) {
    return allocate_output(context, output_places_[i], engine.outputs()[i], shape);
  };

  // An output goes straight to the host's buffer, unless the data decides its size. Then it is copied there.
  RunOptions options;
  std::vector<std::size_t> sized_by_data;
  for (std::size_t i = 0; i < output_shapes.size(); ++i) {
    if (const auto shape = whole_shape(output_shapes[i].second)) {
      options.out.emplace_back(output_shapes[i].first, allocate(i, *shape));
    } else {
      sized_by_data.push_back(i);
    }
  }
  const Named<Tensor> results = engine.run(call.inputs, options);
  for (const std::size_t i : sized_by_data) {
    const Tensor& result = results[i].second;
    Tensor output = allocate(i, result.shape());
    if (result.size() > 0) std::memcpy(output.data(), result.data(), result.bytes());
  }
}

}  // namespace anysize::provider
