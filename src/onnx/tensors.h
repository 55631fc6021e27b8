// Between tensors as a file holds them and tensors in memory.
#pragma once

#include "onnx/proto.h"

namespace anysize::onnx {

// The result owns its elements. Dimensions that disagree with the data are a ModelError, before anything is allocated.
Tensor to_tensor(const TensorProto& proto);
Tensor to_tensor(const SparseTensorProto& proto);

/// What `to_tensor` would allocate, which a few bytes of file can make any amount.
std::size_t dense_bytes(const SparseTensorProto& proto);

TensorProto to_proto(const Tensor& tensor, std::string name);

/// Whether `data` holds the elements just as they lie in memory.
bool is_raw(const TensorProto& proto);

}  // namespace anysize::onnx
