#include "runtime/compiled_model.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/indexing.h"
#include "base/shared_workers.h"
#include "base/thread_pool.h"
#include "lower/lowering.h"
#include "runtime/size_errors.h"

namespace anysize {
namespace {

/// The first profile's `opt` where it names an input. Otherwise a batch is 1, and any other length 512.
std::vector<int64_t> typical_values(const SizePool& pool, const Signature& signature) {
  std::vector<int64_t> values;
  for (const Symbol& symbol : pool.symbols()) values.push_back(symbol.role == AxisRole::batch ? 1 : 512);
  const Profile profile = signature.profiles().empty() ? Profile() : signature.profiles().front();
  for (const InputSpec& input : signature.inputs()) {
    const auto range = profile.find(input.name);
    for (std::size_t axis = 0; range != profile.end() && axis < input.shape.size(); ++axis) {
      if (const ExprNode* symbol = input.shape[axis].node())
        values[symbol->constant] = std::max<int64_t>(range->second.opt[axis], 1);
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = std::clamp(values[i], pool.symbols()[i].range.min, pool.symbols()[i].range.max);
  return values;
}

/// Arithmetic on sizes does not know whose they are. Once a model has compiled, an overflow is due to the inputs.
[[noreturn]] void rethrow_for_inputs(const Error& error) {
  if (error.cause() != Cause::overflow || !error.node().empty()) throw;
  fail<ShapeError>(Cause::overflow, "the inputs are too large for this model: {}", error.what());
}

}  // namespace

CompiledModel::CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, std::vector<Profile> profiles,
                             Module* analyzed)
    // Twice the outputs, because a caller's loop holds the last results while it makes the next.
    : backend_(std::move(backend)), output_pool_(2 * graph.outputs.size()) {
  declare_ranks(graph, profiles);
  std::vector<Fact> facts = input_facts(graph, pool_);
  signature_.emplace(input_specs(graph, facts), std::move(profiles));

  Analysis analysis = analyze(graph, std::move(facts), pool_);
  for (const ValueId output : graph.outputs) {
    outputs_.push_back({graph.values[output].name, analysis.facts[output].dtype, analysis.facts[output].shape});
  }
  typical_ = typical_values(pool_, *signature_);
  Module module{std::move(graph), std::move(analysis), {typical_}};
  if (analyzed != nullptr) *analyzed = module;
  plan_.emplace(lower_module(std::move(module), *backend_), typical_);
}

Execution::Execution(const CompiledModel& model, std::size_t memory_limit)
    : model_(model),
      state_{std::vector<int64_t>(model.pool().symbols().size()), model.output_pool(), model.device(),
             model.device() != nullptr ? model.device()->make_queue() : nullptr, memory_limit},
      frame_(model.plan(), state_) {}

void Execution::reserve_for_profiles() {
  for (const Profile& profile : model_.signature().profiles()) reserve_for(profile);
}

void Execution::reserve_for(const Profile& profile) {
  std::vector<Shape> largest;
  for (const InputSpec& input : model_.signature().inputs()) {
    const auto range = profile.find(input.name);
    const auto shape = range != profile.end() ? range->second.max : to_shape(input.shape);
    if (!shape) return;
    largest.push_back(*shape);
  }
  try {
    bind(largest);
    if (state_.memory_limit == 0 || memory_needed() <= state_.memory_limit) frame_.reserve();
  } catch (const Error&) {
    // The model may refuse the profile's largest size, or the system the memory for it. The arena then grows as needed.
  }
}

std::vector<Shape> Execution::shapes_of(std::span<const Tensor> inputs) const {
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = model_.signature().inputs()[i].name;
    if (!inputs[i]) fail<ShapeError>("input '{}' is a tensor that is absent", name);
    model_.signature().check_dtype(i, inputs[i].dtype());
    is_on_device(inputs[i], "input", name);
    shapes.push_back(inputs[i].shape());
  }
  return shapes;
}

void Execution::bind(std::span<const Shape> shapes, std::span<const std::size_t> fitted) {
  fitted_.assign(fitted.begin(), fitted.end());
  // Later stages leave their symbols set, so a model that has some is always bound afresh.
  const bool is_bound = bound_shapes_ && bound_threads_ == ThreadLimit::current() &&
                        std::equal(shapes.begin(), shapes.end(), bound_shapes_->begin());
  if (is_bound && model_.lowered().stages.size() == 1) return;
  bound_shapes_.reset();
  std::fill(state_.symbols.begin(), state_.symbols.end(), no_value);
  model_.signature().read_shapes(shapes, state_.symbols);
  try {
    frame_.bind();
  } catch (const Error& error) {
    if (error.cause() != Cause::size_rule) rethrow_for_inputs(error);
    throw size_refusal(model_.signature().inputs(), model_.lowered().stages[0].rules, model_.pool(), state_.symbols);
  }
  bound_shapes_.emplace(shapes.begin(), shapes.end());
  bound_threads_ = ThreadLimit::current();
}

MemoryUse Execution::use_of_fitted(std::size_t input) const {
  const InputSpec& spec = model_.signature().inputs()[input];
  const Shape& shape = bound_shapes_.value()[input];
  return {spec.name, "", shape, checked_multiply(element_count(shape), static_cast<int64_t>(size_of(spec.dtype))),
          true};
}

int64_t Execution::fitted_bytes() const {
  int64_t total = 0;
  for (const std::size_t input : fitted_) total = checked_add(total, use_of_fitted(input).bytes);
  return total;
}

std::size_t Execution::memory_needed() { return checked_add(frame_.memory_needed(), fitted_bytes()); }

MemoryUse Execution::largest_use() {
  MemoryUse largest = frame_.largest_use();
  for (const std::size_t input : fitted_) {
    if (MemoryUse use = use_of_fitted(input); use.bytes > largest.bytes) largest = std::move(use);
  }
  return largest;
}

std::vector<FittingSize> Execution::sizes_that_fit(std::size_t bytes) {
  const std::vector<Shape> given = bound_shapes_.value();
  const std::vector<std::size_t> fitted = fitted_;
  const Shape symbols = state_.symbols;
  const auto fits = [&](std::span<const Shape> shapes) -> std::optional<bool> {
    try {
      bind(shapes, fitted);
    } catch (const ShapeError&) {
      return std::nullopt;
    }
    return memory_needed() <= bytes;
  };
  auto sizes =
      find_sizes_that_fit(model_.signature().inputs(), model_.lowered().stages[0].rules, model_.pool(), symbols, fits);
  bind(given, fitted);
  return sizes;
}

void Execution::refuse_for_memory() {
  std::string advice;
  for (const FittingSize& size : sizes_that_fit(state_.most_memory()))
    advice += "\n  " + describe(size, model_.signature().inputs());
  advice += "\n  or run it in pieces, with the same result: tiled=True, or --tiled";
  throw state_.memory_refusal(memory_needed(), largest_use(), advice);
}

void Execution::check_memory() {
  if (state_.memory_limit != 0 && memory_needed() > state_.memory_limit) refuse_for_memory();
}

void Execution::admit(std::span<const Shape> shapes, std::span<const std::size_t> fitted) {
  bind(shapes, fitted);
  check_memory();
  // Without a limit, later stages are checked as they are reached, which saves binding them twice in every run.
  if (std::cmp_greater(checked_add(frame_.bytes_of_stage(0), fitted_bytes()), state_.most_memory()))
    refuse_for_memory();
}

bool Execution::is_on_device(const Tensor& tensor, std::string_view what, std::string_view name) const {
  if (tensor.gpu() < 0) return false;
  if (state_.device != nullptr && tensor.gpu() == state_.device->index()) return true;
  fail<ShapeError>("{} '{}' is on cuda:{}, but the engine runs on {}", what, name, tensor.gpu(),
                   state_.device != nullptr ? fmt::format("cuda:{}", state_.device->index()) : "the CPU");
}

std::optional<int64_t> Execution::value_of(Expr expr) const {
  const int64_t value = evaluate(expr, state_.symbols);
  return value == no_value ? std::nullopt : std::optional(value);
}

void Execution::begin_run(const std::function<bool()>& should_stop) {
  state_.should_stop = should_stop;
  state_.trips = 0;
  state_.bytes_in_use = fitted_bytes();
}

std::vector<std::vector<Tensor>> Execution::run_together(std::span<Execution* const> executions,
                                                         std::span<const std::vector<Tensor>> inputs,
                                                         std::span<const OutputRequest> requests,
                                                         const std::function<bool()>& should_stop) {
  std::vector<Frame*> frames;
  for (Execution* execution : executions) {
    execution->begin_run(should_stop);
    frames.push_back(&execution->frame_);
  }
  return Frame::run_together(frames, inputs, requests);
}

std::vector<Tensor> Execution::run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests,
                                   const StepObserver& observer, const RunControls& controls) {
  bool uses_stream = false;
  for (const OutputRequest& request : requests)
    uses_stream |= is_on_device(request.into, "the memory for output", request.name);
  for (const Tensor& input : inputs) uses_stream |= input.gpu() >= 0;
  admit(shapes_of(inputs), controls.fitted);
  const BusyCaller caller;
  begin_run(controls.should_stop);
  if (state_.queue) state_.queue->begin(uses_stream ? std::optional(controls.stream) : std::nullopt);
  try {
    return frame_.run(inputs, requests, observer, controls.fitted);
  } catch (const Error& error) {
    rethrow_for_inputs(error);
  }
}

}  // namespace anysize
