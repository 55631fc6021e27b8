#pragma once

#include <span>

#include "model.h"
#include "server.h"

namespace anysize::triton {

/// Runs a dynamic batch through `run_many`, and answers each request as soon as it is done. Unless it throws, which it
/// does only before it has touched any, it releases them all.
void run_batch(const Model& model, Instance* instance, std::span<Request* const> requests);

}  // namespace anysize::triton
