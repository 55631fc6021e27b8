// Strassen's method adds one channel's numbers to another's, so the smaller would drown in the rounding of the larger.
// A matrix whose rows and columns have been brought to one size does not suffer from that.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace anysize::cpu {

/// What each row and column is multiplied by, for a mean magnitude near 1: a power of two, or 0 if it has only zeros.
struct Balance {
  std::vector<double> rows;
  std::vector<double> columns;
};

/// Of a dense matrix. There is none for one that is not finite, or in which a few elements would still outweigh the
/// rest: each of its outputs depends on only a few inputs.
std::optional<Balance> balance_of(const float* matrix, std::int64_t height, std::int64_t width);

}  // namespace anysize::cpu
