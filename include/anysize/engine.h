// Compile a model once and run it at any size:
//
//   const auto engine = anysize::Engine::load("model.onnx");
//   anysize::Tensor image(anysize::DType::float32, {1, 3, 480, 640});
//   for (const auto& [name, tensor] : engine.run({{"input", image}})) { ... }
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "anysize/diagnose.h"
#include "anysize/error.h"
#include "anysize/options.h"
#include "anysize/picture.h"
#include "anysize/run_many.h"
#include "anysize/sliced_array.h"
#include "anysize/tensor.h"

namespace anysize {
struct EngineState;  // private, and so declared where it is not exported
}

#pragma GCC visibility push(default)
namespace anysize {

/// A length, or its formula in the input sizes, such as "ceil(H/2)".
using Dimension = std::variant<std::int64_t, std::string>;

/// A shape in which the lengths that depend on the data are missing.
using PartialShape = std::vector<std::optional<std::int64_t>>;

struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  std::vector<Dimension> shape;
};

struct RunOptions {
  /// The outputs to compute, in the order to return them. Empty: all, in the model's order.
  std::vector<std::string> outputs;
  /// The caller's memory for some of the outputs. Each must have its output's type and shape.
  Named<Tensor> out;
  /// The `cudaStream_t` of the tensors that are on a GPU; null is the default stream. If an input is there, so are the
  /// new outputs, and the run returns as soon as its work is on this stream.
  void* stream = nullptr;
  /// Asked between kernels, on the calling thread. True ends the run with an Error, and the engine stays usable.
  std::function<bool()> should_stop;
  /// Inputs that are read a piece at a time, in place of tensors. With a fit, they may be pictures.
  Named<SlicedArray> sliced_inputs;
  /// Outputs that are written a piece at a time. Among the results, each is a tensor that converts to false.
  Named<SlicedArray> sliced_out;
  /// Told on the calling thread what share of a run in pieces is done, from 0 to 1. Other runs do not call it.
  std::function<void(double done)> progress;
};

/// An input or output as the file declares it. A free axis has the file's name for it, which may be empty.
struct DeclaredTensor {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
};

/// The fields in which an ONNX model describes itself.
struct ModelInfo {
  std::string graph_name;
  std::string domain;
  std::string description;
  std::int64_t version = 0;
  std::string graph_description;
  std::string producer;
  Named<std::string> metadata;
  /// Without the weights that some files list among them.
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> outputs;
};

/// One kernel launch of a timed run.
struct StepTiming {
  /// The model's nodes that the launch covers, such as "Conv 'stem' + Relu".
  std::string nodes;
  /// What ran, such as "winograd-f4". "reference" is the plain fallback.
  std::string kernel;
  Shape output_shape;
  double seconds = 0;
  /// Of the operators as the model writes them, whatever the kernel saves.
  double flops = 0;
  /// Of inputs, weights and outputs.
  double bytes = 0;

  // Empty but for a GEMM on a GPU, as which convolutions run too.
  /// The variant of the kernel, such as "fp16_128x64".
  std::string tile;
  /// Its blocks: batches, splits of K, tiles along M, and tiles along N.
  Shape grid;
  /// M, N and K of each batch.
  Shape mnk;
};

/// A compiled model. It never changes, copies are cheap, and any number of threads may use it at once.
class Engine {
 public:
  /// Compiles an ONNX file or an engine file, told apart by content.
  static Engine load(const std::string& path, const Options& options = {});
  static Engine load(std::span<const std::byte> bytes, const Options& options = {});

  /// Writes an engine file. On failure, a file already at `path` is left as it was.
  void save(const std::string& path) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// The program that wrote the model, such as "pytorch".
  const std::string& producer() const;

  /// The text that the model's author stored with it, such as the names of its classes.
  const Named<std::string>& metadata() const;

  ModelInfo model_info() const;

  /// The options in force, with every default filled in. `fit` stays unset if runs take no pictures.
  const Options& options() const;

  /// What the user should hear about loading it, such as the guesses of `Options::unfreeze`.
  const std::vector<std::string>& warnings() const;

  /// What `Options::unfreeze` changed in the model.
  const std::vector<Edit>& edits() const;

  /// The nodes that have no kernel on the engine's GPU, and so run on the CPU.
  const std::vector<std::string>& fallbacks() const;

  /// Throws the ShapeError that a run at these shapes would.
  Named<PartialShape> output_shapes(const Named<Shape>& inputs) const;

  /// Bytes of working memory, outputs and fitted pictures for one run, without weights or tensors that the data sizes.
  std::size_t memory_needed(const Named<Shape>& inputs) const;

  /// Where the fit puts a picture of this shape, for mapping results back to it.
  Placement placement(const std::string& input, const Shape& picture) const;

  /// What a run makes of a picture before the model gets it. With no fit, the picture keeps its size.
  Tensor fit(const std::string& input, const Tensor& picture) const;

  /// Runs on a context that the engine lends for the call. The results outlive later runs and the engine.
  Named<Tensor> run(const Named<Tensor>& inputs, const RunOptions& options = {}) const;

  /// Runs many items, each at its own size, with the results of `run`. Nothing is taken or run until one is asked for.
  Results run_many(ItemSource items, ManyOptions options = {}) const;

  /// The same for a range of `Named<Tensor>`, which must outlive the results.
  template <class Items>
  requires requires(Items& items) { Named<Tensor>(*std::begin(items)); }
  Results run_many(Items& items, ManyOptions options = {}) const {
    auto next = [place = std::begin(items), &items]() mutable {
      return place == std::end(items) ? std::nullopt : std::optional<Named<Tensor>>(*place++);
    };
    return run_many(ItemSource(next), std::move(options));
  }

  /// Gives back the working memory of the contexts that the engine lends and that are idle.
  void release_memory() const;

 private:
  friend class Context;
  friend class Results;
  Engine(const ModelFile& file, const Options& options);
  std::shared_ptr<EngineState> state_;
};

/// The memory of one run at a time. It grows to the largest run so far. Use each from one thread at a time.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Works out all sizes, tests the model's rules and places the buffers. `run` does so itself when shapes change.
  void bind(const Named<Shape>& inputs);

  Named<Tensor> run(const Named<Tensor>& inputs, const RunOptions& options = {});

  /// Runs once and times each step. A GPU's kernels are timed on the card, with events.
  std::vector<StepTiming> time_steps(const Named<Tensor>& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// What an ONNX file or an engine file says of itself, without compiling it. It throws only if the file does not parse.
ModelInfo read_model_info(const std::string& path);
ModelInfo read_model_info(std::span<const std::byte> bytes);

/// Whether anysize has an operator, named with its domain unless that is ONNX's own: "Conv", "com.microsoft.Gelu".
bool has_operator(std::string_view name);

/// How many GPUs `device = "cuda:N"` can name. 0 where there is none, no driver, or no CUDA library of ours.
int usable_gpus();

/// Makes later work on the `cudaStream_t` `waiter` wait for the work that is now on `stream`. It is for bindings to
/// other languages, which hand outputs on without linking CUDA.
void order_streams(int gpu, void* stream, void* waiter);

/// The library's version, such as "0.1.0".
std::string_view version();

}  // namespace anysize
#pragma GCC visibility pop
