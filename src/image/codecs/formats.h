// Telling the formats apart by their first bytes.
#pragma once

#include "image/codecs/codecs.h"

namespace anysize::image {

/// Enough of a file for `codec_for` and for `Codec::size`.
inline constexpr std::size_t file_start_bytes = 256;

struct Codec {
  std::string_view name;
  Tensor (*decode)(Bytes file);
  /// Either this, or for a format that can only be decoded whole, the next.
  std::unique_ptr<Decoder> (*open)(ByteSource file, const StreamLimits& limits) = nullptr;
  Size (*size)(Bytes start) = nullptr;
};

bool is_tiff(std::string_view start);

/// Its errors are worded to follow the file's name, like the decoders' own.
const Codec& codec_for(std::string_view start);

}  // namespace anysize::image
