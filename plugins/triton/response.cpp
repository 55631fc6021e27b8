#include "response.h"

#include <fmt/format.h>

#include <algorithm>

#include "data_types.h"
#include "request.h"
#include "status.h"

namespace anysize::triton {
namespace {

/// The shape of the parts, one after another. Triton's tensors have at least one axis besides the batch.
Shape joined_shape(const Model& model, const std::string& name, std::span<const Tensor> parts) {
  Shape shape = parts[0].shape();
  const auto is_like_the_first = [&](const Tensor& part) { return part.shape() == shape; };
  if (parts.size() > 1 && (!std::ranges::all_of(parts, is_like_the_first) || (!shape.empty() && shape[0] != 1))) {
    throw ShapeError(
        fmt::format("output '{}' cannot be stacked for this request's {} pictures, since it has no batch "
                    "axis or its size differs among them; send each in a request of its own",
                    name, parts.size()));
  }
  shape.resize(std::max<std::size_t>(shape.size(), model.is_batched ? 2 : 1), 1);
  shape[0] *= std::ssize(parts);
  return shape;
}

void add_output(const Model& model, Response* response, const std::string& name, std::span<const Named<Tensor>> items) {
  std::vector<Tensor> parts;
  for (const Named<Tensor>& outputs : items)
    parts.push_back(std::ranges::find(outputs, name, &Named<Tensor>::value_type::first)->second);
  const Shape shape = joined_shape(model, name, parts);
  const std::size_t part_bytes = parts[0].bytes();

  ResponseOutput* output = nullptr;
  expect_success(TRITONBACKEND_ResponseOutput(response, &output, name.c_str(), to_triton(parts[0].dtype()),
                                              shape.data(), shape.size()));
  void* data = nullptr;
  Memory memory = Memory::host;
  int64_t device = 0;
  expect_success(TRITONBACKEND_OutputBuffer(output, &data, part_bytes * parts.size(), &memory, &device));
  if (memory == Memory::gpu)
    throw ShapeError(fmt::format("output '{}' is asked for on a GPU; ask for it in the host's memory", name));
  auto* end = static_cast<std::byte*>(data);
  for (const Tensor& part : parts) end = std::copy_n(static_cast<const std::byte*>(part.data()), part_bytes, end);
}

}  // namespace

bool respond(const Model& model, Request* request, std::span<const Named<Tensor>> items,
             const std::exception_ptr& error) noexcept {
  Response* response = nullptr;
  if (Status* failure = TRITONBACKEND_ResponseNew(&response, request)) {
    log_failure(failure);
    return false;
  }
  Status* status = error ? status_from(error) : status_of([&] {
    for (const std::string& name : outputs_asked_for(request)) add_output(model, response, name, items);
  });
  log_failure(TRITONBACKEND_ResponseSend(response, final_response, status));
  if (status == nullptr) return true;
  TRITONSERVER_ErrorDelete(status);
  return false;
}

}  // namespace anysize::triton
