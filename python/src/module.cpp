#include <nanobind/stl/string_view.h>

#include <cstring>

#include "anysize/engine.h"
#include "anysize/printable.h"
#include "bindings.h"

namespace anysize::python {
namespace {

const char* name_of_cause(Error::Cause cause) {
  switch (cause) {
    case Error::Cause::internal: return "internal";
    case Error::Cause::invalid_model: return "invalid_model";
    case Error::Cause::invalid_input: return "invalid_input";
    case Error::Cause::size_rule: return "size_rule";
    case Error::Cause::overflow: return "overflow";
    case Error::Cause::memory_limit: return "memory_limit";
    case Error::Cause::out_of_memory: return "out_of_memory";
    case Error::Cause::stopped: return "stopped";
    case Error::Cause::other: break;
  }
  return "other";
}

template <class E>
nb::handle bind_error(nb::module_& module, const char* qualified_name, const char* doc, nb::handle base) {
  // The reference is kept for good, since the translator has no end.
  const nb::handle type = PyErr_NewExceptionWithDoc(qualified_name, doc, base.ptr(), nullptr);
  if (!type) throw nb::python_error();
  module.attr(std::strchr(qualified_name, '.') + 1) = type;
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const E& error) {
      const nb::object raised = nb::handle(static_cast<PyObject*>(python_type))(to_printable_str(error.what()));
      raised.attr("cause") = name_of_cause(error.cause());
      raised.attr("node") = to_str(error.node());
      PyErr_SetObject(static_cast<PyObject*>(python_type), raised.ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
  return type;
}

/// The translator registered last is tried first, so the base goes first.
void bind_errors(nb::module_& module) {
  const nb::handle base =
      bind_error<Error>(module, "anysize.Error", "The base of anysize's own errors.", PyExc_Exception);
  base.attr("cause") = name_of_cause(Error::Cause::other);
  base.attr("node") = "";
  base.attr("index") = nb::none();
  bind_error<ModelError>(module, "anysize.ModelError",
                         "The model is damaged, inconsistent, or uses something that anysize cannot run.", base);
  bind_error<ShapeError>(module, "anysize.ShapeError",
                         "The inputs do not suit the model: a wrong name, data type, rank or size.", base);
}

}  // namespace

nb::object to_str(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (!decoded) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object to_printable_str(std::string_view text) { return to_str(printable_lines(text)); }

}  // namespace anysize::python

NB_MODULE(_core, module) {
  using namespace anysize::python;
  // An engine that a daemon thread or a global still holds at exit is no leak worth telling users about.
  nb::set_leak_warnings(false);
  module.attr("__version__") = to_str(anysize::version());
  module.def("printable", [](std::string_view text) { return to_str(anysize::printable(text)); });
  bind_errors(module);
  bind_arrays(module);
  bind_sliced_arrays(module);
  bind_options(module);
  bind_model_info(module);
  bind_engine(module);
  bind_run_many(module);
  bind_diagnose(module);
}
