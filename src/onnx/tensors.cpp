#include "onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/text.h"
#include "graph/analyzer.h"

namespace anysize::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "files are little-endian, and are read without swapping");

using Encoding = TensorProto::Encoding;

int64_t byte_count(const Shape& dims, DType dtype) {
  if (ssize(dims) > highest_rank) fail("it has {} axes; the limit is {}", dims.size(), highest_rank);
  if (std::any_of(dims.begin(), dims.end(), [](int64_t length) { return length < 0; })) {
    fail("its shape {} has a negative length", describe_list(dims));
  }
  return checked_multiply(element_count(dims), static_cast<int64_t>(size_of(dtype)));
}

bool suits(Encoding encoding, DType dtype) {
  if (encoding == Encoding::raw) return true;
  if (dtype == DType::float32) return encoding == Encoding::floats;
  if (dtype == DType::float64) return encoding == Encoding::doubles;
  return encoding != Encoding::floats && encoding != Encoding::doubles;
}

Tensor from_raw(const TensorProto& proto, DType dtype) {
  const int64_t needed = byte_count(proto.dims, dtype);
  if (static_cast<std::size_t>(needed) != proto.data.size()) {
    fail("{} of shape {} takes {} bytes, but the file has {}", name_of(dtype), describe_list(proto.dims), needed,
         proto.data.size());
  }
  Tensor tensor(dtype, proto.dims);
  proto.data.copy_to(tensor.data());
  return tensor;
}

/// The low bytes of each number are the element, which for a 16-bit float are its bits.
Tensor from_varints(const TensorProto& proto, DType dtype) {
  const std::size_t width = size_of(dtype);
  const auto needed = byte_count(proto.dims, dtype) / static_cast<int64_t>(width);
  const std::string packed = proto.data.to_string();
  const int64_t count = std::count_if(packed.begin(), packed.end(), [](unsigned char byte) { return byte < 0x80; });
  if (count != needed) fail("shape {} has {} elements, but the file has {}", describe_list(proto.dims), needed, count);
  Tensor tensor(dtype, proto.dims);
  const char* at = packed.data();
  try {
    for (int64_t i = 0; i < count; ++i) {
      const std::uint64_t number = protozero::decode_varint(&at, packed.data() + packed.size());
      std::memcpy(static_cast<std::byte*>(tensor.data()) + i * width, &number, width);
    }
  } catch (const protozero::exception&) {
    fail("its elements are damaged");
  }
  return tensor;
}

}  // namespace

bool is_raw(const TensorProto& proto) {
  const auto dtype = dtype_from_onnx(proto.data_type);
  const bool is_real = proto.encoding == Encoding::floats || proto.encoding == Encoding::doubles;
  return proto.encoding == Encoding::raw || (is_real && dtype && suits(proto.encoding, *dtype));
}

Tensor to_tensor(const TensorProto& proto) {
  const DType dtype = supported_dtype(proto.data_type);
  if (!suits(proto.encoding, dtype)) fail("it is {}, but holds elements of another type", name_of(dtype));
  Tensor tensor = is_raw(proto) ? from_raw(proto, dtype) : from_varints(proto, dtype);
  if (dtype == DType::boolean) {
    // A bool that is neither 0 nor 1 is undefined behaviour.
    for (auto& byte : std::span(static_cast<std::uint8_t*>(tensor.data()), tensor.bytes())) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

std::size_t dense_bytes(const SparseTensorProto& proto) {
  return byte_count(proto.dims, supported_dtype(proto.values.data_type));
}

Tensor to_tensor(const SparseTensorProto& proto) {
  const Tensor values = to_tensor(proto.values);
  Tensor dense(values.dtype(), proto.dims);
  if (values.size() == 0) return dense;

  // Each value has either one position in the flattened tensor, or an index for each axis.
  const std::vector<int64_t> indices = read_as<int64_t>(to_tensor(proto.indices));
  const Shape axes = proto.indices.dims.size() == 2 ? proto.dims : Shape{dense.size()};
  if (ssize(indices) != values.size() * ssize(axes)) {
    fail("it has {} values, but indices of shape {}", values.size(), describe_list(proto.indices.dims));
  }
  const std::size_t width = size_of(values.dtype());
  auto index = indices.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t length : axes) {
      if (*index < 0 || *index >= length) fail("its index {} lies outside shape {}", *index, describe_list(proto.dims));
      position = position * length + *index++;
    }
    std::memcpy(static_cast<std::byte*>(dense.data()) + position * width,
                static_cast<const std::byte*>(values.data()) + i * width, width);
  }
  return dense;
}

TensorProto to_proto(const Tensor& tensor, std::string name) {
  return {.name = std::move(name),
          .dims = tensor.shape(),
          .data_type = static_cast<int>(tensor.dtype()),
          .data = Blob(std::string(static_cast<const char*>(tensor.data()), tensor.bytes()))};
}

}  // namespace anysize::onnx
