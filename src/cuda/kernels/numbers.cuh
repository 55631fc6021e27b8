// Single elements of any type, floats as float and the others as int64, so that neither loses a bit.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace anysize::cuda {

ANYSIZE_INLINE bool is_real(const Pointer& pointer) { return pointer.type <= Element::f16; }

ANYSIZE_INLINE int64_t load_integer(const Pointer& from, int64_t offset) {
  if (from.type == Element::i64) return static_cast<const int64_t*>(from.data)[offset];
  if (from.type == Element::i32) return static_cast<const int*>(from.data)[offset];
  return static_cast<const uint8_t*>(from.data)[offset];
}

/// Narrower integers wrap.
ANYSIZE_INLINE void store_number(const Pointer& to, int64_t offset, int64_t value) {
  if (is_real(to)) {
    store(to, offset, static_cast<float>(value));
  } else if (to.type == Element::i64) {
    static_cast<int64_t*>(to.data)[offset] = value;
  } else if (to.type == Element::i32) {
    static_cast<int*>(to.data)[offset] = static_cast<int>(value);
  } else {
    static_cast<uint8_t*>(to.data)[offset] = static_cast<uint8_t>(value);
  }
}

/// To an integer it truncates and saturates. The instruction would not make 0 of a NaN.
ANYSIZE_INLINE void store_number(const Pointer& to, int64_t offset, float value) {
  if (is_real(to)) return store(to, offset, value);
  store_number(to, offset, value != value ? int64_t{0} : static_cast<int64_t>(__float2ll_rz(value)));
}

/// Between two floats or two integers.
ANYSIZE_INLINE void move_number(const Pointer& from, int64_t source, const Pointer& to, int64_t target) {
  is_real(from) ? store(to, target, load(from, source)) : store_number(to, target, load_integer(from, source));
}

}  // namespace anysize::cuda
