#include "runtime/frame.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/text.h"
#include "graph/analysis.h"
#include "lower/reference_kernels.h"

namespace anysize {
namespace {

using Clock = std::chrono::steady_clock;

/// Of all loops and scans in one run, so that nesting them does not multiply it.
constexpr int64_t most_trips = 500'000;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// Kernels never write to their inputs, so one kind of address serves for both.
std::byte* address_of(const Tensor& tensor) {
  return static_cast<std::byte*>(const_cast<void*>(tensor.data()));  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

/// Gives the symbols in `binds` their values from tensors that have arrived for `views`, and checks the other lengths.
void read_lengths(const std::vector<View>& views, std::span<const Tensor> tensors, const std::vector<int>& binds,
                  std::vector<int64_t>& symbols) {
  for (const int symbol : binds) symbols[symbol] = no_value;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].buffer < 0) continue;
    const Shape& shape = tensors[i].shape();
    bool fits = tensors[i] && tensors[i].dtype() == views[i].dtype && ssize(shape) == views[i].rank();
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const Expr length = views[i].shape[axis];
      const bool is_symbol = !length.is_constant() && length.node()->kind == ExprKind::symbol;
      if (is_symbol && symbols[length.node()->constant] == no_value) symbols[length.node()->constant] = shape[axis];
      const int64_t expected = length.is_constant() ? *length.constant()
                               : is_symbol          ? symbols[length.node()->constant]
                                                    : evaluate(length, symbols);
      fits = shape[axis] == expected;
    }
    if (!fits) fail<ShapeError>("a tensor is {} where {} is needed", describe_shape(shape), to_string(views[i].shape));
  }
}

/// A device's kernels load sixteen bytes at a time, and a caller's tensor may start anywhere.
bool suits(const Tensor& tensor, Place place) {
  return place_of(tensor) == place &&
         (place == Place::host || reinterpret_cast<std::uintptr_t>(tensor.data()) % 16 == 0);
}

/// For use in a handler: throws the error at hand again, with the name of a step's nodes before its message.
[[noreturn]] void rethrow_for(std::string_view nodes) {
  try {
    throw;
  } catch (const Error& error) {
    switch (error.cause()) {
      case Cause::internal: throw;
      case Cause::other:
      case Cause::out_of_memory:
      case Cause::stopped: fail_at<Error>(nodes, "", error);
      // The model compiled, so a shape rule that fails now does so because of these inputs.
      default: fail_at<ShapeError>(nodes, "", error);
    }
  } catch (const std::bad_alloc&) {
    fail_at<Error>(nodes, "", Error("out of memory", Cause::out_of_memory));
  }
}

void stop_if_asked(const RunState& state) {
  if (state.should_stop && state.should_stop()) fail<Error>(Cause::stopped, "the run was stopped");
}

}  // namespace

std::size_t RunState::most_memory() const {
  // A device refuses what it has no room for. The host would promise it, and kill the process later.
  return memory_limit != 0 ? memory_limit : device != nullptr ? SIZE_MAX : usable_memory();
}

ShapeError RunState::memory_refusal(std::size_t bytes, const MemoryUse& largest, std::string_view advice) const {
  const std::string message =
      fmt::format("at this size a run needs {} ({} bytes), and {} {}\n  {}{}", describe_bytes(bytes), bytes,
                  memory_limit != 0 ? "the memory limit is" : "the memory of this process is",
                  describe_bytes(most_memory()), describe_largest(largest), advice);
  return {message, Cause::memory_limit, largest.node, "needs " + describe_bytes(largest.bytes)};
}

ResourceLimits RunState::limits() const {
  // A reference kernel may widen an int8 tensor to float64.
  constexpr std::size_t widening = 8;
  constexpr std::size_t small_block = 1 << 20;
  const std::size_t limit = std::min(most_memory(), usable_memory());
  return ResourceLimits({std::min(widening * limit + small_block, usable_memory()), most_memory() - bytes_in_use},
                        [this] { stop_if_asked(*this); });
}

/// The frames of one binding point's subgraphs.
class Frame::Subgraphs final : public SubgraphRunner {
 public:
  Subgraphs(const BindingPoint& point, const StageLayout& layout, Frame& parent)
      : point_(point), layout_(layout), parent_(parent), frames_(point.subgraphs.size()) {}

  std::vector<Tensor> run(int subgraph, std::span<const Tensor> inputs) override {
    const auto& [graph, broken] = point_.subgraphs.at(subgraph);
    if (!graph) fail<ShapeError>("{}", broken.empty() ? "it reached a subgraph that cannot run" : broken);
    if (const bool is_loop = frames_.size() == 1; is_loop && ++parent_.state_.trips > most_trips) {
      fail<ShapeError>("the model's loops make more than {} trips in one run, which is the limit", most_trips);
    }
    auto& frame = frames_[subgraph];
    if (!frame) frame = std::make_unique<Frame>(*layout_.subplans[subgraph], parent_.state_);
    read_lengths(graph->inputs, inputs, graph->input_symbols, parent_.symbols_);
    frame->bind();
    const int64_t outside = parent_.state_.bytes_in_use;
    std::vector<Tensor> outputs = frame->run(inputs);
    parent_.state_.bytes_in_use = outside;
    return outputs;
  }

 private:
  const BindingPoint& point_;
  const StageLayout& layout_;
  Frame& parent_;
  std::vector<std::unique_ptr<Frame>> frames_;
};

Frame::Frame(const Plan& plan, RunState& state)
    : plan_(plan), graph_(*plan.lowered), state_(state), symbols_(state.symbols) {
  stages_.reserve(graph_.stages.size());
  for (std::size_t stage = 0; stage < graph_.stages.size(); ++stage) {
    const std::optional<BindingPoint>& point = graph_.stages[stage].binding_point;
    stages_.emplace_back(plan, stage, state);
    subgraphs_.push_back(point ? std::make_unique<Subgraphs>(*point, plan.layouts[stage], *this) : nullptr);
  }
  for (const Buffer& buffer : graph_.buffers) addresses_.push_back(address_of(buffer.constant));
}

Frame::~Frame() = default;

void Frame::bind() { bind_stage(0); }

void Frame::bind_stage(std::size_t stage) {
  if (const Rule* rule = graph_.stages[stage].rules.first_broken(symbols_, rule_scratch_)) {
    throw ShapeError(explain(*rule, symbols_), Cause::size_rule, rule->node, complaint_of(*rule, symbols_));
  }
  if (!stages_[stage].bind(symbols_))
    fail<ShapeError>("at this size, a tensor is larger than any memory, or its size is undefined");
}

int64_t Frame::bytes_of_stage(std::size_t stage) const {
  int64_t total = stages_[stage].arena_bytes();
  for (const auto& [output, slots] : plan_.layouts[stage].output_shapes) {
    const auto element_bytes = static_cast<int64_t>(size_of(graph_.outputs[output].dtype));
    total = checked_add(total, checked_multiply(element_count(stages_[stage].shape_in(slots)), element_bytes));
  }
  return total;
}

int64_t Frame::memory_needed() {
  int64_t total = 0;
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    if (stage == 0 || stages_[stage].bind(symbols_)) total = checked_add(total, bytes_of_stage(stage));
  }
  return total;
}

MemoryUse Frame::largest_use_in(std::size_t stage) const {
  const StageLayout& layout = plan_.layouts[stage];
  const std::vector<Step>& steps = graph_.stages[stage].steps;
  const std::span<const int64_t> blocks = stages_[stage].block_bytes();
  // Of equals, the first: later ones are mostly made from it.
  BufferId buffer = -1;
  int64_t bytes = 0;
  const auto offer = [&](BufferId other, int64_t size) {
    if (size > bytes || (size == bytes && other < buffer)) std::tie(buffer, bytes) = std::pair(other, size);
  };
  for (std::size_t i = 0; i < layout.arena_buffers.size(); ++i) offer(layout.arena_buffers[i], blocks[i]);
  for (const auto& [output, slots] : layout.output_shapes) {
    const View& view = graph_.outputs[output];
    offer(view.buffer, element_count(stages_[stage].shape_in(slots)) * static_cast<int64_t>(size_of(view.dtype)));
  }
  const std::span<const int64_t> scratch = blocks.last(steps.size());
  if (const auto most = std::ranges::max_element(scratch); most != scratch.end() && *most > bytes)
    return {.node = steps[most - scratch.begin()].label, .bytes = *most};
  if (buffer < 0) return {};

  const Buffer& largest = graph_.buffers[buffer];
  if (!largest.value.empty()) return {largest.value, largest.node, shape_at(largest.shape, symbols_), bytes};
  const auto writer = std::ranges::find_if(steps, [&](const Step& step) {
    return std::ranges::any_of(step.outputs, [&](const View& view) { return view.buffer == buffer; });
  });
  return {.node = writer != steps.end() ? writer->label : "", .bytes = bytes};
}

MemoryUse Frame::largest_use() {
  MemoryUse largest = largest_use_in(0);
  for (std::size_t stage = 1; stage < stages_.size(); ++stage) {
    if (!stages_[stage].bind(symbols_)) continue;
    if (MemoryUse use = largest_use_in(stage); use.bytes > largest.bytes) largest = std::move(use);
  }
  return largest;
}

void Frame::take_memory(int64_t bytes, const std::function<MemoryUse()>& largest) {
  state_.bytes_in_use = checked_add(state_.bytes_in_use, bytes);
  if (std::cmp_greater(state_.bytes_in_use, state_.most_memory()))
    throw state_.memory_refusal(state_.bytes_in_use, largest());
}

Tensor Frame::allocate(DType dtype, Shape shape, Place place) {
  return place == Place::host ? state_.output_pool.allocate(dtype, std::move(shape))
                              : state_.queue->allocate(dtype, std::move(shape));
}

Tensor Frame::moved(const Tensor& tensor, Place place, Tensor into) {
  if (into ? into.data() == tensor.data() : suits(tensor, place)) return tensor;
  if (!into) into = allocate(tensor.dtype(), tensor.shape(), place);
  state_.queue->transfer(tensor.data(), place_of(tensor), into.data(), place, tensor.bytes());
  return into;
}

void Frame::find_needed_buffers(std::span<const OutputRequest> requests) {
  needed_.assign(graph_.buffers.size(), requests.empty());
  if (requests.empty()) return;
  const auto need = [&](const std::vector<View>& views) {
    for (const View& view : views) {
      if (view.buffer >= 0) needed_[view.buffer] = true;
    }
  };
  const auto is_needed = [&](const View& view) { return view.buffer >= 0 && needed_[view.buffer]; };
  for (std::size_t i = 0; i < requests.size(); ++i) needed_[graph_.outputs[i].buffer] = requests[i].wanted;
  for (auto stage = graph_.stages.rbegin(); stage != graph_.stages.rend(); ++stage) {
    // A binding point always runs, because later stages need its sizes.
    if (stage->binding_point) need(stage->binding_point->inputs);
    for (auto step = stage->steps.rbegin(); step != stage->steps.rend(); ++step) {
      if (std::none_of(step->outputs.begin(), step->outputs.end(), is_needed)) continue;
      need(step->inputs);
      need(step->outputs);
    }
  }
}

void Frame::allocate_outputs(std::size_t stage, std::span<const OutputRequest> requests, std::vector<Tensor>& outputs) {
  for (const auto& [index, slots] : plan_.layouts[stage].output_shapes) {
    const View& view = graph_.outputs[index];
    if (!needed_[view.buffer]) continue;
    Shape shape = stages_[stage].shape_in(slots);
    const Tensor into = requests.empty() ? Tensor() : requests[index].into;
    if (into && (into.dtype() != view.dtype || into.shape() != shape)) {
      fail<ShapeError>("output '{}' is {} {}, but the memory given for it is {} {}", requests[index].name,
                       name_of(view.dtype), describe_shape(shape), name_of(into.dtype()), describe_shape(into.shape()));
    }
    const Place place = graph_.buffers[view.buffer].place;
    outputs[index] = into && suits(into, place) ? into : allocate(view.dtype, std::move(shape), place);
    addresses_[view.buffer] = address_of(outputs[index]);
  }
}

bool Frame::is_wanted(std::size_t stage, std::size_t step) const {
  const auto is_needed = [&](const View& view) { return view.buffer >= 0 && needed_[view.buffer]; };
  if (stage == 0 && reuses_kept_results_ && plan_.kept.steps[step]) return false;
  return stages_[stage].has_work(step) && std::ranges::any_of(graph_.stages[stage].steps[step].outputs, is_needed);
}

bool Frame::makes_kept_results() const {
  return !plan_.kept.buffers.empty() &&
         std::ranges::all_of(plan_.kept.buffers, [&](BufferId id) { return needed_[id]; });
}

void Frame::run_steps(std::size_t stage, Range steps, const StepObserver& observer) {
  for (int64_t i = steps.begin; i < steps.end; ++i) {
    if (!is_wanted(stage, i)) continue;
    const Launch& launch = stages_[stage].launch(i, addresses_);
    const auto start = observer ? Clock::now() : Clock::time_point();
    try {
      stages_[stage].run(i, launch);
    } catch (const std::exception&) {
      rethrow_for(graph_.stages[stage].steps[i].label);
    }
    if (observer) {
      const std::optional<double> on_device = state_.queue ? state_.queue->wait_and_time() : std::nullopt;
      observer(graph_.stages[stage].steps[i], launch, on_device.value_or(seconds_since(start)));
    }
    stop_if_asked(state_);
  }
}

void Frame::run_binding_point(std::size_t stage, std::vector<Tensor>& results, const StepObserver& observer) {
  const BindingPoint& point = *graph_.stages[stage].binding_point;
  const Launch& launch = stages_[stage].launch(graph_.stages[stage].steps.size(), addresses_);
  const auto start = Clock::now();
  try {
    const auto outputs =
        evaluate(point.node, borrow_tensors(point.node.inputs, launch.inputs), subgraphs_[stage].get());
    read_lengths(point.outputs, outputs, point.binds, symbols_);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (point.outputs[i].buffer < 0) continue;
      // A Loop that makes no trip returns its input, whose block of the arena is about to be reused.
      const auto is_output = [&](const Array& input) { return input.data == outputs[i].data(); };
      const bool is_borrowed = std::any_of(launch.inputs.begin(), launch.inputs.end(), is_output);
      addresses_[point.outputs[i].buffer] =
          address_of(results.emplace_back(is_borrowed ? clone(outputs[i]) : outputs[i]));
      const auto bytes = static_cast<int64_t>(outputs[i].bytes());
      take_memory(bytes, [&] {
        const Buffer& buffer = graph_.buffers[point.outputs[i].buffer];
        return MemoryUse{buffer.value, describe(point.node), outputs[i].shape(), bytes};
      });
    }
  } catch (const std::exception&) {
    rethrow_for(describe(point.node));
  }
  if (observer)
    observer({.kernel = make_reference_kernel(point.node), .label = describe(point.node)}, launch,
             seconds_since(start));
}

Frame::Tensors Frame::begin_run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests) {
  stop_if_asked(state_);
  Tensors tensors{std::vector<Tensor>(graph_.outputs.size())};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const BufferId buffer = graph_.inputs[i].buffer;
    if (buffer < 0) continue;
    const Place place = graph_.buffers[buffer].place;
    addresses_[buffer] =
        address_of(suits(inputs[i], place) ? inputs[i] : tensors.held.emplace_back(moved(inputs[i], place)));
  }
  find_needed_buffers(requests);
  reuses_kept_results_ = false;
  return tensors;
}

void Frame::enter_stage(std::size_t stage, std::span<const OutputRequest> requests, std::vector<Tensor>& outputs) {
  if (stage > 0) bind_stage(stage);
  take_memory(bytes_of_stage(stage), [this, stage] { return largest_use_in(stage); });
  stages_[stage].acquire(addresses_);
  allocate_outputs(stage, requests, outputs);
}

void Frame::run_steps_together(std::span<Frame* const> frames, std::size_t stage) {
  const std::vector<Step>& steps = frames[0]->graph_.stages[stage].steps;
  // Between two heavy steps each frame goes on by itself, while its tensors are in cache.
  int64_t done = 0;
  const auto catch_up = [&](int64_t end) {
    for (Frame* frame : frames) frame->run_steps(stage, {done, end}, {});
  };
  std::vector<const Launch*> launches;
  for (int64_t i = 0; i < ssize(steps); ++i) {
    int64_t elements = 0;
    for (const Frame* frame : frames) elements += frame->stages_[stage].elements_touched(i);
    if (std::cmp_less(steps[i].kernel->weight_bytes() * frames.size(), elements)) continue;
    catch_up(i);
    launches.clear();
    for (Frame* frame : frames) {
      if (frame->is_wanted(stage, i)) launches.push_back(&frame->stages_[stage].launch(i, frame->addresses_));
    }
    if (!launches.empty()) steps[i].kernel->run_together(launches);
    done = i + 1;
  }
  catch_up(ssize(steps));
}

std::vector<std::vector<Tensor>> Frame::run_together(std::span<Frame* const> frames,
                                                     std::span<const std::vector<Tensor>> inputs,
                                                     std::span<const OutputRequest> requests) {
  std::vector<Tensors> tensors;
  for (std::size_t i = 0; i < frames.size(); ++i) tensors.push_back(frames[i]->begin_run(inputs[i], requests));
  const std::vector<Stage>& stages = frames[0]->graph_.stages;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    for (std::size_t i = 0; i < frames.size(); ++i) frames[i]->enter_stage(stage, requests, tensors[i].outputs);
    const ResourceLimits limits = frames[0]->state_.limits();
    run_steps_together(frames, stage);
    for (std::size_t i = 0; stages[stage].binding_point && i < frames.size(); ++i)
      frames[i]->run_binding_point(stage, tensors[i].held, {});
  }
  std::vector<std::vector<Tensor>> outputs;
  outputs.reserve(tensors.size());
  for (Tensors& each : tensors) outputs.push_back(std::move(each.outputs));
  return outputs;
}

std::vector<Tensor> Frame::run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests,
                               const StepObserver& observer, std::span<const std::size_t> fitted) {
  auto [outputs, held] = begin_run(inputs, requests);
  if (observer && state_.queue) state_.queue->wait();
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    enter_stage(stage, requests, outputs);
    const ResourceLimits limits = state_.limits();
    // An observer is shown the work of a new size.
    if (stage == 0) reuses_kept_results_ = stages_[0].take_kept_results() && !observer;
    run_steps(stage, {0, ssize(graph_.stages[stage].steps)}, observer);
    if (stage == 0 && (reuses_kept_results_ || makes_kept_results())) stages_[0].note_kept_results();
    if (graph_.stages[stage].binding_point) run_binding_point(stage, held, observer);
  }
  if (!state_.queue) return outputs;

  Place callers_place = Place::host;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::count(fitted, i) == 0) callers_place = std::max(callers_place, place_of(inputs[i]));
  }
  state_.queue->submit();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor into = requests.empty() ? Tensor() : requests[i].into;
    if (outputs[i]) outputs[i] = moved(outputs[i], into ? place_of(into) : callers_place, into);
  }
  return outputs;
}

}  // namespace anysize
