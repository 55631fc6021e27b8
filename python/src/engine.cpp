#include "anysize/engine.h"

#include <nanobind/stl/array.h>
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

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

Engine load(const nb::bytes& source, bool is_path, const nb::dict& given) {
  const Options options = to_options(given);
  const std::string_view text(source.c_str(), source.size());
  const nb::gil_scoped_release released;
  return is_path ? Engine::load(std::string(text), options) : Engine::load(std::as_bytes(std::span(text)), options);
}

nb::list to_list(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_str(text));
  return list;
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

nb::dict metadata(const Engine& engine) {
  nb::dict entries;
  for (const auto& [key, value] : engine.metadata()) entries[to_str(key)] = to_str(value);
  return entries;
}

nb::list run(const Engine& engine, const NamedArrays& inputs, std::vector<std::string> outputs, const NamedArrays& out,
             std::uintptr_t stream, const NamedSliced& sliced_inputs, const NamedSliced& sliced_out,
             nb::handle progress) {
  const Named<Tensor> tensors = borrow_all(inputs);
  SignalWatch signals;
  RunOptions options{
      std::move(outputs),           borrow_all(out),          reinterpret_cast<void*>(stream), std::ref(signals),
      borrow_sliced(sliced_inputs), borrow_sliced(sliced_out)};
  if (!progress.is_none()) {
    options.progress = [progress](double done) {
      const nb::gil_scoped_acquire held;
      progress(done);
    };
  }
  Named<Tensor> results;
  try {
    const nb::gil_scoped_release released;
    results = engine.run(tensors, options);
  } catch (const Error&) {
    signals.rethrow();
    throw;
  }
  return to_arrays(results);
}

/// Calls `make` without the GIL.
template <class Make>
auto released(const Make& make) {
  const nb::gil_scoped_release release;
  return make();
}

/// For the sweep of benchmarks/gpu_sweep.py: the tile, grid, sizes and seconds of each GEMM, in each of `runs`.
auto time_gemms(const Engine& engine, const NamedArrays& inputs, int runs) {
  const Named<Tensor> tensors = borrow_all(inputs);
  const nb::gil_scoped_release release;
  Context context(engine);
  std::vector<std::vector<std::tuple<std::string, Shape, Shape, double>>> gemms(runs);
  for (auto& of_one_run : gemms) {
    for (const StepTiming& step : context.time_steps(tensors)) {
      if (!step.tile.empty()) of_one_run.emplace_back(step.tile, step.grid, step.mnk, step.seconds);
    }
  }
  return gemms;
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

nb::object read_picture(const nb::bytes& source, bool is_path, bool full_depth) {
  const std::string_view text(source.c_str(), source.size());
  const PictureDepth depth = full_depth ? PictureDepth::full : PictureDepth::eight_bits;
  return to_array(released([&] {
    return is_path ? anysize::read_picture(std::string(text), depth)
                   : decode_picture(std::as_bytes(std::span(text)), depth);
  }));
}

}  // namespace

void bind_engine(nb::module_& module) {
  module.def("usable_gpus", usable_gpus, WithoutGil());
  module.def("read_picture", read_picture);
  nb::class_<Engine>(module, "Engine")
      .def_static("load", load)
      .def("save", save)
      .def("inputs", [](const Engine& engine) { return describe(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return describe(engine.outputs()); })
      .def("producer", [](const Engine& engine) { return to_str(engine.producer()); })
      .def("metadata", metadata)
      .def("model_info", &Engine::model_info)
      .def("fallbacks", [](const Engine& engine) { return to_list(engine.fallbacks()); })
      .def("warnings", [](const Engine& engine) { return to_list(engine.warnings()); })
      .def("output_shapes", &Engine::output_shapes, WithoutGil())
      .def("memory_needed", &Engine::memory_needed, WithoutGil())
      .def("release_memory", &Engine::release_memory, WithoutGil())
      .def("options", [](const Engine& engine) { return to_dict(engine.options()); })
      .def("placement", placement)
      .def("fit", fit)
      .def("time_gemms", time_gemms)
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace anysize::python
