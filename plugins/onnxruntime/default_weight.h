// Older exporters list every weight among the inputs, and ONNX Runtime lets a run replace such a weight. Hardly any run
// does, so engines take it for a constant, and each run checks that it is.
#pragma once

#include <atomic>
#include <cstring>

#include "anysize/tensor.h"

namespace anysize::provider {

class DefaultWeight {
 public:
  explicit DefaultWeight(const Tensor& original)
      : copy_(original.dtype(), original.shape()), address_(original.data()) {
    if (copy_.size() > 0) std::memcpy(copy_.data(), original.data(), copy_.bytes());
  }

  const Tensor& tensor() const { return copy_; }

  bool equals(const Tensor& given) {
    if (given.shape() != copy_.shape()) return false;
    const bool is_original = given.data() == address_ && given.bytes() >= smallest_kept_in_place;
    if (is_original && is_original_in_use_) return true;
    if (given.size() > 0 && std::memcmp(given.data(), copy_.data(), copy_.bytes()) != 0) return false;
    if (is_original) is_original_in_use_ = true;
    return true;
  }

 private:
  /// The host frees what it showed us of a small weight, and a caller's tensor may then get that address.
  static constexpr std::size_t smallest_kept_in_place = 1024;

  Tensor copy_;
  const void* address_;
  /// Once a run has shown that the host kept the weight where it was, the address is proof enough.
  std::atomic<bool> is_original_in_use_ = false;
};

}  // namespace anysize::provider
