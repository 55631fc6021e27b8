#pragma once

#include <exception>
#include <span>

#include "model.h"
#include "server.h"

namespace anysize::triton {

/// Sends the outputs that the request asks for, with those of its `items` joined along the batch. If there is an
/// `error`, or one arises, it sends that instead and returns false.
bool respond(const Model& model, Request* request, std::span<const Named<Tensor>> items,
             const std::exception_ptr& error) noexcept;

}  // namespace anysize::triton
