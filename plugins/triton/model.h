// One version of a model in a repository: its engine, and what its configuration says of requests.
#pragma once

#include "anysize/engine.h"
#include "server.h"

namespace anysize::triton {

struct Model {
  Engine engine;
  /// Whether Triton takes the first axis of each input and output for the batch.
  bool is_batched = false;
};

/// The configuration's `parameters` are the engine's options.
Model load_model(ModelHandle* handle);

}  // namespace anysize::triton
