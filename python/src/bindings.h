// The native half of the Python package. It trusts its caller: python/anysize checks and converts what users give.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <tuple>

#include "anysize/options.h"
#include "anysize/sliced_array.h"
#include "anysize/tensor.h"

namespace anysize::python {

namespace nb = nanobind;

/// NumPy cannot hand over bfloat16, so an array travels with its true type, and bfloat16 travels as uint16.
using DenseArray = nb::ndarray<nb::ro, nb::c_contig>;

/// A tensor over the array's memory. The array must outlive it.
Tensor borrow_tensor(DType dtype, const DenseArray& array);

/// An array over the tensor's memory, which it keeps alive: NumPy's, or on a GPU one that offers only DLPack.
nb::object to_array(const Tensor& tensor);

using NamedArrays = std::vector<std::tuple<std::string, DType, DenseArray>>;
Named<Tensor> borrow_all(const NamedArrays& arrays);
/// A tuple of name, type and array for each. A tensor that converts to false has None.
nb::list to_arrays(const Named<Tensor>& tensors);

/// The function of each is `function(start, shape, piece)`, which fills an input's piece or stores an output's.
using NamedSliced = std::vector<std::tuple<std::string, DType, Shape, nb::callable>>;
/// `arrays` must outlive the results, which may be copied and called without the GIL.
Named<SlicedArray> borrow_sliced(const NamedSliced& arrays);

/// A str, also from a name in a model that is not UTF-8.
nb::object to_str(std::string_view text);

/// For a message or a report, which may end up on a terminal.
nb::object to_printable_str(std::string_view text);
Options to_options(const nb::dict& given);
/// With None for those that are unset.
nb::dict to_dict(const Options& options);

void bind_arrays(nb::module_& module);
void bind_diagnose(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_model_info(nb::module_& module);
void bind_options(nb::module_& module);
void bind_run_many(nb::module_& module);
void bind_sliced_arrays(nb::module_& module);

}  // namespace anysize::python
