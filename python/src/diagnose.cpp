#include "anysize/diagnose.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace anysize::python {
namespace {

/// A model's path or its content, and whether it is the path.
using Source = std::pair<nb::bytes, bool>;
using Shapes = std::map<std::string, Shape>;
using Texts = std::map<std::string, std::string>;

ModelFile file_of(const Source& source) {
  const auto& [bytes, is_path] = source;
  if (is_path) return std::string(bytes.c_str(), bytes.size());
  return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
}

std::optional<Match> match_of(const std::optional<std::string>& name) {
  return name ? std::optional(parse_match(*name)) : std::nullopt;
}

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

nb::tuple check_model(const Source& source, const Shapes& shapes, const std::string& target,
                      const std::optional<std::string>& match, bool html, const Shapes& exported_at) {
  const ModelFile file = file_of(source);
  const CheckOptions options{shapes, target, match_of(match), html, exported_at};
  const CheckReport report = without_gil([&] { return check(file, options); });
  return nb::make_tuple(to_printable_str(report.text), to_str(report.json), to_str(report.html));
}

Unfrozen unfreeze_model(const Source& source, const std::vector<Source>& others, const std::vector<std::string>& axes,
                        const Texts& choose, const Texts& resize, const std::optional<std::string>& match,
                        bool interpolate_tables, const Shapes& exported_at) {
  UnfreezeOptions options{axes, {}, choose, resize, match_of(match), interpolate_tables, exported_at};
  for (const Source& other : others) options.other_exports.push_back(file_of(other));
  const ModelFile file = file_of(source);
  return without_gil([&] { return unfreeze(file, options); });
}

nb::list edits_of(const Unfrozen& repair) {
  nb::list edits;
  for (const Edit& edit : repair.edits) {
    nb::dict readings;
    for (const auto& [name, meaning] : edit.other_readings) readings[to_str(name)] = to_str(meaning);
    nb::list exports;
    for (const std::vector<Shape>& shapes : edit.settled_by) exports.append(nb::cast(shapes));
    edits.append(nb::make_tuple(to_str(edit.node), to_str(edit.source), static_cast<int>(edit.certainty),
                                to_str(edit.change), to_str(edit.reason), readings, exports));
  }
  return edits;
}

}  // namespace

void bind_diagnose(nb::module_& module) {
  module.def("check", check_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("unfreeze", unfreeze_model, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
  nb::class_<Unfrozen>(module, "Unfrozen")
      .def("edits", edits_of)
      .def("text", [](const Unfrozen& repair) { return to_printable_str(repair.text); })
      .def("to_bytes",
           [](const Unfrozen& repair) {
             const std::vector<std::byte> content = without_gil(repair.bytes);
             return nb::bytes(content.data(), content.size());
           })
      .def("save", [](const Unfrozen& repair, const nb::bytes& path) {
        const std::string name(path.c_str(), path.size());
        without_gil([&] { repair.save(name); });
      });
}

}  // namespace anysize::python
