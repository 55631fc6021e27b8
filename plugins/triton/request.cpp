#include "request.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "data_types.h"
#include "status.h"

namespace anysize::triton {
namespace {

using Bytes = std::span<const std::byte>;

/// An input arrives in as many buffers as the network cut it into. A single one that is aligned is not copied.
Tensor gather(RequestInput* input, uint32_t buffer_count, const std::string& name, DType dtype, const Shape& shape) {
  std::vector<Bytes> buffers;
  std::size_t total = 0;
  for (uint32_t index = 0; index < buffer_count; ++index) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    Memory memory = Memory::host;
    int64_t device = 0;
    expect_success(TRITONBACKEND_InputBuffer(input, index, &data, &bytes, &memory, &device));
    if (memory == Memory::gpu)
      throw ShapeError(fmt::format("input '{}' is on a GPU; send it in the host's memory", name));
    if (bytes > 0) buffers.emplace_back(static_cast<const std::byte*>(data), bytes);
    total += bytes;
  }
  void* first = buffers.empty() ? nullptr : const_cast<std::byte*>(buffers[0].data());
  Tensor borrowed = Tensor::borrow(dtype, shape, first);
  if (total % size_of(dtype) != 0 || std::cmp_not_equal(total / size_of(dtype), borrowed.size()))
    throw ShapeError(fmt::format("input '{}' has {} bytes, which do not suit its shape", name, total));
  if (buffers.size() == 1 && reinterpret_cast<std::uintptr_t>(first) % size_of(dtype) == 0) return borrowed;

  Tensor joined(dtype, shape);
  auto* end = static_cast<std::byte*>(joined.data());
  for (const Bytes buffer : buffers) end = std::ranges::copy(buffer, end).out;
  return joined;
}

/// Each element of a BYTES tensor is its length, in four bytes, and then its content.
std::vector<Bytes> split_files(const Tensor& tensor, const std::string& name) {
  std::vector<Bytes> files;
  for (Bytes rest(static_cast<const std::byte*>(tensor.data()), tensor.bytes()); !rest.empty();) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data(), std::min(rest.size(), sizeof length));
    if (sizeof length + length > rest.size()) throw ShapeError(fmt::format("input '{}' is cut short", name));
    files.push_back(rest.subspan(sizeof length, length));
    rest = rest.subspan(sizeof length + length);
  }
  return files;
}

bool takes_a_scalar(const Engine& engine, const std::string& name) {
  return std::ranges::any_of(engine.inputs(),
                             [&](const TensorInfo& input) { return input.name == name && input.shape.empty(); });
}

Tensor decode_for(const Engine& engine, const std::string& input, Bytes file) {
  Tensor picture;
  try {
    picture = decode_picture(file, PictureDepth::full);
  } catch (const Error& error) {
    throw ShapeError(fmt::format("input '{}': {}", input, error.what()), error.cause());
  }
  // This refuses an input that takes no picture. One of another rank cannot pass for the model's own tensor.
  const Shape& shape = picture.shape();
  const bool looks_prepared = engine.placement(input, shape).shape.size() == shape.size();
  return looks_prepared ? picture.reshaped({1, shape[0], shape[1], shape[2]}) : picture;
}

Tensor row_of(Tensor tensor, std::size_t index) {
  Shape shape = tensor.shape();
  const std::size_t row_bytes = tensor.bytes() / std::exchange(shape[0], 1);
  return Tensor::borrow(tensor.dtype(), shape, static_cast<std::byte*>(tensor.data()) + index * row_bytes);
}

}  // namespace

RequestItems::RequestItems(const Model& model, Request* request) : model_(model) {
  uint32_t input_count = 0;
  expect_success(TRITONBACKEND_RequestInputCount(request, &input_count));
  for (uint32_t index = 0; index < input_count; ++index) {
    RequestInput* input = nullptr;
    expect_success(TRITONBACKEND_RequestInputByIndex(request, index, &input));
    inputs_.push_back(read_input(input));
  }
}

RequestItems::Input RequestItems::read_input(RequestInput* handle) {
  const char* name = nullptr;
  DataType type{};
  const int64_t* lengths = nullptr;
  uint32_t rank = 0;
  uint64_t bytes = 0;
  uint32_t buffer_count = 0;
  expect_success(TRITONBACKEND_InputProperties(handle, &name, &type, &lengths, &rank, &bytes, &buffer_count));
  Shape shape(lengths, lengths + rank);
  // Triton has checked that all inputs agree on it.
  if (model_.is_batched) batch_size_ = shape.at(0);

  if (type != DataType::bytes) {
    // Triton has no scalars.
    if (shape == Shape{1} && takes_a_scalar(model_.engine, name)) shape.clear();
    return {name, gather(handle, buffer_count, name, from_triton(type), shape)};
  }
  if (!model_.engine.options().fit)
    throw ShapeError(fmt::format("input '{}' is a file, and the engine has no fit to prepare it with", name));
  Input input{name, gather(handle, buffer_count, name, DType::uint8, {static_cast<int64_t>(bytes)})};
  input.files = split_files(input.tensor, name);
  if (input.files.empty() || input.files.size() != batch_size_) {
    throw ShapeError(fmt::format("input '{}' has {} files; it takes one for each of a batch of {}", name,
                                 input.files.size(), batch_size_));
  }
  count_ = batch_size_;
  return input;
}

Named<Tensor> RequestItems::item(std::size_t index) const {
  Named<Tensor> item;
  for (const auto& [name, tensor, files] : inputs_) {
    if (files.empty()) {
      item.emplace_back(name, count_ > 1 ? row_of(tensor, index) : tensor);
    } else {
      item.emplace_back(name, decode_for(model_.engine, name, files[index]));
    }
  }
  return item;
}

std::vector<std::string> outputs_asked_for(Request* request) {
  uint32_t count = 0;
  expect_success(TRITONBACKEND_RequestOutputCount(request, &count));
  std::vector<std::string> names;
  for (uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    expect_success(TRITONBACKEND_RequestOutputName(request, index, &name));
    names.emplace_back(name);
  }
  return names;
}

}  // namespace anysize::triton
