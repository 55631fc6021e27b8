// The formats that are written. Each reads its picture, of height x width x channels, a few MiB at a time.
#pragma once

#include "anysize/picture.h"
#include "base/file.h"
#include "image/codecs/decoder.h"

namespace anysize::image {

/// `picture` is uint8, with 1, 3 or 4 channels.
void encode_png(const SlicedArray& picture, const std::function<void(Bytes)>& append, const Progress& progress = {});

/// It does not look at `options.channels_first`.
void encode_tiff(const SlicedArray& picture, const TiffOptions& options, AtomicFile& file);

}  // namespace anysize::image
