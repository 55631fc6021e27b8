#include "runtime/compiled_model.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/lowering.h"

namespace anysize {

CompiledModel::CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, std::vector<Profile> profiles)
    // Twice the outputs, because a caller's loop holds the last results while it makes the next.
    : backend_(std::move(backend)), output_pool_(2 * graph.outputs.size()) {
  declare_ranks(graph, profiles);
  std::vector<Fact> facts = input_facts(graph, pool_);
  std::vector<InputSpec> inputs;
  for (std::size_t i = 0; i < facts.size(); ++i) {
    inputs.push_back({graph.values[graph.inputs[i]].name, facts[i].dtype, facts[i].shape});
  }
  signature_.emplace(std::move(inputs), std::move(profiles));

  Analysis analysis = analyze(graph, std::move(facts), pool_);
  for (const ValueId output : graph.outputs) {
    outputs_.push_back({graph.values[output].name, analysis.facts[output].dtype, analysis.facts[output].shape});
  }
  plan_ = compile_plan({std::move(graph), std::move(analysis)}, *backend_, pool_);
}

Execution::Execution(const CompiledModel& model)
    : model_(model), symbols_(model.pool().symbols().size()), frame_(model.plan(), symbols_, model.output_pool()) {
  for (const Profile& profile : model.signature().profiles()) reserve_for(profile);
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
    frame_.reserve();
  } catch (const Error&) {
    // The profile's corner need not be a size that the model takes, or that fits in memory. The arena grows instead.
  }
}

void Execution::bind(std::span<const Shape> shapes) {
  // Later stages leave their symbols set, so a model that has some is always bound afresh.
  const bool is_bound = bound_shapes_ && std::equal(shapes.begin(), shapes.end(), bound_shapes_->begin());
  if (is_bound && model_.plan().stages.size() == 1) return;
  bound_shapes_.reset();
  std::fill(symbols_.begin(), symbols_.end(), no_value);
  model_.signature().read_shapes(shapes, symbols_);
  try {
    frame_.bind();
  } catch (const ShapeError&) {
    const RuleSet& rules = model_.plan().stages[0].rules;
    if (std::vector<int64_t> scratch; rules.first_broken(symbols_, scratch) == nullptr) throw;
    throw ShapeError(explain_refusal(model_.signature().inputs(), rules, model_.pool(), symbols_));
  } catch (const ModelError& overflow) {
    fail<ShapeError>("the inputs are too large for this model: {}", overflow.what());
  }
  bound_shapes_.emplace(shapes.begin(), shapes.end());
}

std::optional<int64_t> Execution::value_of(Expr expr) const {
  const int64_t value = evaluate(expr, symbols_);
  return value == no_value ? std::nullopt : std::optional(value);
}

std::vector<Tensor> Execution::run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests,
                                   const StepObserver& observer) {
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) fail<ShapeError>("input '{}' is a tensor that is absent", model_.signature().inputs()[i].name);
    model_.signature().check_dtype(i, inputs[i].dtype());
    shapes.push_back(inputs[i].shape());
  }
  bind(shapes);
  return frame_.run(inputs, requests, observer);
}

}  // namespace anysize
