#include "api/sliced_run.h"

#include <algorithm>
#include <utility>

#include "api/output_requests.h"
#include "base/array_views.h"
#include "base/fail.h"
#include "base/indexing.h"

namespace anysize {
namespace {

using tiling::CallersArray;

class SlicedRun {
 public:
  SlicedRun(const EngineState& engine, Execution& execution, const Named<Tensor>& given, const RunOptions& asked)
      : engine_(engine), execution_(execution), given_(given), asked_(asked) {
    Named<CallersArray> named(given.begin(), given.end());
    for (const auto& [name, array] : asked.sliced_inputs) {
      if (!array.read) fail<Error>("the sliced array for input '{}' has no `read`", name);
      named.emplace_back(name, array);
    }
    inputs_ = in_model_order(engine.model.signature(), named);
    for (const CallersArray& input : inputs_) add_input(input);
    execution.bind(fitting_.shapes, fitting_.fitted);
    gather_outputs();
  }

  Named<Tensor> run() && {
    const bool is_on_gpu = std::ranges::any_of(given_, lies_on_gpu) || std::ranges::any_of(asked_.out, lies_on_gpu);
    const bool may_tile = engine_.tiled.has_value() && !is_on_gpu;
    if (!may_tile || fits_whole()) {
      try {
        return engine_.pick(run_whole(), asked_.outputs);
      } catch (const Error& error) {
        // What a branch or a loop needs shows only when it is reached.
        if (error.cause() != Cause::memory_limit || !engine_.tiled) throw;
        if (is_on_gpu) {
          throw ShapeError(fmt::format("{}\n  a tiled run takes its inputs and `out` on the host", error.what()),
                           error.cause(), std::string(error.node()), std::string(error.reason()));
        }
      }
    }
    return engine_.pick(run_tiled(), asked_.outputs);
  }

 private:
  static bool lies_on_gpu(const std::pair<std::string, Tensor>& entry) { return entry.second.gpu() >= 0; }

  void add_input(const CallersArray& input) {
    const std::size_t index = fitting_.shapes.size();
    const auto* tensor = std::get_if<Tensor>(&input);
    if (tensor != nullptr && !*tensor)
      fail<ShapeError>("input '{}' is a tensor that is absent", engine_.inputs[index].name);
    const DType dtype = tensor != nullptr ? tensor->dtype() : std::get<SlicedArray>(input).dtype;
    engine_.place(fitting_, tensor != nullptr ? tensor->shape() : std::get<SlicedArray>(input).shape, dtype);
    if (!is_picture(index)) engine_.model.signature().check_dtype(index, dtype);
  }

  bool is_picture(std::size_t input) const { return std::ranges::count(fitting_.fitted, input) > 0; }

  void gather_outputs() {
    requests_ = requests_for(engine_.model, given_, asked_);
    outputs_.resize(engine_.outputs.size());
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      outputs_[i].wanted = requests_[i].wanted;
      if (requests_[i].into) outputs_[i].into = requests_[i].into;
    }
    for (const auto& [name, array] : asked_.sliced_out) {
      tiling::TiledOutput& output = outputs_[index_of_output(engine_.model, name)];
      if (!array.write) fail<Error>("the sliced array for output '{}' has no `write`", name);
      if (!output.wanted) fail<Error>("an array is given for output '{}', which is not among those asked for", name);
      if (output.into) fail<Error>("output '{}' is given more than one place to go", name);
      output.into = array;
    }
  }

  /// With the sliced inputs read whole, and room for the calls that read and write them.
  bool fits_whole() {
    auto bytes = static_cast<int64_t>(execution_.memory_needed());
    int64_t for_calls = 0;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (std::holds_alternative<Tensor>(inputs_[i])) continue;
      const int64_t own =
          checked_multiply(element_count(fitting_.shapes[i]), static_cast<int64_t>(size_of(engine_.inputs[i].dtype)));
      if (!is_picture(i)) bytes = checked_add(bytes, own);
      for_calls = std::max(for_calls, own);
    }
    for (const auto& [name, array] : asked_.sliced_out)
      for_calls =
          std::max(for_calls, checked_multiply(element_count(array.shape), static_cast<int64_t>(size_of(array.dtype))));
    return std::cmp_less_equal(checked_add(bytes, for_calls), engine_.options.memory_limit);
  }

  /// As the model takes it.
  SlicedArray sliced_input(std::size_t input) const {
    const auto* tensor = std::get_if<Tensor>(&inputs_[input]);
    SlicedArray array = tensor != nullptr ? in_memory(*tensor, &engine_.pool) : std::get<SlicedArray>(inputs_[input]);
    return is_picture(input) ? engine_.fitter().sliced(engine_.inputs[input].name, std::move(array)) : array;
  }

  Tensor whole_input(std::size_t input) const {
    const auto* tensor = std::get_if<Tensor>(&inputs_[input]);
    if (tensor == nullptr) return read_whole(sliced_input(input));
    return is_picture(input) ? engine_.fit(engine_.inputs[input].name, *tensor, asked_.stream) : *tensor;
  }

  std::vector<Tensor> run_whole() {
    execution_.admit(fitting_.shapes, fitting_.fitted);
    std::vector<Tensor> tensors;
    for (std::size_t i = 0; i < inputs_.size(); ++i) tensors.push_back(whole_input(i));
    std::vector<Tensor> results =
        execution_.run(tensors, requests_, {}, {asked_.stream, asked_.should_stop, fitting_.fitted});
    for (const auto& [name, array] : asked_.sliced_out) {
      Tensor& result = results[index_of_output(engine_.model, name)];
      result = tiling::deliver(name, engine_.on_the_host(result, asked_.stream), array);
    }
    return results;
  }

  std::vector<Tensor> run_tiled() {
    execution_.bind(fitting_.shapes, fitting_.fitted);
    std::vector<CallersArray> inputs = inputs_;
    for (const std::size_t picture : fitting_.fitted) inputs[picture] = sliced_input(picture);
    return engine_.tiled->run(execution_, inputs, outputs_,
                              {engine_.pool, engine_.options.scratch, asked_.should_stop, asked_.progress});
  }

  const EngineState& engine_;
  Execution& execution_;
  const Named<Tensor>& given_;
  const RunOptions& asked_;
  // In the model's order.
  std::vector<CallersArray> inputs_;
  EngineState::Fitting fitting_;
  std::vector<OutputRequest> requests_;
  std::vector<tiling::TiledOutput> outputs_;
};

}  // namespace

Named<Tensor> run_sliced(const EngineState& engine, Execution& execution, const Named<Tensor>& given,
                         const RunOptions& asked) {
  return SlicedRun(engine, execution, given, asked).run();
}

}  // namespace anysize
