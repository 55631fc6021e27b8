// Strassen's method adds one channel's numbers to another's, so the smaller would drown in the rounding of the larger.
// A matrix whose rows and columns have been brought to one size does not suffer from that.
#pragma once

#include <optional>
#include <vector>

#include "anysize/tensor.h"

namespace anysize::cpu {

/// Powers of two, or 0 for a row or column of zeros. No row's is above 1.
struct Balance {
  std::vector<float> rows;
  std::vector<float> columns;
};

/// Divides each row and column of `matrix` by the scale that it returns for it. There is none for a matrix that is not
/// finite, or in which a few elements still outweigh the rest: each of its outputs depends on only a few inputs.
std::optional<Balance> balance(Tensor& matrix);

}  // namespace anysize::cpu
