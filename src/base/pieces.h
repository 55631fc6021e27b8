// Working through a tensor a piece at a time, so that a widened copy of the piece stays in the cache.
#pragma once

#include <algorithm>

#include "anysize/tensor.h"

namespace anysize {

inline constexpr std::int64_t piece_length = 2048;

/// The elements from `start` on, up to `piece_length` of them, as a list that shares their memory.
inline Tensor piece_of(Tensor whole, std::int64_t start) {
  return Tensor::borrow(whole.dtype(), {std::min(piece_length, whole.size() - start)},
                        static_cast<std::byte*>(whole.data()) + start * size_of(whole.dtype()));
}

}  // namespace anysize
