// Nodes that amount to a function of one value and some constants, whichever operator spells them.
#pragma once

#include <optional>
#include <vector>

#include "ops/activation.h"
#include "passes/module.h"

namespace anysize {

/// y = scale * x + shift, in float32. The two lists have one entry each, or one for each place along `axis`.
struct Affine {
  ValueId input = absent;
  std::vector<double> scale;
  std::vector<double> shift;
  int64_t axis = 0;

  bool is_uniform() const { return scale.size() == 1; }
};

/// For a batch norm, and for Add, Sub, Mul and Div with a finite constant that varies along one axis at most.
std::optional<Affine> as_affine(const Node& node, const Module& module);

/// For a unary function of input 0 in float32, a Clip with constant bounds, and a PRelu with one slope.
std::optional<Activation> as_activation(const Node& node, const Module& module);

}  // namespace anysize
