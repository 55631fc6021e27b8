// Runs a model in pieces, within a limit on memory, with the result that the whole picture would give:
//
//   const TiledModel tiled(model, 1 << 30);
//   execution.bind(shapes);
//   const std::vector<Tensor> outputs = tiled.run(execution, inputs, outputs, controls);
//
// docs/tiling.md says how.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/compiled_model.h"
#include "tiling/head_and_tail.h"
#include "tiling/tile_loop.h"

namespace anysize::tiling {

struct TiledOutput {
  bool wanted = true;
  /// Without it, the run returns the output whole.
  std::optional<CallersArray> into;
};

struct TiledControls {
  const ThreadPool& pool;
  std::optional<std::string> scratch_folder;
  /// Either may be empty.
  std::function<bool()> should_stop;
  std::function<void(double done)> progress;
};

/// Writes a whole output to where the caller wants it, and gives what the run is to return for it.
Tensor deliver(std::string_view name, const Tensor& result, const std::optional<CallersArray>& into);

/// Any number of threads may share one.
class TiledModel {
 public:
  /// `analyzed` is the module that `model` was compiled from.
  TiledModel(const CompiledModel& model, Module analyzed, std::size_t limit);

  /// `execution` is bound to the inputs' shapes, and lends its memory. Inputs and outputs are in the model's order, and
  /// on the host. A result is absent if it is not wanted, or went to a SlicedArray.
  std::vector<Tensor> run(Execution& execution, std::span<const CallersArray> inputs,
                          std::span<const TiledOutput> outputs, const TiledControls& controls) const;

 private:
  /// The model with one choice of the branches that sizes decide.
  struct Variant {
    HeadAndTail modules;
    std::optional<Plan> tail;
  };
  class Run;

  const Variant& variant_at(std::span<const int64_t> symbols) const;
  std::unique_ptr<const Variant> make_variant(Module module) const;

  const CompiledModel& model_;
  const int64_t limit_;
  /// Kept only if sizes decide a branch.
  std::optional<Module> folded_;
  /// It guards the variants, and the building of formulas in the model's pool.
  mutable std::mutex mutex_;
  mutable std::map<std::vector<bool>, std::unique_ptr<const Variant>> variants_;
};

}  // namespace anysize::tiling
