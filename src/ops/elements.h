// What the kernels of many operators share: picking, repeating and ordering elements of any type.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "base/fail.h"
#include "graph/op.h"

namespace anysize {

/// Calls `visit(Wide{})` with the type of base/convert.h that holds every value of `dtype`.
template <class Visit>
void with_wide_type(DType dtype, Visit visit) {
  if (is_float(dtype)) return visit(double{});
  if (dtype == DType::uint64) return visit(std::uint64_t{});
  visit(int64_t{});
}

// Integers wrap around, as they do in a tensor, where C++ leaves signed overflow undefined.
template <class Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;

inline constexpr auto wrapping_add = []<class Wide>(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
};
inline constexpr auto wrapping_subtract = []<class Wide>(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) - static_cast<Wrapping<Wide>>(b));
};
inline constexpr auto wrapping_multiply = []<class Wide>(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) * static_cast<Wrapping<Wide>>(b));
};
inline constexpr auto wrapping_abs = []<class Wide>(Wide a) { return a > 0 ? a : wrapping_subtract(Wide{0}, a); };

// A NaN on either side is the result.
inline constexpr auto larger_of = []<class Wide>(Wide a, Wide b) { return a < b || std::isnan(b) ? b : a; };
inline constexpr auto smaller_of = []<class Wide>(Wide a, Wide b) { return b < a || std::isnan(b) ? b : a; };

inline double log_add_exp(double a, double b) {
  const double larger = larger_of(a, b);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::abs(a - b)));
}

/// The order for sorting: as `<`, with NaN after everything else.
inline constexpr auto sorts_before = []<class Wide>(Wide a, Wide b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
};

/// A shape seen as three axes: all before one axis, that axis, and all after it.
struct AroundAxis {
  int64_t outer;
  int64_t length;
  int64_t inner;

  AroundAxis(const Shape& shape, int64_t axis);
};

/// The address of an element, by its row-major position.
inline std::byte* element_at(Tensor& tensor, int64_t position) {
  return static_cast<std::byte*>(tensor.data()) + position * static_cast<int64_t>(size_of(tensor.dtype()));
}
inline const std::byte* element_at(const Tensor& tensor, int64_t position) {
  return static_cast<const std::byte*>(tensor.data()) + position * static_cast<int64_t>(size_of(tensor.dtype()));
}

/// For each element of `shape` in row-major order, its offset under `strides`.
std::vector<int64_t> offsets_of(const Shape& shape, const Shape& strides);

/// An index that may count from the end, as one that does not. Out of range is an Error.
inline int64_t checked_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) fail<Error>("index {} is out of range for an axis of {}", index, length);
  return index < 0 ? index + length : index;
}

/// Sets every element to the first of `value`, or to zero where `value` is absent.
void fill(Tensor& tensor, const Tensor& value = {});

/// Fills `to` with `from`, repeated along the axes that it lacks or has only one of.
void broadcast_into(const Tensor& from, Tensor& to);

/// `tensor` itself where it has as many elements as `shape` already.
Tensor broadcast_to(const Tensor& tensor, const Shape& shape);

/// Fills `to` with the runs of `run_length` elements that start at `offsets` in `from`.
void copy_runs(const Tensor& from, std::span<const int64_t> offsets, int64_t run_length, Tensor& to);

/// The other way round: the runs that fill `from` go to `offsets` in `to`, in order.
void place_runs(const Tensor& from, std::span<const int64_t> offsets, int64_t run_length, Tensor& to);

/// Fills `to` with the slices of `from` at these places along `axis`, which must be in range.
void take(const Tensor& from, int64_t axis, std::span<const int64_t> places, Tensor& to);

/// The inputs of one run as facts, so that a kernel reads its parameters with the very code of its shape rule.
class CallFacts {
 public:
  explicit CallFacts(const Call& call);
  Operands operands() const;

 private:
  std::vector<std::optional<Fact>> facts_;
};

}  // namespace anysize
