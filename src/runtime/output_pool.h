// Memory for outputs, which belong to the caller. A large one comes back here when the caller drops it, so that the
// next run does not pay a page fault for every page of its results.
#pragma once

#include <memory>

#include "anysize/tensor.h"

namespace anysize {

/// Safe to share between threads. Its tensors may outlive it.
class OutputPool {
 public:
  /// `spare_blocks` is how many it keeps for reuse.
  explicit OutputPool(std::size_t spare_blocks);

  /// The elements are unspecified.
  Tensor allocate(DType dtype, Shape shape);
  void release_memory();

 private:
  struct Spares;
  std::shared_ptr<Spares> spares_;
};

}  // namespace anysize
