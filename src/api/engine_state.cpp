#include "api/engine_state.h"

#include <algorithm>

#include "api/devices.h"
#include "api/output_requests.h"
#include "api/sliced_run.h"
#include "base/fail.h"

namespace anysize {
namespace {

template <class Spec>
std::vector<TensorInfo> describe_all(const std::vector<Spec>& specs) {
  std::vector<TensorInfo> infos;
  for (const Spec& spec : specs) {
    TensorInfo& info = infos.emplace_back(TensorInfo{spec.name, spec.dtype, {}});
    for (const Expr length : spec.shape) {
      info.shape.push_back(length.is_constant() ? Dimension(*length.constant()) : Dimension(to_string(length)));
    }
  }
  return infos;
}

}  // namespace

EngineState::EngineState(const ModelFile& file, const Options& given, Module analyzed)
    : loaded(file, given),
      model(loaded.read_graph(), make_backend(options), *options.profiles, options.tiled ? &analyzed : nullptr),
      inputs(describe_all(model.signature().inputs())),
      outputs(describe_all(model.outputs())),
      pool(options.threads, options.executor) {
  if (options.tiled) tiled.emplace(model, std::move(analyzed), options.memory_limit);
  if (options.fit) made_fitter.emplace(model, options, picture_memory);
}

const image::Fitter& EngineState::fitter() const {
  if (!options.fit) std::call_once(fitter_once, [&] { made_fitter.emplace(model, options, picture_memory); });
  return *made_fitter;
}

void EngineState::place(Fitting& fitting, const Shape& shape, std::optional<DType> dtype) const {
  const std::size_t input = fitting.shapes.size();
  const bool is_picture = options.fit && fitter().is_picture(inputs[input].name, shape, dtype);
  fitting.shapes.push_back(is_picture ? fitter().place(inputs[input].name, shape).shape : shape);
  if (is_picture) fitting.fitted.push_back(input);
}

EngineState::Fitting EngineState::place(std::span<const Tensor> tensors) const {
  Fitting fitting;
  for (const Tensor& tensor : tensors) place(fitting, tensor.shape(), tensor.dtype());
  return fitting;
}

void EngineState::bind(Execution& execution, const Named<Shape>& given) const {
  Fitting fitting;
  for (const Shape& shape : in_model_order(model.signature(), given)) place(fitting, shape, std::nullopt);
  execution.bind(fitting.shapes, fitting.fitted);
}

Tensor EngineState::on_the_host(const Tensor& tensor, void* stream) const {
  const Device* device = model.device();
  if (tensor.gpu() < 0) return tensor;
  if (device == nullptr || device->index() != tensor.gpu()) {
    fail<Error>("a picture is on cuda:{}, and the engine is not", tensor.gpu());
  }
  Tensor copy(tensor.dtype(), tensor.shape());
  const std::unique_ptr<Queue> queue = device->make_queue();
  queue->begin(stream);
  queue->transfer(tensor.data(), Place::device, copy.data(), Place::host, copy.bytes());
  return copy;
}

Tensor EngineState::fit(const std::string& input, const Tensor& picture, void* stream) const {
  return fitter().fit(input, on_the_host(picture, stream));
}

std::vector<std::size_t> EngineState::fit(Execution& execution, std::vector<Tensor>& tensors, void* stream,
                                          cuda::PictureFitter* card) const {
  if (!options.fit) return {};
  const Fitting fitting = place(tensors);
  if (!fitting.fitted.empty()) execution.admit(fitting.shapes, fitting.fitted);
  for (const std::size_t i : fitting.fitted) {
    Tensor& picture = tensors[i];
    const bool suits_the_card = card != nullptr && picture.dtype() == DType::uint8 &&
                                cuda::PictureFitter::makes(inputs[i].dtype) &&
                                (picture.gpu() < 0 || picture.gpu() == model.device()->index());
    picture = suits_the_card ? card->fit(fitter().describe_fit(inputs[i].name, picture.shape()), picture)
                             : fit(inputs[i].name, picture, stream);
  }
  return fitting.fitted;
}

Named<Tensor> EngineState::run(Execution& execution, const Named<Tensor>& given, const RunOptions& asked) const {
  if (tiled || !asked.sliced_inputs.empty() || !asked.sliced_out.empty())
    return run_sliced(*this, execution, given, asked);
  const auto fit_and_run = [&](void* stream, cuda::PictureFitter* card) {
    // Fitted inputs are lent on the fitter's stream, so they must go before the fitter is given back.
    std::vector<Tensor> tensors = in_model_order(model.signature(), given);
    const std::vector<std::size_t> fitted = fit(execution, tensors, stream, card);
    return pick(execution.run(tensors, requests_for(model, given, asked), {}, {stream, asked.should_stop, fitted}),
                asked.outputs);
  };
  if (!options.fit || model.device() == nullptr) return fit_and_run(asked.stream, nullptr);

  const auto is_on_a_gpu = [](const auto& named) { return named.second.gpu() >= 0; };
  const bool uses_stream = std::ranges::any_of(given, is_on_a_gpu) || std::ranges::any_of(asked.out, is_on_a_gpu);
  return card_fitters.lend([this] { return std::make_unique<cuda::PictureFitter>(*model.device()); },
                           [&](cuda::PictureFitter& card) {
                             return fit_and_run(card.begin(uses_stream ? std::optional(asked.stream) : std::nullopt),
                                                &card);
                           });
}

Named<Tensor> EngineState::pick(std::span<const Tensor> results, const std::vector<std::string>& names) const {
  Named<Tensor> named;
  for (const std::string& name : names) named.emplace_back(name, results[index_of_output(model, name)]);
  for (std::size_t i = 0; names.empty() && i < results.size(); ++i) named.emplace_back(outputs[i].name, results[i]);
  return named;
}

std::unique_ptr<Execution> EngineState::make_execution() const {
  auto execution = std::make_unique<Execution>(model, options.memory_limit);
  execution->reserve_for_profiles();
  return execution;
}

void EngineState::release_memory() const {
  executions.clear();
  lanes.clear();
  card_fitters.clear();
  model.output_pool().release_memory();
  picture_memory.release_memory();
  if (const Device* device = model.device()) device->release_memory();
}

}  // namespace anysize
