// A whole model from graph to results:
//
//   const CompiledModel model(graph, std::make_shared<Backend>());
//   const std::vector<Tensor> outputs = Execution(model).run(inputs);
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lower/backend.h"
#include "runtime/frame.h"
#include "runtime/signature.h"

namespace anysize {

struct OutputSpec {
  std::string name;
  DType dtype = DType::float32;
  Dims shape;
};

/// Any number of threads may share one, each with an Execution of its own.
class CompiledModel {
 public:
  /// With `analyzed`, it leaves there a copy of the module from before the passes, which must not outlive it.
  CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, std::vector<Profile> profiles = {},
                Module* analyzed = nullptr);

  const SizePool& pool() const { return pool_; }
  const Signature& signature() const { return *signature_; }
  const std::vector<OutputSpec>& outputs() const { return outputs_; }
  const Plan& plan() const { return *plan_; }
  const LoweredGraph& lowered() const { return *plan_->lowered; }
  OutputPool& output_pool() const { return output_pool_; }
  const Backend& backend() const { return *backend_; }
  const Device* device() const { return backend_->device(); }

 private:
  SizePool pool_;
  std::shared_ptr<const Backend> backend_;
  std::optional<Signature> signature_;
  std::vector<OutputSpec> outputs_;
  std::vector<int64_t> typical_;
  std::optional<Plan> plan_;
  mutable OutputPool output_pool_;
};

/// How one run goes.
struct RunControls {
  /// For tensors on a device, the caller's stream.
  void* stream = nullptr;
  std::function<bool()> should_stop;
  /// As for `Execution::bind`.
  std::span<const std::size_t> fitted;
};

/// The state of one run at a time. Inputs and outputs are in the model's order.
class Execution {
 public:
  /// A `memory_limit` of 0 is none.
  explicit Execution(const CompiledModel& model, std::size_t memory_limit = 0);

  /// Claims address space for the largest size of each profile, so that no run has to move the arena.
  void reserve_for_profiles();

  /// Throws a ShapeError for an input that is absent, of the wrong type, or on another device than the model.
  std::vector<Shape> shapes_of(std::span<const Tensor> inputs) const;

  /// Does nothing if these shapes are bound already. Throws a ShapeError that explains a refusal.
  /// `fitted` lists the inputs that the engine makes from pictures. Their memory counts as the run's.
  void bind(std::span<const Shape> shapes, std::span<const std::size_t> fitted = {});
  /// The same, and also refuses what a run would for lack of memory.
  void admit(std::span<const Shape> shapes, std::span<const std::size_t> fitted = {});

  // These are for the shapes last bound.
  BoundStage& first_stage() { return frame_.first_stage(); }
  std::span<const int64_t> symbols() const { return state_.symbols; }
  /// Nothing where the data decides.
  std::optional<int64_t> value_of(Expr expr) const;
  std::size_t memory_needed();
  MemoryUse largest_use();
  /// The largest smaller sizes that need no more than `bytes`.
  std::vector<FittingSize> sizes_that_fit(std::size_t bytes);
  /// Throws a ShapeError if a run would need more than the limit.
  void check_memory();

  /// The arena, for other uses between runs.
  Pages& spare_memory() { return frame_.first_stage().host_memory(); }

  /// Binds, if need be, and runs.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests = {},
                          const StepObserver& observer = {}, const RunControls& controls = {});

  /// As `Frame::run_together`. Each execution must be bound to the shapes of its inputs.
  static std::vector<std::vector<Tensor>> run_together(std::span<Execution* const> executions,
                                                       std::span<const std::vector<Tensor>> inputs,
                                                       std::span<const OutputRequest> requests,
                                                       const std::function<bool()>& should_stop);

 private:
  void begin_run(const std::function<bool()>& should_stop);
  void reserve_for(const Profile& profile);
  MemoryUse use_of_fitted(std::size_t input) const;
  int64_t fitted_bytes() const;
  [[noreturn]] void refuse_for_memory();
  /// Whether `tensor` is on the model's device. Throws if it is on another.
  bool is_on_device(const Tensor& tensor, std::string_view what, std::string_view name) const;

  const CompiledModel& model_;
  RunState state_;
  Frame frame_;
  std::optional<std::vector<Shape>> bound_shapes_;
  /// The kernels' scratch was sized under this ThreadLimit.
  int bound_threads_ = 0;
  std::vector<std::size_t> fitted_;
};

}  // namespace anysize
