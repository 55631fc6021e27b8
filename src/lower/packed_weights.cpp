#include "lower/packed_weights.h"

#include <fmt/core.h>
#include <xxhash.h>

#include "base/text.h"

namespace anysize {

std::string fingerprint(const Tensor& tensor) {
  if (!tensor) return "none";
  const XXH128_hash_t hash = XXH3_128bits(tensor.data(), tensor.bytes());
  return fmt::format("{} {} {:x}.{:x}", name_of(tensor.dtype()), describe_shape(tensor.shape()), hash.high64,
                     hash.low64);
}

}  // namespace anysize
