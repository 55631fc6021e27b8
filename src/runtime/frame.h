// A frame binds a plan to one size and runs it. It owns the memory of one run at a time.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "anysize/error.h"
#include "base/pages.h"
#include "base/range.h"
#include "base/resource_limits.h"
#include "runtime/memory_errors.h"
#include "runtime/output_pool.h"
#include "runtime/plan.h"

namespace anysize {

/// What the frame of a model shares with those of its subgraphs.
struct RunState {
  std::vector<int64_t> symbols;
  OutputPool& output_pool;
  /// Both are null if everything runs on the host.
  const Device* device = nullptr;
  std::unique_ptr<Queue> queue;
  /// 0: none.
  std::size_t memory_limit = 0;
  /// For the run at hand; it may be empty.
  std::function<bool()> should_stop;

  /// Of the run at hand: the trips of its loops so far, and the memory that its frames hold.
  int64_t trips = 0;
  int64_t bytes_in_use = 0;

  /// The limit, or without one all that the process may use.
  std::size_t most_memory() const;
  /// For a run that needs more `bytes` than that. `advice` goes at the end.
  ShapeError memory_refusal(std::size_t bytes, const MemoryUse& largest, std::string_view advice = {}) const;
  /// For the kernels that run now.
  ResourceLimits limits() const;
};

/// One stage of a plan with numbers in place of its formulas.
class BoundStage {
 public:
  BoundStage(const Plan& plan, std::size_t stage, const RunState& state);

  /// Evaluates the sizes and places the buffers, without touching their memory. The stage's rules must hold.
  /// Returns false if some size has no value: it overflows, or one of its symbols is not bound yet.
  bool bind(std::span<const int64_t> symbols);

  int64_t arena_bytes() const { return checked_add(arena_bytes_[0], arena_bytes_[1]); }
  /// The buffers of the arena, then each step's scratch.
  std::span<const int64_t> block_bytes() const { return block_bytes_; }
  Shape shape_in(const std::vector<SizeProgram::Slot>& slots) const;

  /// Gets the memory, and writes the addresses of the stage's buffers into `addresses`.
  void acquire(std::span<std::byte*> addresses);
  void reserve() { arena_.reserve(arena_bytes_[0]); }
  Pages& host_memory() {
    kept_for_.reset();
    return arena_;
  }
  /// Uses this in place of its own arena on the host. It is aligned as one is, and large enough for the size at hand.
  void lend(std::byte* arena) { lent_arena_ = arena; }

  /// Whether its own arena holds the plan's kept results for the size at hand. They count as lost until noted again.
  bool take_kept_results();
  void note_kept_results();

  int64_t host_arena_bytes() const { return arena_bytes_[0]; }
  /// Of one step's inputs and outputs.
  int64_t elements_touched(std::size_t step) const;

  bool has_work(std::size_t step) const { return has_work_[step]; }
  /// Runs the kernel of a step, with what `launch` gave.
  void run(std::size_t step, const Launch& launch) const;
  /// The launch of a step, or for one past the last, the inputs of the binding point.
  const Launch& launch(std::size_t step, std::span<std::byte* const> addresses);

 private:
  /// Where an Array's data lies.
  struct Source {
    BufferId buffer;
    const int64_t* offset;
  };

  bool write_size_tensors();
  void reserve_on_device();
  void separate_device_blocks();
  std::byte* host_arena() const { return lent_arena_ != nullptr ? lent_arena_ : arena_.data(); }
  std::byte* address_of_block(std::size_t block) const;

  const Stage* stage_;
  const StageLayout* layout_;
  const RunState* state_;
  std::vector<int64_t> results_;
  /// `arrays_` and `launches_` hold pointers into this, so that binding only has to fill it.
  std::vector<int64_t> numbers_;
  std::vector<Array> arrays_;
  std::vector<Source> sources_;
  std::vector<Launch> launches_;
  std::vector<bool> has_work_;
  std::vector<Tensor> size_tensors_;
  std::vector<int64_t> block_bytes_;
  std::vector<int64_t> block_offsets_;
  /// By place.
  std::array<int64_t, 2> arena_bytes_ = {};
  Pages arena_;
  std::byte* lent_arena_ = nullptr;
  /// What decides the kept results, and where they lie.
  struct KeptFor {
    std::vector<int64_t> results;
    std::vector<int64_t> block_offsets;
    std::size_t capacity;
  };
  std::optional<KeptFor> kept_for_;
  std::shared_ptr<void> device_arena_;
  std::size_t device_capacity_ = 0;
  /// By block, in place of the device's arena, if it `separates_buffers`.
  std::vector<std::shared_ptr<void>> device_blocks_;
};

/// What a caller wants of one output.
struct OutputRequest {
  bool wanted = true;
  /// The caller's memory for it, if any, and the output's name in case that does not fit.
  Tensor into;
  std::string_view name;
};

/// Told of each step that has run, with the seconds that it took.
using StepObserver = std::function<void(const Step& step, const Launch& launch, double seconds)>;

class Frame {
 public:
  Frame(const Plan& plan, RunState& state);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  /// Binds the first stage to the symbols' present values. Throws a ShapeError if they break a rule.
  void bind();
  /// After `bind`: the bytes of arenas and outputs, as far as the input shapes decide them.
  int64_t memory_needed();
  int64_t bytes_of_stage(std::size_t stage) const;
  /// The largest of the blocks that `memory_needed` counts.
  MemoryUse largest_use();
  /// After `bind`: claims address space for the arena. It takes up memory only as runs touch it.
  void reserve() { stages_[0].reserve(); }
  BoundStage& first_stage() { return stages_[0]; }

  /// After `bind`. With no `requests`, all outputs are wanted. One that is not wanted may come back absent.
  /// Tensors may lie in either place. New outputs are on the device if any input is, but for those `fitted`.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests = {},
                          const StepObserver& observer = {}, std::span<const std::size_t> fitted = {});

  /// Runs frames of one plan, on the host and on one thread, each on its own inputs. They take the steps whose weights
  /// outweigh their tensors side by side. The results are those of `run`.
  static std::vector<std::vector<Tensor>> run_together(std::span<Frame* const> frames,
                                                       std::span<const std::vector<Tensor>> inputs,
                                                       std::span<const OutputRequest> requests);

 private:
  class Subgraphs;

  /// The tensors of the run at hand.
  struct Tensors {
    std::vector<Tensor> outputs;
    /// What buffers point into, apart from the arenas and the caller's tensors.
    std::vector<Tensor> held;
  };

  Tensors begin_run(std::span<const Tensor> inputs, std::span<const OutputRequest> requests);
  void enter_stage(std::size_t stage, std::span<const OutputRequest> requests, std::vector<Tensor>& outputs);
  bool is_wanted(std::size_t stage, std::size_t step) const;
  bool makes_kept_results() const;
  static void run_steps_together(std::span<Frame* const> frames, std::size_t stage);

  void bind_stage(std::size_t stage);
  MemoryUse largest_use_in(std::size_t stage) const;
  void take_memory(int64_t bytes, const std::function<MemoryUse()>& largest);
  Tensor allocate(DType dtype, Shape shape, Place place);
  /// `tensor` itself if it is usable in `place`, or else a copy there. With `into`, the result is that memory.
  Tensor moved(const Tensor& tensor, Place place, Tensor into = {});
  void find_needed_buffers(std::span<const OutputRequest> requests);
  void allocate_outputs(std::size_t stage, std::span<const OutputRequest> requests, std::vector<Tensor>& outputs);
  void run_steps(std::size_t stage, Range steps, const StepObserver& observer);
  void run_binding_point(std::size_t stage, std::vector<Tensor>& results, const StepObserver& observer);

  const Plan& plan_;
  const LoweredGraph& graph_;
  RunState& state_;
  std::vector<int64_t>& symbols_;
  std::vector<BoundStage> stages_;
  /// By stage.
  std::vector<std::unique_ptr<Subgraphs>> subgraphs_;
  /// By buffer.
  std::vector<std::byte*> addresses_;
  std::vector<bool> needed_;
  /// In the run at hand.
  bool reuses_kept_results_ = false;
  std::vector<int64_t> rule_scratch_;
};

}  // namespace anysize
