#include "tiling/tiled_model.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/indexing.h"
#include "base/shared_workers.h"
#include "base/text.h"
#include "lower/dump.h"
#include "lower/lowering.h"
#include "passes/passes.h"

namespace anysize::tiling {
namespace {

int count_input_symbols(const Signature& signature) {
  int count = 0;
  for (const InputSpec& input : signature.inputs()) {
    for (const Expr length : input.shape) {
      for (const int symbol : symbols_in(length)) count = std::max(count, symbol + 1);
    }
  }
  return count;
}

bool has_branches(const Module& module) {
  return std::ranges::any_of(module.analysis.nodes,
                             [](const auto& entry) { return entry.second.subgraphs.size() == 2; });
}

int64_t less_overheads(int64_t limit, const Device* device) {
  // A device takes its blocks a quarter larger than asked, since growing one stalls it.
  if (device != nullptr) return limit / 4 * 3;
  // The plans and the stacks of threads take memory too, and a large block comes in huge pages.
  constexpr int64_t huge_page = 2 << 20;
  return limit < 8 * huge_page ? limit : (limit - 1 - limit / 128) / huge_page * huge_page;
}

/// A limit as a user would write it, and no lower than `bytes`.
int64_t round_limit(int64_t bytes) { return round_up(bytes, bytes > 8 << 20 ? 1 << 20 : 1 << 10); }
std::string spell_limit(int64_t bytes) {
  return bytes % (1 << 20) == 0 ? fmt::format("{}M", bytes >> 20) : fmt::format("{}K", bytes >> 10);
}

void check_output_array(std::string_view name, const CallersArray& array, DType dtype, const Shape& shape) {
  const auto* tensor = std::get_if<Tensor>(&array);
  const DType given_dtype = tensor != nullptr ? tensor->dtype() : std::get<SlicedArray>(array).dtype;
  const Shape& given = tensor != nullptr ? tensor->shape() : std::get<SlicedArray>(array).shape;
  if (given_dtype == dtype && given == shape) return;
  fail<ShapeError>("output '{}' is {} {}, but the {} given for it is {} {}", name, name_of(dtype),
                   describe_shape(shape), tensor != nullptr ? "memory" : "array", name_of(given_dtype),
                   describe_shape(given));
}

}  // namespace

class TiledModel::Run {
 public:
  Run(const TiledModel& owner, Execution& execution, std::span<const CallersArray> inputs,
      std::span<const TiledOutput> outputs, const TiledControls& controls)
      : model_(owner.model_),
        limit_(owner.limit_),
        variant_(owner.variant_at(execution.symbols())),
        execution_(execution),
        inputs_(inputs),
        outputs_(outputs),
        controls_(controls),
        results_(outputs.size()) {}

  std::vector<Tensor> run() && {
    Module head = variant_.modules.head;
    choose_outputs(head);
    const SizedModel sized(head, model_.signature().inputs(), execution_.symbols());
    run_head(sized);
    if (runs_tail_) run_tail();
    if (controls_.progress) controls_.progress(1);
    return std::move(results_);
  }

 private:
  /// The place of one of the model's outputs among the tail's, if it is there.
  std::optional<std::size_t> place_in_tail(std::size_t output) const {
    if (!variant_.tail) return std::nullopt;
    const std::vector<ValueId>& values = variant_.modules.tail->graph.outputs;
    const auto found = std::ranges::find(values, variant_.modules.outputs[output]);
    return found != values.end() ? std::optional(found - values.begin()) : std::nullopt;
  }

  /// The head gives the wanted outputs that it has, and then what the tail reads.
  void choose_outputs(Module& head) {
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (!outputs_[output].wanted) continue;
      runs_tail_ |= place_in_tail(output).has_value();
      if (place_in_tail(output)) continue;
      head_outputs_.push_back(output);
      head.graph.outputs.push_back(variant_.modules.outputs[output]);
    }
    if (!runs_tail_) return;
    for (const ValueId value : variant_.modules.tail->graph.inputs) {
      const auto input = std::ranges::find(head.graph.inputs, value);
      const Tensor* given =
          input != head.graph.inputs.end() ? std::get_if<Tensor>(&inputs_[input - head.graph.inputs.begin()]) : nullptr;
      tail_inputs_.push_back(given != nullptr ? *given : Tensor());
      if (given == nullptr) head.graph.outputs.push_back(value);
    }
  }

  void run_head(const SizedModel& sized) {
    const Graph& graph = sized.module.graph;
    ScheduleRequest request{sized, model_.backend(), {}, controls_.pool.size()};
    std::map<ValueId, CallersArray> arrays;
    for (std::size_t i = 0; i < inputs_.size(); ++i) arrays[graph.inputs[i]] = inputs_[i];
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
      const ValueId value = graph.outputs[i];
      const bool is_for_tail = i >= head_outputs_.size();
      if (is_for_tail) handed_bytes_ = checked_add(handed_bytes_, sized.bytes(value));
      const auto& into = is_for_tail ? std::nullopt : outputs_[head_outputs_[i]].into;
      if (into)
        check_output_array(model_.outputs()[head_outputs_[i]].name, *into, sized.dtype(value),
                           sized.values[value].shape);
      arrays[value] = into.value_or(Tensor());
    }
    for (const auto& [value, array] : arrays) {
      if (std::holds_alternative<Tensor>(array)) request.tensors.insert(value);
    }
    Schedule schedule = schedule_or_refuse(request);
    Dump().write("schedule", schedule);
    allocate_outputs(sized, arrays);
    run_tiles(request, schedule, arrays,
              {execution_.spare_memory(), controls_.pool, controls_.scratch_folder, controls_.should_stop,
               controls_.progress});
  }

  void allocate_outputs(const SizedModel& sized, std::map<ValueId, CallersArray>& arrays) {
    std::size_t returned_bytes = 0;
    const std::vector<ValueId>& values = sized.module.graph.outputs;
    for (std::size_t i = 0; i < values.size(); ++i) {
      auto* tensor = std::get_if<Tensor>(&arrays.at(values[i]));
      if (tensor == nullptr) continue;
      if (!*tensor && i < head_outputs_.size()) {
        returned_bytes += sized.bytes(values[i]);
        if (returned_bytes + std::min<std::size_t>(limit_, usable_memory() / 2) > usable_memory()) {
          fail<ShapeError>(Cause::memory_limit,
                           "output '{}' would be {}, of {}, and the memory of this process is {}\n  have it written in "
                           "pieces, to an array on disk that you give as `out`",
                           model_.outputs()[head_outputs_[i]].name, describe_shape(sized.values[values[i]].shape),
                           describe_bytes(sized.bytes(values[i])), describe_bytes(usable_memory()));
        }
        *tensor = model_.output_pool().allocate(sized.dtype(values[i]), sized.values[values[i]].shape);
      }
      if (i < head_outputs_.size()) {
        results_[head_outputs_[i]] = *tensor;
      } else {
        *tensor = Tensor(sized.dtype(values[i]), sized.values[values[i]].shape);
        *std::ranges::find_if(tail_inputs_, [](const Tensor& input) { return !input; }) = *tensor;
      }
    }
  }

  RunState state_for_tail() const {
    const Device* device = model_.device();
    return {.symbols = {execution_.symbols().begin(), execution_.symbols().end()},
            .output_pool = model_.output_pool(),
            .device = device,
            .queue = device != nullptr ? device->make_queue() : nullptr,
            .memory_limit = static_cast<std::size_t>(limit_),
            .should_stop = controls_.should_stop,
            .bytes_in_use = handed_bytes_};
  }

  /// As far as the sizes show it.
  std::optional<Obstacle> obstacle_in_tail(int64_t limit) const {
    if (!runs_tail_) return std::nullopt;
    RunState state = state_for_tail();
    Frame frame(*variant_.tail, state);
    frame.bind();
    const int64_t bytes = checked_add(handed_bytes_, frame.memory_needed());
    if (bytes <= limit) return std::nullopt;
    return Obstacle{describe(variant_.tail->lowered->stages[0].binding_point.value().node), bytes,
                    Obstacle::Reason::data};
  }

  std::variant<Schedule, Obstacle> schedule_within(const ScheduleRequest& request, int64_t limit) const {
    if (const auto obstacle = obstacle_in_tail(limit)) return *obstacle;
    auto result = make_schedule(request, less_overheads(limit, model_.device()) - handed_bytes_);
    if (auto* obstacle = std::get_if<Obstacle>(&result)) obstacle->bytes += handed_bytes_;
    return result;
  }

  Schedule schedule_or_refuse(const ScheduleRequest& request) const {
    // Memory that the process lacks is as good as none.
    const int64_t most = model_.device() != nullptr ? limit_ : std::min(limit_, static_cast<int64_t>(usable_memory()));
    auto result = schedule_within(request, most);
    if (auto* schedule = std::get_if<Schedule>(&result)) return std::move(*schedule);
    // Another node may need more still, so the advice is tried.
    Obstacle worst;
    int64_t enough = most;
    while (const auto* obstacle = std::get_if<Obstacle>(&result)) {
      worst = *obstacle;
      // Tiles that only just fit would be of a few pixels, and take for ever.
      const int64_t needed = std::max(worst.bytes, enough);
      enough = round_limit(worst.reason == Obstacle::Reason::tile ? 2 * needed : needed + needed / 4);
      result = schedule_within(request, enough);
    }
    const std::string reason = fmt::format("{} needs {}",
                                           worst.reason == Obstacle::Reason::tile ? "runs in pieces, but the smallest"
                                           : worst.reason == Obstacle::Reason::global
                                               ? "cannot run in pieces, since it looks at the whole picture, and so"
                                               : "cannot run in pieces, since the data decides what follows it, and so",
                                           describe_bytes(worst.bytes));
    throw ShapeError(fmt::format("{} {}, where {} {}\n  a memory limit of {} ({} bytes) would do", worst.node, reason,
                                 most == limit_ ? "the memory limit is" : "the memory of this process is",
                                 describe_bytes(most), spell_limit(enough), enough),
                     Cause::memory_limit, worst.node, reason);
  }

  void run_tail() {
    execution_.spare_memory() = Pages();
    std::vector<OutputRequest> requests(variant_.modules.tail->graph.outputs.size(), {.wanted = false});
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (outputs_[output].wanted && place_in_tail(output)) requests[*place_in_tail(output)].wanted = true;
    }
    RunState state = state_for_tail();
    Frame frame(*variant_.tail, state);
    frame.bind();
    if (state.queue) state.queue->begin(std::nullopt);
    const std::vector<Tensor> tensors = frame.run(tail_inputs_, requests);
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (outputs_[output].wanted && place_in_tail(output))
        results_[output] =
            deliver(model_.outputs()[output].name, tensors[*place_in_tail(output)], outputs_[output].into);
    }
  }

  const CompiledModel& model_;
  const int64_t limit_;
  const Variant& variant_;
  Execution& execution_;
  std::span<const CallersArray> inputs_;
  std::span<const TiledOutput> outputs_;
  const TiledControls& controls_;
  std::vector<Tensor> results_;
  /// Which of the model's outputs the head's first ones are.
  std::vector<std::size_t> head_outputs_;
  bool runs_tail_ = false;
  std::vector<Tensor> tail_inputs_;
  /// Of those that the head computes.
  int64_t handed_bytes_ = 0;
};

Tensor deliver(std::string_view name, const Tensor& result, const std::optional<CallersArray>& into) {
  if (!into) return result;
  check_output_array(name, *into, result.dtype(), result.shape());
  if (const auto* array = std::get_if<SlicedArray>(&*into)) {
    if (result.size() > 0) array->write(Shape(result.shape().size()), result);
    return {};
  }
  Tensor tensor = std::get<Tensor>(*into);
  if (result.size() > 0) std::memcpy(tensor.data(), result.data(), result.bytes());
  return tensor;
}

TiledModel::TiledModel(const CompiledModel& model, Module analyzed, std::size_t limit)
    : model_(model), limit_(static_cast<int64_t>(std::min<std::size_t>(limit, int64_t{1} << 60))) {
  fold(analyzed);
  if (has_branches(analyzed)) {
    folded_ = std::move(analyzed);
  } else {
    variants_[{}] = make_variant(std::move(analyzed));
  }
}

std::unique_ptr<const TiledModel::Variant> TiledModel::make_variant(Module module) const {
  Dump dump;
  optimize(module, model_.backend(), dump);
  auto variant =
      std::make_unique<Variant>(Variant{split_off_tail(std::move(module), count_input_symbols(model_.signature()))});
  if (const std::optional<Module>& tail = variant->modules.tail)
    variant->tail.emplace(lower_optimized(*tail, model_.backend(), dump), tail->typical.symbols);
  return variant;
}

const TiledModel::Variant& TiledModel::variant_at(std::span<const int64_t> symbols) const {
  if (!folded_) return *variants_.begin()->second;
  const std::lock_guard lock(mutex_);
  Module module = *folded_;
  std::vector<bool> taken;
  while (take_branches(module, symbols, taken)) fold(module);
  if (!variants_.contains(taken)) variants_.emplace(taken, make_variant(std::move(module)));
  return *variants_.at(taken);
}

std::vector<Tensor> TiledModel::run(Execution& execution, std::span<const CallersArray> inputs,
                                    std::span<const TiledOutput> outputs, const TiledControls& controls) const {
  const BusyCaller caller;
  const ResourceLimits limits({usable_memory(), usable_memory()}, [&] {
    if (controls.should_stop && controls.should_stop()) fail<Error>(Cause::stopped, "the run was stopped");
  });
  return Run(*this, execution, inputs, outputs, controls).run();
}

}  // namespace anysize::tiling
