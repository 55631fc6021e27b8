// A part's plan, with a frame that binds and runs it one tile after another.
#pragma once

#include <memory>
#include <vector>

#include "lower/backend.h"
#include "runtime/frame.h"
#include "tiling/part_module.h"

namespace anysize::tiling {

class CompiledPart {
 public:
  CompiledPart(const SizedModel& model, Part part, const Backend& backend);
  CompiledPart(const CompiledPart&) = delete;
  CompiledPart& operator=(const CompiledPart&) = delete;

  const Part& part() const { return part_; }
  Regions& regions() { return regions_; }

  /// The same for tiles that need the same memory.
  Shape sizes() const;

  /// Binds the plan to the tile that the regions are at, for as many threads as this one may use.
  void bind();
  /// After `bind`: the memory of the plan's own, on the host and on a device.
  int64_t working_bytes();
  /// The part of that which `run` is lent.
  int64_t arena_bytes() { return frame_->first_stage().host_arena_bytes(); }

  /// After `bind`. The tensors are as in PartModule.
  void run(std::span<const Tensor> sources, std::span<const Tensor> results, std::byte* arena,
           const std::function<bool()>& should_stop);

 private:
  const Part part_;
  Regions regions_;
  SizePool pool_;
  std::vector<TileSymbol> symbols_;
  std::unique_ptr<const Plan> plan_;
  std::vector<std::size_t> reference_steps_;
  OutputPool no_outputs_{0};
  RunState state_;
  std::unique_ptr<Frame> frame_;
};

}  // namespace anysize::tiling
