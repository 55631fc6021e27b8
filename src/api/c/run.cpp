// Running one item or many.
#include <algorithm>
#include <exception>

#include "api/c/boundary.h"
#include "api/c/handles.h"

struct anysize_run_options {
  /// Without its functions, which each run makes from the two fields below.
  anysize::RunOptions options;
  anysize_progress_function progress_function = nullptr;
  void* user = nullptr;
};

struct anysize_results {
  anysize::Results results;
};

namespace anysize::c {
namespace {

RunOptions options_for_a_run(const anysize_run_options* given) {
  if (given == nullptr) return {};
  RunOptions options = given->options;
  if (given->progress_function == nullptr) return options;
  const auto done = std::make_shared<double>(0);
  const auto should_stop = [done, function = given->progress_function, user = given->user] {
    return function(user, *done) != 0;
  };
  options.should_stop = should_stop;
  options.progress = [done, should_stop](double share) {
    *done = share;
    if (should_stop()) fail<Error>(Cause::stopped, "the run was stopped");
  };
  return options;
}

/// A sliced output has only the type and shape that the caller gave it.
anysize_tensors list_of_outputs(const Named<Tensor>& outputs, const Named<SlicedArray>& sliced) {
  anysize_tensors list;
  for (const auto& [name, tensor] : outputs) {
    const auto array = std::ranges::find(sliced, name, &Named<SlicedArray>::value_type::first);
    if (array == sliced.end()) {
      list.add(name, tensor);
    } else {
      list.entries.push_back({name, array->second.dtype, array->second.shape});
    }
  }
  return list;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

anysize_error* anysize_run_options_new(anysize_run_options** options) {
  return hand_over(options, "options", [] { return anysize_run_options(); });
}

void anysize_run_options_free(anysize_run_options* options) { delete options; }

anysize_error* anysize_run_options_select(anysize_run_options* options, const char* output) {
  return attempt([&] { required(options, "options")->options.outputs.emplace_back(required(output, "output")); });
}

anysize_error* anysize_run_options_write_to(anysize_run_options* options, const anysize_tensors* out) {
  return attempt([&] {
    required(options, "options")->options.out = required(out, "out")->whole();
    options->options.sliced_out = out->sliced();
  });
}

anysize_error* anysize_run_options_watch(anysize_run_options* options, anysize_progress_function function, void* user) {
  return attempt([&] {
    required(options, "options")->progress_function = function;
    options->user = user;
  });
}

anysize_error* anysize_run(const anysize_engine* engine, const anysize_tensors* inputs,
                           const anysize_run_options* options, anysize_tensors** outputs) {
  return hand_over(outputs, "outputs", [&] {
    RunOptions asked = options_for_a_run(options);
    asked.sliced_inputs = required(inputs, "inputs")->sliced();
    return list_of_outputs(required(engine, "engine")->engine.run(inputs->whole(), asked), asked.sliced_out);
  });
}

anysize_error* anysize_run_many(const anysize_engine* engine, anysize_item_function items, void* user,
                                const anysize_run_options* options, anysize_results** results) {
  return hand_over(results, "results", [&] {
    const RunOptions asked = options_for_a_run(options);
    if (!asked.out.empty() || !asked.sliced_out.empty())
      fail<Error>("anysize_run_many gives its outputs in new memory, and cannot write to the caller's");
    const ItemSource source = [next = required(items, "items"), user]() -> std::optional<Named<Tensor>> {
      const anysize_tensors* item = next(user);
      if (item == nullptr) return std::nullopt;
      if (!item->sliced().empty()) fail<ShapeError>("an item has a sliced tensor, which only anysize_run takes");
      return item->whole();
    };
    const ManyOptions many{.outputs = asked.outputs, .return_errors = true, .should_stop = asked.should_stop};
    return anysize_results{required(engine, "engine")->engine.run_many(source, many)};
  });
}

anysize_error* anysize_results_next(anysize_results* results, anysize_tensors** outputs) {
  return attempt([&] {
    *required(outputs, "outputs") = nullptr;
    const std::optional<ItemResult> result = required(results, "results")->results.next();
    if (result && result->error) std::rethrow_exception(result->error);
    if (result) *outputs = new anysize_tensors(list_of_outputs(result->outputs, {}));
  });
}

void anysize_results_free(anysize_results* results) { delete results; }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::c
