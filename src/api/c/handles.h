// The handles of the C interface that several of its files look into.
#pragma once

#include <string>
#include <vector>

#include "anysize/engine.h"
#include "api/c/tensor_list.h"

struct anysize_tensors : anysize::c::TensorList {};

struct anysize_engine {
  anysize::Engine engine;
  anysize_tensors inputs;
  anysize_tensors outputs;
  std::vector<std::string> warnings;
};
