#include "anysize/engine.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "signal_watch.h"

namespace anysize::python {
namespace {

using NamedArrays = std::vector<std::tuple<std::string, DType, DenseArray>>;
using ProfileTuples = std::vector<std::map<std::string, std::tuple<Shape, Shape, Shape>>>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

std::vector<Profile> to_profiles(const ProfileTuples& tuples) {
  std::vector<Profile> profiles;
  for (const auto& ranges : tuples) {
    Profile& profile = profiles.emplace_back();
    for (const auto& [name, range] : ranges)
      profile[name] = {std::get<0>(range), std::get<1>(range), std::get<2>(range)};
  }
  return profiles;
}

void bind_options(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("device", &Options::device)
      .def_rw("precision", &Options::precision)
      .def_rw("threads", &Options::threads)
      .def_rw("memory_limit", &Options::memory_limit)
      .def_rw("winograd", &Options::winograd)
      .def_rw("fit", &Options::fit)
      .def_rw("resample", &Options::resample)
      .def_rw("mean", &Options::mean)
      .def_rw("std", &Options::stddev)
      .def_rw("bgr", &Options::bgr)
      .def("set_match", [](Options& options, const std::string& name) { options.match = parse_match(name); })
      .def("set_profiles", [](Options& options, const ProfileTuples& given) { options.profiles = to_profiles(given); });
}

Engine load_file(const nb::bytes& path, const Options& options) {
  const std::string name(path.c_str(), path.size());
  const nb::gil_scoped_release released;
  return Engine::load(name, options);
}

Engine load_bytes(const nb::bytes& content, const Options& options) {
  const std::span bytes(static_cast<const std::byte*>(content.data()), content.size());
  const nb::gil_scoped_release released;
  return Engine::load(bytes, options);
}

void save(const Engine& engine, const nb::bytes& path) {
  const std::string name(path.c_str(), path.size());
  const nb::gil_scoped_release released;
  engine.save(name);
}

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list described;
  for (const TensorInfo& info : infos) described.append(nb::make_tuple(to_str(info.name), info.dtype, info.shape));
  return described;
}

nb::tuple notes(const Engine& engine) {
  const ModelInfo all = engine.model_info();
  return nb::make_tuple(to_str(all.graph_name), to_str(all.domain), to_str(all.description), all.version);
}

nb::dict metadata(const Engine& engine) {
  nb::dict entries;
  for (const auto& [key, value] : engine.metadata()) entries[to_str(key)] = to_str(value);
  return entries;
}

Named<Tensor> borrow_all(const NamedArrays& arrays) {
  Named<Tensor> tensors;
  for (const auto& [name, dtype, array] : arrays) tensors.emplace_back(name, borrow_tensor(dtype, array));
  return tensors;
}

nb::list run(const Engine& engine, const NamedArrays& inputs, std::vector<std::string> outputs, const NamedArrays& out,
             std::uintptr_t stream) {
  const Named<Tensor> tensors = borrow_all(inputs);
  SignalWatch signals;
  const RunOptions options{std::move(outputs), borrow_all(out), reinterpret_cast<void*>(stream), std::ref(signals)};
  Named<Tensor> results;
  try {
    const nb::gil_scoped_release released;
    results = engine.run(tensors, options);
  } catch (const Error&) {
    signals.rethrow();
    throw;
  }
  nb::list arrays;
  for (const auto& [name, tensor] : results) {
    arrays.append(nb::make_tuple(to_str(name), tensor.dtype(), to_array(tensor)));
  }
  return arrays;
}

/// Calls `make` without the GIL.
template <class Make>
auto released(const Make& make) {
  const nb::gil_scoped_release release;
  return make();
}

nb::tuple placement(const Engine& engine, const std::string& input, const Shape& picture) {
  const auto [shape, scale, offset] = engine.placement(input, picture);
  return nb::make_tuple(shape, scale, offset);
}

nb::tuple fit(const Engine& engine, const NamedArrays::value_type& picture) {
  const Named<Tensor> given = borrow_all({picture});
  const Tensor fitted = released([&] { return engine.fit(given[0].first, given[0].second); });
  return nb::make_tuple(fitted.dtype(), to_array(fitted));
}

nb::object read_picture(const nb::bytes& source, bool is_path) {
  const std::string_view text(source.c_str(), source.size());
  return to_array(released([&] {
    return is_path ? anysize::read_picture(std::string(text)) : decode_picture(std::as_bytes(std::span(text)));
  }));
}

}  // namespace

void bind_engine(nb::module_& module) {
  module.def("usable_gpus", usable_gpus, WithoutGil());
  module.def("read_picture", read_picture);
  bind_options(module);
  nb::class_<Engine>(module, "Engine")
      .def_static("load_file", load_file)
      .def_static("load_bytes", load_bytes)
      .def("save", save)
      .def("inputs", [](const Engine& engine) { return describe(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return describe(engine.outputs()); })
      .def("producer", [](const Engine& engine) { return to_str(engine.producer()); })
      .def("metadata", metadata)
      .def("notes", notes)
      .def("fallbacks",
           [](const Engine& engine) {
             nb::list nodes;
             for (const std::string& node : engine.fallbacks()) nodes.append(to_str(node));
             return nodes;
           })
      .def("output_shapes", &Engine::output_shapes, WithoutGil())
      .def("memory_needed", &Engine::memory_needed, WithoutGil())
      .def("release_memory", &Engine::release_memory, WithoutGil())
      .def("options", &Engine::options, nb::rv_policy::copy)
      .def("placement", placement)
      .def("fit", fit)
      .def("run", run);
}

}  // namespace anysize::python
