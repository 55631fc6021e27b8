#include "run_pipeline.h"

#include <algorithm>

#include "base/array_views.h"

namespace anysize::cli {
namespace {

/// Each may hold a large picture.
constexpr int most_readers = 8;

}  // namespace

std::size_t FinishedRun::bytes() const {
  std::size_t bytes = 0;
  for (const auto& [name, output] : outputs) bytes += bytes_in(output.dtype, output.shape);
  return bytes;
}

std::size_t RunPipeline::Inputs::bytes() const {
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes();
  return bytes;
}

RunPipeline::RunPipeline(const Engine& engine, std::size_t count, const std::function<Named<Tensor>(std::size_t)>& read)
    : untaken_(count),
      inputs_(count, std::min(engine.options().threads, most_readers),
              [read](std::size_t index) { return Inputs{read(index)}; }),
      results_(engine.run_many([this] { return take(); }, {.return_errors = true, .reuses_memory = false})),
      runs_(count, 1, [this](std::size_t /*index*/) { return run(); }) {}

std::optional<Named<Tensor>> RunPipeline::take() {
  if (untaken_ == 0) return std::nullopt;
  --untaken_;
  Named<Tensor> tensors = inputs_.next().tensors;
  Named<InputForm>& forms = forms_.emplace_back();
  for (const auto& [name, tensor] : tensors)
    forms.emplace_back(name, InputForm{tensor.dtype(), tensor.shape(), tensor.size()});
  return tensors;
}

FinishedRun RunPipeline::run() {
  const ItemResult result = results_.next().value();
  FinishedRun finished{std::move(forms_.front()), {}, 1e3 * result.seconds};
  forms_.pop_front();
  if (result.error) std::rethrow_exception(result.error);
  for (const auto& [name, tensor] : result.outputs) finished.outputs.emplace_back(name, in_memory(tensor));
  return finished;
}

}  // namespace anysize::cli
