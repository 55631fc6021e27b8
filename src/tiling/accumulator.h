// Combines the partial results that tiles give for a reduction, in the order that they come, in 64 bits.
#pragma once

#include <vector>

#include "tiling/locality.h"

namespace anysize::tiling {

class Accumulator {
 public:
  Accumulator(DType dtype, Shape shape, const Locality& locality);

  /// At most, for a result of this many elements.
  static int64_t bytes_for(int64_t elements) { return 4 * elements * static_cast<int64_t>(sizeof(double)); }

  /// `share` is the tile's box in the locality's space.
  void add(const Box& share, const Tensor& partial);
  Tensor result() &&;

 private:
  template <class Wide, class Combine>
  void combine(std::vector<Wide>& totals, const Box& share, const std::vector<Wide>& partial,
               const Combine& join) const;
  template <class Wide>
  void combine_exactly(std::vector<Wide>& totals, const Box& share, const std::vector<Wide>& partial) const;

  DType dtype_;
  Shape shape_;
  const Locality& locality_;
  /// One of the two is used.
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
};

}  // namespace anysize::tiling
