// The fallback: operators' own kernels as steps of a plan.
#pragma once

#include <memory>

#include "graph/graph.h"
#include "lower/kernel.h"

namespace anysize {

/// Its inputs and outputs are the node's, dense and row-major, and its parameters the `formulas_of_pieces`.
std::shared_ptr<const Kernel> make_reference_kernel(const Node& node);

/// Tensors over the memory of dense, row-major arrays.
std::vector<Tensor> borrow_tensors(const std::vector<ValueId>& values, std::span<const Array> arrays);

}  // namespace anysize
