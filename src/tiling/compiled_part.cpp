#include "tiling/compiled_part.h"

#include <algorithm>

#include "lower/dump.h"
#include "lower/lowering.h"

namespace anysize::tiling {

CompiledPart::CompiledPart(const SizedModel& model, Part part, const Backend& backend)
    : part_(std::move(part)),
      regions_(model, part_),
      state_{
          {}, no_outputs_, backend.device(), backend.device() != nullptr ? backend.device()->make_queue() : nullptr} {
  auto [module, symbols] = make_part_module(model, part_, regions_, pool_);
  symbols_ = std::move(symbols);
  state_.symbols.resize(symbols_.size());
  Shape typical;
  for (const TileSymbol& symbol : symbols_) typical.push_back(symbol.typical);
  module.typical = {typical};
  Dump dump;
  dump.write("part", module);
  plan_ = std::make_unique<Plan>(lower_optimized(std::move(module), backend, dump), typical);
  frame_ = std::make_unique<Frame>(*plan_, state_);

  const std::vector<Step>& steps = plan_->lowered->stages[0].steps;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    if (steps[step].kernel->name() == "reference") reference_steps_.push_back(step);
  }
}

Shape CompiledPart::sizes() const {
  Shape sizes;
  for (const TileSymbol& symbol : symbols_) {
    if (symbol.is_size) sizes.push_back(symbol.value());
  }
  return sizes;
}

void CompiledPart::bind() {
  std::ranges::transform(symbols_, state_.symbols.begin(), [](const TileSymbol& symbol) { return symbol.value(); });
  frame_->bind();
}

int64_t CompiledPart::working_bytes() {
  const BoundStage& stage = frame_->first_stage();
  // A reference kernel works on copies of its tensors, in doubles.
  int64_t elements = 0;
  for (const std::size_t step : reference_steps_) elements = std::max(elements, stage.elements_touched(step));
  return stage.arena_bytes() + elements * static_cast<int64_t>(sizeof(double));
}

void CompiledPart::run(std::span<const Tensor> sources, std::span<const Tensor> results, std::byte* arena,
                       const std::function<bool()>& should_stop) {
  std::vector<OutputRequest> requests;
  for (const Tensor& result : results) requests.push_back({.into = result, .name = "of a tile"});
  state_.should_stop = should_stop;
  state_.bytes_in_use = 0;
  if (state_.queue) state_.queue->begin(std::nullopt);
  frame_->first_stage().lend(arena);
  frame_->run(sources, requests);
}

}  // namespace anysize::tiling
