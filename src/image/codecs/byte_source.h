// Bytes that can be read at any place, so that they need not all be in memory.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "base/file.h"

namespace anysize::image {

struct ByteSource {
  std::size_t size = 0;
  /// Is asked only for bytes below `size`. False if they cannot be read; it must not throw.
  std::function<bool(std::size_t offset, std::span<std::byte> into)> read;
  /// As `InputFile::map`. Only a streamed file has it.
  std::function<std::shared_ptr<const std::byte>()> map = {};
};

inline ByteSource source_of(Bytes bytes) {
  return {bytes.size(), [bytes](std::size_t offset, std::span<std::byte> into) {
            std::ranges::copy(bytes.subspan(offset, into.size()), into.begin());
            return true;
          }};
}

}  // namespace anysize::image
