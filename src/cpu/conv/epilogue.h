#pragma once

#include <limits>

#include "cpu/simd/kernels.h"
#include "ops/activation.h"

namespace anysize::cpu {

/// `activation` in the form that the vector kernels take. Its function must be a fusable one.
inline Epilogue epilogue_of(const Activation& activation, bool adds_residual_last = false) {
  using Kind = Epilogue::Kind;
  const auto [function, alpha, beta, scale, shift] = activation;
  Epilogue epilogue = {.kind = function ? Kind::function : Kind::identity,
                       .function = function.value_or(Function()),
                       .alpha = alpha,
                       .beta = beta,
                       .is_scaled = scale != 1 || shift != 0,
                       .scale = scale,
                       .shift = shift,
                       .adds_residual_last = adds_residual_last};
  if (function == Function::relu) {
    epilogue.alpha = 0;
    epilogue.beta = std::numeric_limits<float>::infinity();
  }
  if (function == Function::relu || function == Function::clip) epilogue.kind = Kind::clamp;
  if (function == Function::leaky_relu && alpha > 0 && alpha <= 1) epilogue.kind = Kind::leaky;
  if (function == Function::hard_swish) epilogue.kind = Kind::hard_swish;
  if (function == Function::swish && alpha == 1) epilogue.kind = Kind::swish;
  if (function == Function::gelu) epilogue.kind = Kind::gelu;
  return epilogue;
}

}  // namespace anysize::cpu
