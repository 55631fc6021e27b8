#include "tiling/accumulator.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/indexing.h"
#include "ops/elements.h"

namespace anysize::tiling {

Accumulator::Accumulator(DType dtype, Shape shape, const Locality& locality)
    : dtype_(dtype), shape_(std::move(shape)), locality_(locality) {
  is_float(dtype) ? reals_.resize(element_count(shape_)) : integers_.resize(element_count(shape_));
}

template <class Wide, class Combine>
void Accumulator::combine(std::vector<Wide>& totals, const Box& share, const std::vector<Wide>& partial,
                          const Combine& join) const {
  // Tiles come in order, so the first for these elements is the one at the start of each reduced axis.
  const bool is_first =
      std::all_of(share.begin() + ssize(shape_), share.end(), [](Range range) { return range.begin == 0; });
  Shape start;
  Shape lengths;
  for (const Range& range : std::span(share).first(shape_.size())) {
    start.push_back(range.begin);
    lengths.push_back(range.size());
  }
  const Shape strides = dense_strides(shape_);
  Wide* corner = totals.data() + offset_of(start, strides);
  for_each_index(lengths, [&](const Shape& index, int64_t position) {
    Wide& total = corner[offset_of(index, strides)];
    total = is_first ? partial[position] : join(total, partial[position]);
  });
}

template <class Wide>
void Accumulator::combine_exactly(std::vector<Wide>& totals, const Box& share, const std::vector<Wide>& partial) const {
  switch (locality_.combination.kind) {
    case Combination::Kind::max: return combine(totals, share, partial, larger_of);
    case Combination::Kind::min: return combine(totals, share, partial, smaller_of);
    case Combination::Kind::product: return combine(totals, share, partial, wrapping_multiply);
    default: return combine(totals, share, partial, wrapping_add);
  }
}

void Accumulator::add(const Box& share, const Tensor& partial) {
  if (!is_float(dtype_)) return combine_exactly(integers_, share, read_as<int64_t>(partial));
  std::vector<double> values = read_as<double>(partial);
  const auto& [kind, p] = locality_.combination;
  if (kind == Combination::Kind::log_sum_exp) return combine(reals_, share, values, log_add_exp);
  double weight = 1;
  for (std::size_t axis = shape_.size(); axis < share.size(); ++axis)
    weight *= static_cast<double>(share[axis].size()) / static_cast<double>(locality_.space[axis]);
  for (double& value : values) {
    if (kind == Combination::Kind::mean) value *= weight;
    if (kind == Combination::Kind::norm) value = std::pow(value, p);
  }
  combine_exactly(reals_, share, values);
}

Tensor Accumulator::result() && {
  if (!is_float(dtype_)) return make_tensor(dtype_, shape_, integers_);
  if (locality_.combination.kind == Combination::Kind::norm) {
    for (double& value : reals_) value = std::pow(value, 1 / locality_.combination.p);
  }
  return make_tensor(dtype_, shape_, reals_);
}

}  // namespace anysize::tiling
