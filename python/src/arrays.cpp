#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <vector>

#include "anysize/engine.h"
#include "bindings.h"

namespace anysize::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_type(Code code, size_t bytes) {
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * bytes), 1};
}

Code numpy_code(DType dtype) {
  switch (dtype) {
    case DType::float16:
    case DType::float32:
    case DType::float64: return Code::Float;
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64: return Code::Int;
    case DType::boolean: return Code::Bool;
    default: return Code::UInt;
  }
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  return dlpack_type(dtype == DType::bfloat16 ? Code::Bfloat : numpy_code(dtype), size_of(dtype));
}

constexpr std::array all_dtypes = {DType::float32, DType::float64, DType::float16, DType::bfloat16, DType::boolean,
                                   DType::uint8,   DType::uint16,  DType::uint32,  DType::uint64,   DType::int8,
                                   DType::int16,   DType::int32,   DType::int64};

/// Takes over a DLPack capsule of dense GPU memory.
std::pair<DType, nb::object> view_on_gpu(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>& array) {
  for (const DType dtype : all_dtypes) {
    if (array.dtype() != dlpack_type(dtype)) continue;
    const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
    const auto owner = std::make_shared<std::decay_t<decltype(array)>>(array);
    return {dtype,
            to_array(Tensor::borrow_on_gpu(array.device_id(), dtype, shape, const_cast<void*>(array.data()), owner))};
  }
  throw nb::type_error("its elements are not real numbers or booleans");
}

/// An array over memory that the caller vouches for. `gpu` is -1 for the host's.
nb::object view_at(std::uintptr_t address, DType dtype, const Shape& shape, int gpu) {
  void* data = reinterpret_cast<void*>(address);
  return to_array(gpu < 0 ? Tensor::borrow(dtype, shape, data) : Tensor::borrow_on_gpu(gpu, dtype, shape, data));
}

std::pair<Shape, std::uintptr_t> shape_and_address(const DenseArray& array) {
  return {Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), reinterpret_cast<std::uintptr_t>(array.data())};
}

/// A NumPy view of another library's array, and whether its uint16 elements are really bfloat16.
template <class... Access>
std::pair<nb::object, bool> view_dlpack(const nb::ndarray<nb::device::cpu, Access...>& array) {
  using Source = nb::ndarray<nb::device::cpu, Access...>;
  const bool is_bfloat16 = array.dtype() == dlpack_type(Code::Bfloat, 2);
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::capsule owner(new Source(array), [](void* held) noexcept { delete static_cast<Source*>(held); });
  nb::ndarray<nb::numpy, Access...> view(array.data(), shape.size(), shape.data(), owner, array.stride_ptr(),
                                         is_bfloat16 ? dlpack_type(Code::UInt, 2) : array.dtype());
  return {view.cast(nb::rv_policy::reference), is_bfloat16};
}

}  // namespace

Tensor borrow_tensor(DType dtype, const DenseArray& array) {
  if (array.itemsize() != size_of(dtype)) throw nb::type_error("an array's elements are not of the stated type");
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  void* data = const_cast<void*>(array.data());
  return array.device_type() == nb::device::cuda::value ? Tensor::borrow_on_gpu(array.device_id(), dtype, shape, data)
                                                        : Tensor::borrow(dtype, shape, data);
}

nb::object to_array(const Tensor& tensor) {
  auto* held = new Tensor(tensor);
  const nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  if (tensor.gpu() >= 0) {
    return nb::ndarray<nb::array_api>(held->data(), shape.size(), shape.data(), owner, nullptr,
                                      dlpack_type(tensor.dtype()), nb::device::cuda::value, tensor.gpu())
        .cast(nb::rv_policy::reference);
  }
  // An empty tensor may have no memory, and NumPy wants an address all the same.
  void* data = held->data() ? held->data() : held;
  nb::ndarray<nb::numpy> array(data, shape.size(), shape.data(), owner, nullptr,
                               dlpack_type(numpy_code(tensor.dtype()), size_of(tensor.dtype())));
  return array.cast(nb::rv_policy::reference);
}

Named<Tensor> borrow_all(const NamedArrays& arrays) {
  Named<Tensor> tensors;
  for (const auto& [name, dtype, array] : arrays) tensors.emplace_back(name, borrow_tensor(dtype, array));
  return tensors;
}

nb::list to_arrays(const Named<Tensor>& tensors) {
  nb::list arrays;
  for (const auto& [name, tensor] : tensors) {
    arrays.append(nb::make_tuple(to_str(name), tensor.dtype(), tensor ? to_array(tensor) : nb::none()));
  }
  return arrays;
}

void bind_arrays(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : all_dtypes) {
    dtypes.value(std::string(name_of(dtype)).c_str(), dtype);
  }
  module.def("view_on_gpu", view_on_gpu, nb::arg("capsule").noconvert());
  module.def("view_at", view_at);
  module.def("shape_and_address", shape_and_address);
  module.def("order_streams", [](int gpu, std::uintptr_t stream, std::uintptr_t waiter) {
    order_streams(gpu, reinterpret_cast<void*>(stream), reinterpret_cast<void*>(waiter));
  });
  module.def("view_dlpack", view_dlpack<>, nb::arg("array").noconvert());
  module.def("view_dlpack", view_dlpack<nb::ro>, nb::arg("array").noconvert());
}

}  // namespace anysize::python
