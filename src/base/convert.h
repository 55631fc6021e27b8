// Reading and writing tensors of any element type through a few wide ones.
//
// A reference kernel widens its inputs, computes once, and narrows the result, instead of being instantiated for
// thirteen types. For + - * / and sqrt, double then narrowing gives exactly the narrow type's own result.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "anysize/tensor.h"

namespace anysize {

// Wide is double, float, int64_t or uint64_t. Conversions are ONNX's Cast: integers wrap, floats round to nearest,
// a float becomes an integer by truncation (NaN gives 0), and anything but zero is true.

template <class Wide>
std::vector<Wide> read_as(const Tensor& tensor);

/// `values` has one entry for each element of `tensor`.
template <class Wide>
void write_from(const std::vector<Wide>& values, Tensor& tensor);

template <class Wide>
Tensor make_tensor(DType dtype, Shape shape, const std::vector<Wide>& values) {
  Tensor tensor(dtype, std::move(shape));
  write_from(values, tensor);
  return tensor;
}

/// Converts into a tensor of the same size.
void convert(const Tensor& from, Tensor& to);

/// `tensor` itself where it has the type already.
Tensor converted(const Tensor& tensor, DType dtype);

/// A tensor with its own copy of the elements.
Tensor clone(const Tensor& tensor);

}  // namespace anysize
