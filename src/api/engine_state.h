// What the copies of an Engine share, and the way of one run through it.
#pragma once

#include <mutex>

#include "anysize/engine.h"
#include "api/loading.h"
#include "base/fork.h"
#include "cuda/picture_fitter.h"
#include "image/fitter.h"
#include "runtime/lane.h"
#include "tiling/tiled_model.h"

namespace anysize {

/// Things that are costly to make and serve one thread at a time.
template <class T>
class IdlePool {
 public:
  /// Calls `use` with one that no other thread has. `make` gives a new one if none is idle.
  template <class Make, class Use>
  auto lend(const Make& make, const Use& use) {
    const auto give_back = [this](T* thing) {
      const auto lock = lock_shared_state();
      idle_.emplace_back(thing);
    };
    std::unique_ptr<T> found = take();
    const std::unique_ptr<T, decltype(give_back)> lent((found ? std::move(found) : make()).release(), give_back);
    return use(*lent);
  }

  void clear() {
    while (take()) {
    }
  }

 private:
  std::unique_ptr<T> take() {
    const auto lock = lock_shared_state();
    if (idle_.empty()) return nullptr;
    std::unique_ptr<T> last = std::move(idle_.back());
    idle_.pop_back();
    return last;
  }

  /// Under `lock_shared_state`, so that a forked child finds it whole.
  std::vector<std::unique_ptr<T>> idle_;
};

template <class T>
std::vector<T> in_model_order(const Signature& signature, const Named<T>& given) {
  std::vector<std::string_view> names;
  names.reserve(given.size());
  for (const auto& entry : given) names.push_back(entry.first);
  std::vector<T> ordered;
  for (const std::size_t place : signature.match_names(names)) ordered.push_back(given[place].second);
  return ordered;
}

struct EngineState {
  /// `analyzed` is only a place to keep the module in, between the two models that are made from it.
  EngineState(const ModelFile& file, const Options& given, Module analyzed = {});

  /// Most engines never see a picture, and should not pay for a study of their rules.
  const image::Fitter& fitter() const;

  /// The shapes that the model gets, in its order.
  struct Fitting {
    std::vector<Shape> shapes;
    /// The inputs that are made from pictures.
    std::vector<std::size_t> fitted;
  };
  /// Adds the next input. `dtype` is absent for a bare shape.
  void place(Fitting& fitting, const Shape& shape, std::optional<DType> dtype) const;
  Fitting place(std::span<const Tensor> tensors) const;
  void bind(Execution& execution, const Named<Shape>& given) const;

  /// Makes each picture among `tensors` its input, and lists those. A run that will be refused is refused first.
  /// `card` takes those that it can, and must have begun on `stream`.
  std::vector<std::size_t> fit(Execution& execution, std::vector<Tensor>& tensors, void* stream,
                               cuda::PictureFitter* card = nullptr) const;
  Tensor fit(const std::string& input, const Tensor& picture, void* stream) const;
  /// A copy, unless it is there already.
  Tensor on_the_host(const Tensor& tensor, void* stream) const;

  Named<Tensor> run(Execution& execution, const Named<Tensor>& given, const RunOptions& asked) const;

  /// `results` are in the model's order. Without `names`, it gives them all.
  Named<Tensor> pick(std::span<const Tensor> results, const std::vector<std::string>& names) const;

  std::unique_ptr<Execution> make_execution() const;
  template <class Use>
  auto with_execution(const Use& use) const {
    return executions.lend([this] { return make_execution(); }, use);
  }
  void release_memory() const;

  const LoadedModel loaded;
  const Options& options = loaded.options;
  const CompiledModel model;
  std::optional<tiling::TiledModel> tiled;
  const std::vector<TensorInfo> inputs;
  const std::vector<TensorInfo> outputs;
  const ThreadPool pool;
  std::vector<std::string> warnings;
  /// For a fitted input and the two canvases before it.
  mutable OutputPool picture_memory{3};
  mutable std::once_flag fitter_once;
  mutable std::optional<image::Fitter> made_fitter;
  mutable IdlePool<cuda::PictureFitter> card_fitters;
  mutable IdlePool<Execution> executions;
  mutable IdlePool<Lane> lanes;
};

}  // namespace anysize
