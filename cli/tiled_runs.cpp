#include "tiled_runs.h"

#include <algorithm>

#include "base/array_views.h"
#include "notation.h"
#include "result_writer.h"
#include "stopwatch.h"

namespace anysize::cli {
namespace {

/// Small inputs and outputs are held in memory, up to this share of the limit in all.
constexpr size_t held_share = 64;

class HeldBytes {
 public:
  explicit HeldBytes(const Engine& engine)
      : left_(std::max<size_t>(engine.options().memory_limit / held_share, 4096)) {}

  bool admits(DType dtype, const Shape& shape) {
    const size_t bytes = bytes_in(dtype, shape);
    if (bytes > left_) return false;
    left_ -= bytes;
    return true;
  }

 private:
  size_t left_;
};

/// Shapes that `output_shapes`, which sees no types, takes as a run takes the inputs themselves.
Named<Shape> shapes_to_ask_about(const Named<InputForm>& inputs, const Engine& engine) {
  const Named<Placement> placements = placements_of(inputs, engine);
  Named<Shape> shapes;
  for (const auto& [name, form] : inputs) {
    const Placement* placement = find_named(placements, name);
    // For a model of bytes, the fitted shape may be that of a picture too, and would be fitted again.
    const bool is_plain =
        placement && std::ranges::find(engine.inputs(), name, &TensorInfo::name)->dtype != DType::uint8;
    shapes.emplace_back(name, is_plain ? placement->shape : form.shape);
  }
  return shapes;
}

/// Starts the run and leaves it at its first piece, so that the engine's refusals come before the long decoding.
void rehearse(const Engine& engine, const Named<Tensor>& tensors, RunOptions options) {
  struct Started : std::exception {};
  for (auto& [name, input] : options.sliced_inputs) input.read = [](const Shape&, Tensor&) { throw Started(); };
  options.should_stop = [] { return true; };
  try {
    engine.run(tensors, options);
  } catch (const Started&) {
    // It would have gone on.
  } catch (const Error& error) {
    if (error.cause() != Error::Cause::stopped) throw;
  }
  engine.release_memory();
}

}  // namespace

FinishedRun run_tiled(const Engine& engine, const Named<OpenedArray>& inputs,
                      const std::function<void(const FinishedRun&)>& check, ProgressBar& progress) {
  // A run that failed may have left its memory with the engine.
  engine.release_memory();
  FinishedRun run;
  HeldBytes held(engine);
  Named<Tensor> tensors;
  RunOptions options;
  for (const auto& [name, input] : inputs) {
    run.inputs.emplace_back(
        name, InputForm{input.dtype, input.shape, static_cast<int64_t>(bytes_in(DType::uint8, input.shape))});
    if (held.admits(input.dtype, input.shape)) {
      tensors.emplace_back(name, read_whole(input.unpack(progress.stage("reading"))));
    } else {
      options.sliced_inputs.emplace_back(name, SlicedArray{input.dtype, input.shape});
    }
  }
  for (const auto& [name, lengths] : engine.output_shapes(shapes_to_ask_about(run.inputs, engine))) {
    const std::optional<Shape> shape = known_shape(lengths);
    if (!shape) continue;
    const DType dtype = std::ranges::find(engine.outputs(), name, &TensorInfo::name)->dtype;
    run.outputs.emplace_back(name, SlicedArray{dtype, *shape});
    if (!held.admits(dtype, *shape))
      options.sliced_out.emplace_back(name, scratch_array(dtype, *shape, engine.options().scratch));
  }
  check(run);
  if (!options.sliced_inputs.empty()) rehearse(engine, tensors, options);

  for (auto& [name, input] : options.sliced_inputs) input = find_named(inputs, name)->unpack(progress.stage("reading"));
  options.progress = progress.stage("running");
  Stopwatch watch;
  const Named<Tensor> results = engine.run(tensors, options);
  run.milliseconds = watch.lap();
  engine.release_memory();

  run.outputs.clear();
  for (const auto& [name, tensor] : results)
    run.outputs.emplace_back(name, tensor ? in_memory(tensor) : *find_named(options.sliced_out, name));
  return run;
}

}  // namespace anysize::cli
