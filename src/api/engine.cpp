#include "anysize/engine.h"

#include "api/engine_state.h"
#include "api/model_info.h"
#include "base/indexing.h"
#include "base/warnings.h"
#include "onnx/proto.h"
#include "ops/table.h"

namespace anysize {
namespace {

double bytes_in(std::span<const Array> arrays) {
  double bytes = 0;
  for (const Array& array : arrays) {
    if (array.data != nullptr) bytes += static_cast<double>(element_count(array.shape) * size_of(array.dtype));
  }
  return bytes;
}

}  // namespace

Engine::Engine(const ModelFile& file, const Options& options) {
  const WarningLog log;
  state_ = std::make_shared<EngineState>(file, options);
  state_->warnings = log.warnings();
}

Engine Engine::load(const std::string& path, const Options& options) { return {path, options}; }
Engine Engine::load(std::span<const std::byte> bytes, const Options& options) { return {bytes, options}; }

void Engine::save(const std::string& path) const { state_->loaded.save(path); }

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
const std::string& Engine::producer() const { return state_->loaded.source.proto().producer_name; }
const Named<std::string>& Engine::metadata() const { return state_->loaded.source.proto().metadata; }

ModelInfo Engine::model_info() const { return model_info_of(state_->loaded.source.proto()); }

const Options& Engine::options() const { return state_->options; }
const std::vector<std::string>& Engine::warnings() const { return state_->warnings; }
const std::vector<Edit>& Engine::edits() const { return state_->loaded.edits; }
const std::vector<std::string>& Engine::fallbacks() const { return state_->model.lowered().fallbacks; }

Named<PartialShape> Engine::output_shapes(const Named<Shape>& inputs) const {
  return state_->with_execution([&](Execution& execution) {
    state_->bind(execution, inputs);
    if (!state_->tiled) execution.check_memory();
    Named<PartialShape> shapes;
    for (const OutputSpec& output : state_->model.outputs()) {
      PartialShape& shape = shapes.emplace_back(output.name, PartialShape()).second;
      for (const Expr length : output.shape) shape.push_back(execution.value_of(length));
    }
    return shapes;
  });
}

std::size_t Engine::memory_needed(const Named<Shape>& inputs) const {
  return state_->with_execution([&](Execution& execution) {
    state_->bind(execution, inputs);
    return execution.memory_needed();
  });
}

Placement Engine::placement(const std::string& input, const Shape& picture) const {
  return state_->fitter().place(input, picture);
}

Tensor Engine::fit(const std::string& input, const Tensor& picture) const {
  return state_->fit(input, picture, nullptr);
}

Named<Tensor> Engine::run(const Named<Tensor>& inputs, const RunOptions& options) const {
  return state_->with_execution([&](Execution& execution) { return state_->run(execution, inputs, options); });
}

Results Engine::run_many(ItemSource items, ManyOptions options) const {
  return {*this, std::move(items), std::move(options)};
}

void Engine::release_memory() const { state_->release_memory(); }

struct Context::State {
  std::shared_ptr<const EngineState> engine;
  Execution execution;

  explicit State(std::shared_ptr<const EngineState> owner)
      : engine(std::move(owner)), execution(engine->model, engine->options.memory_limit) {
    execution.reserve_for_profiles();
  }
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine.state_)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

void Context::bind(const Named<Shape>& inputs) {
  state_->engine->bind(state_->execution, inputs);
  if (!state_->engine->tiled) state_->execution.check_memory();
}

Named<Tensor> Context::run(const Named<Tensor>& inputs, const RunOptions& options) {
  return state_->engine->run(state_->execution, inputs, options);
}

std::vector<StepTiming> Context::time_steps(const Named<Tensor>& inputs) {
  std::vector<StepTiming> timings;
  const auto record = [&](const Step& step, const Launch& launch, double seconds) {
    const auto shape = launch.outputs.empty() ? std::span<const int64_t>() : launch.outputs[0].shape;
    auto [tile, grid, mnk] = step.kernel->geometry(launch);
    timings.push_back(
        {step.label, step.kernel->name(), Shape(shape.begin(), shape.end()), seconds,
         static_cast<double>(state_->execution.value_of(step.flops).value_or(0)),
         bytes_in(launch.inputs) + bytes_in(launch.outputs) + static_cast<double>(step.kernel->weight_bytes()),
         std::move(tile), std::move(grid), std::move(mnk)});
  };
  std::vector<Tensor> tensors = in_model_order(state_->engine->model.signature(), inputs);
  const std::vector<std::size_t> fitted = state_->engine->fit(state_->execution, tensors, nullptr);
  state_->execution.run(tensors, {}, record, {.fitted = fitted});
  return timings;
}

bool has_operator(std::string_view name) { return name == "Constant" || find_op(name) != nullptr; }

std::string_view version() { return ANYSIZE_VERSION; }

}  // namespace anysize
