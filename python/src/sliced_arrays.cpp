#include <nanobind/stl/vector.h>

#include <functional>

#include "bindings.h"

namespace anysize::python {
namespace {

/// Lets Python copy to and from a piece, by NumPy's indices. The memory itself is never handed out, since a user's
/// object or a traceback may keep an array for longer than the engine keeps a piece.
struct LentPiece {
  const nb::object& view() const {
    if (!array) throw nb::value_error("the run has taken this piece back");
    return array;
  }

  nb::object array;
};

void call_with_piece(nb::handle function, const Shape& start, const Tensor& piece) {
  const nb::gil_scoped_acquire held;
  const nb::object lent = nb::cast(LentPiece{to_array(piece)});
  nb::object& array = nb::cast<LentPiece&>(lent).array;
  try {
    function(start, piece.shape(), lent);
  } catch (...) {
    array.reset();
    throw;
  }
  array.reset();
}

}  // namespace

Named<SlicedArray> borrow_sliced(const NamedSliced& arrays) {
  Named<SlicedArray> sliced;
  for (const auto& [name, dtype, shape, function] : arrays) {
    const auto call = std::bind_front(call_with_piece, nb::handle(function));
    sliced.emplace_back(name, SlicedArray{dtype, shape, call, call});
  }
  return sliced;
}

void bind_sliced_arrays(nb::module_& module) {
  nb::class_<LentPiece>(module, "Piece")
      .def("__getitem__", [](const LentPiece& piece, nb::handle index) { return piece.view()[index].attr("copy")(); })
      .def("__setitem__",
           [](const LentPiece& piece, nb::handle index, nb::handle values) { piece.view()[index] = values; });
}

}  // namespace anysize::python
