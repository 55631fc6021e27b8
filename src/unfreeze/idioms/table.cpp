#include "unfreeze/idioms/table.h"

#include <algorithm>
#include <cmath>

namespace anysize::unfreezer {

Shape Grid::free_axes() const {
  Shape axes;
  for (int64_t axis = 0; axis < ssize(shape); ++axis) {
    if (!shape[axis].is_constant()) axes.push_back(axis);
  }
  return axes;
}

bool Pattern::gives(const Grid& grid, std::span<const int64_t> symbols, double tolerance) const {
  const std::vector<double> values = at(symbols);
  return std::equal(values.begin(), values.end(), grid.values.begin(), grid.values.end(), [=](double a, double b) {
    return a == b || std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b));
  });
}

}  // namespace anysize::unfreezer
