// What lies behind the C interface's lists of named tensors.
#pragma once

#include <deque>
#include <string>

#include "anysize/anysize.h"
#include "anysize/sliced_array.h"
#include "anysize/tensor.h"

namespace anysize::c {

struct TensorList {
  struct Entry {
    std::string name;
    DType dtype = DType::float32;
    Shape shape;
    /// Converts to false if the entry is sliced, or only states a shape.
    Tensor tensor;
    anysize_piece_function piece_function = nullptr;
    void* user = nullptr;
  };

  /// Adding one moves no other, so the pointers that the caller has stay valid.
  std::deque<Entry> entries;

  void add(const std::string& name, const Tensor& tensor);
  Named<Shape> shapes() const;
  /// Those that are not sliced. One that has no data is an Error.
  Named<Tensor> whole() const;
  Named<SlicedArray> sliced() const;
};

}  // namespace anysize::c
