// Loading a model, and what can be asked of it without a run.
#include <algorithm>

#include "anysize/printable.h"
#include "api/c/boundary.h"
#include "api/c/handles.h"

namespace anysize::c {
namespace {

constexpr int64_t unknown_length = -1;

Options load_options(const char* const* texts) {
  Options options;
  for (const auto& [key, text] : keys_and_values(texts)) parse_option(options, key, text);
  return options;
}

anysize_tensors described(const std::vector<TensorInfo>& infos) {
  anysize_tensors tensors;
  for (const TensorInfo& info : infos) {
    Shape shape;
    for (const Dimension& length : info.shape)
      shape.push_back(std::holds_alternative<int64_t>(length) ? std::get<int64_t>(length) : unknown_length);
    tensors.entries.push_back({info.name, info.dtype, shape});
  }
  return tensors;
}

anysize_engine handle_of(const Engine& engine) {
  anysize_engine handle{engine, described(engine.inputs()), described(engine.outputs())};
  for (const std::string& warning : engine.warnings()) handle.warnings.push_back(printable_lines(warning));
  return handle;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* anysize_version() { return version().data(); }

anysize_error* anysize_load(const char* path, const char* const* options, anysize_engine** engine) {
  return hand_over(engine, "engine",
                   [&] { return handle_of(Engine::load(required(path, "path"), load_options(options))); });
}

anysize_error* anysize_load_bytes(const void* file, size_t bytes, const char* const* options, anysize_engine** engine) {
  return hand_over(engine, "engine",
                   [&] { return handle_of(Engine::load(file_content(file, bytes), load_options(options))); });
}

void anysize_engine_free(anysize_engine* engine) { delete engine; }

anysize_error* anysize_engine_save(const anysize_engine* engine, const char* path) {
  return attempt([&] { required(engine, "engine")->engine.save(required(path, "path")); });
}

const anysize_tensors* anysize_engine_inputs(const anysize_engine* engine) {
  return engine != nullptr ? &engine->inputs : nullptr;
}

const anysize_tensors* anysize_engine_outputs(const anysize_engine* engine) {
  return engine != nullptr ? &engine->outputs : nullptr;
}

const char* anysize_engine_metadata(const anysize_engine* engine, const char* key) {
  if (engine == nullptr || key == nullptr) return nullptr;
  for (const auto& [stored_key, text] : engine->engine.metadata()) {
    if (stored_key == key) return text.c_str();
  }
  return nullptr;
}

const char* anysize_engine_warning(const anysize_engine* engine, size_t index) {
  return engine != nullptr && index < engine->warnings.size() ? engine->warnings[index].c_str() : nullptr;
}

anysize_error* anysize_output_shapes(const anysize_engine* engine, const anysize_tensors* inputs,
                                     anysize_tensors** outputs) {
  return hand_over(outputs, "outputs", [&] {
    anysize_tensors result = required(engine, "engine")->outputs;
    const Named<PartialShape> shapes = engine->engine.output_shapes(required(inputs, "inputs")->shapes());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      std::ranges::transform(shapes[i].second, result.entries[i].shape.begin(),
                             [](std::optional<int64_t> length) { return length.value_or(unknown_length); });
    }
    return result;
  });
}

anysize_error* anysize_memory_needed(const anysize_engine* engine, const anysize_tensors* inputs, size_t* bytes) {
  return attempt([&] {
    *required(bytes, "bytes") = required(engine, "engine")->engine.memory_needed(required(inputs, "inputs")->shapes());
  });
}

anysize_error* anysize_placement(const anysize_engine* engine, const anysize_tensors* inputs, size_t index,
                                 double scale[2], double offset[2]) {
  return attempt([&] {
    const auto& entries = required(inputs, "inputs")->entries;
    if (index >= entries.size()) fail<Error>("the index is {}, and the list's count is {}", index, entries.size());
    const Placement placement = required(engine, "engine")->engine.placement(entries[index].name, entries[index].shape);
    std::ranges::copy(placement.scale, required(scale, "scale"));
    std::ranges::copy(placement.offset, required(offset, "offset"));
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::c
