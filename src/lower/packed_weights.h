// Weights that are equal are packed once, for the nodes of an unrolled loop and for all the plans of one back end.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "anysize/tensor.h"

namespace anysize {

/// The same text for tensors with the same type, shape and elements, for use in a key.
std::string fingerprint(const Tensor& tensor);

/// Safe to share between threads. It keeps nothing alive.
class PackedWeights {
 public:
  /// What `pack` gave for this key before, if a plan still holds that.
  template <class T, class Pack>
  std::shared_ptr<const T> find_or_pack(const std::string& key, const Pack& pack) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const void>& known = packed_[key];
    std::shared_ptr<const void> found = known.lock();
    if (found == nullptr) known = found = pack();
    return std::static_pointer_cast<const T>(found);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const void>> packed_;
};

}  // namespace anysize
