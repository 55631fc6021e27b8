// Arithmetic on the elements of small tensors that were computed from shapes. It is what takes an exporter's
// Shape, Gather, Cast and Div chains out of the graph.
#pragma once

#include <span>
#include <vector>

#include "ops/elementwise.h"

namespace anysize {

/// The elements of each input, if all are known and some were computed from shapes. One that is left out has none.
/// Plain constants alone are left to folding.
std::optional<std::vector<std::vector<Scalar>>> followed_inputs(const Operands& inputs);

/// The lengths, if they are fixed and the elements few enough to be followed.
std::optional<Shape> followed_shape(const Dims& dims);

// These give nothing where no formula says the same as the kernel, which then computes the value at run time.
// `dtype` is the result's.
std::optional<Scalar> formula_of(Function function, DType dtype, const Scalar& x);
std::optional<Scalar> formula_of(Function function, DType dtype, const Scalar& a, const Scalar& b);
std::optional<Scalar> cast_formula(DType dtype, const Scalar& x);

Scalar select_formula(Expr condition, const Scalar& if_true, const Scalar& if_false);

/// The element at `index`, which the caller has required to be in range.
Scalar pick(std::span<const Scalar> elements, Expr index);

/// Gives output 0 these elements, if there is a formula for each.
void set_formulas(Inference& node, const std::vector<std::optional<Scalar>>& formulas);

/// As a rule, phrased so that a length that has passed it is known to be positive.
void require_nonzero(Inference& node, Expr value, std::string_view complaint);

}  // namespace anysize
