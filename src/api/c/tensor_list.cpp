#include "api/c/tensor_list.h"

#include "base/fail.h"

namespace anysize::c {

void TensorList::add(const std::string& name, const Tensor& tensor) {
  entries.push_back({name, tensor.dtype(), tensor.shape(), tensor});
}

Named<Shape> TensorList::shapes() const {
  Named<Shape> shapes;
  for (const Entry& entry : entries) shapes.emplace_back(entry.name, entry.shape);
  return shapes;
}

Named<Tensor> TensorList::whole() const {
  Named<Tensor> tensors;
  for (const Entry& entry : entries) {
    if (entry.piece_function != nullptr) continue;
    if (!entry.tensor) fail<ShapeError>("tensor '{}' has a shape but no data", entry.name);
    tensors.emplace_back(entry.name, entry.tensor);
  }
  return tensors;
}

Named<SlicedArray> TensorList::sliced() const {
  Named<SlicedArray> arrays;
  for (const Entry& entry : entries) {
    if (entry.piece_function == nullptr) continue;
    const auto call = [entry](const Shape& start, const Tensor& piece) {
      void* data = const_cast<void*>(piece.data());
      if (const int status = entry.piece_function(entry.user, start.data(), piece.shape().data(), data); status != 0)
        fail<Error>(Cause::stopped, "the piece function of '{}' returned {}", entry.name, status);
    };
    arrays.emplace_back(entry.name, SlicedArray{entry.dtype, entry.shape, call, call});
  }
  return arrays;
}

}  // namespace anysize::c
