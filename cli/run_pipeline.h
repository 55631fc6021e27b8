// Reads files, runs the model on them and lets the caller write the results, all at the same time.
#pragma once

#include <deque>

#include "ahead.h"
#include "anysize/engine.h"

namespace anysize::cli {

/// What is kept of an input once the engine has it.
struct InputForm {
  DType dtype;
  Shape shape;
  std::int64_t size;
};

struct FinishedRun {
  Named<InputForm> inputs;
  Named<SlicedArray> outputs;
  double milliseconds = 0;

  std::size_t bytes() const;
};

class RunPipeline {
 public:
  /// `read` is called on several threads at once.
  RunPipeline(const Engine& engine, std::size_t count, const std::function<Named<Tensor>(std::size_t)>& read);

  /// Each run in order. It throws what reading or running that one threw.
  FinishedRun next() { return runs_.next(); }

 private:
  struct Inputs {
    Named<Tensor> tensors;

    std::size_t bytes() const;
  };

  std::optional<Named<Tensor>> take();
  FinishedRun run();

  std::size_t untaken_;
  Ahead<Inputs> inputs_;
  /// Of the items that the engine has taken and not finished.
  std::deque<Named<InputForm>> forms_;
  Results results_;
  Ahead<FinishedRun> runs_;
};

}  // namespace anysize::cli
