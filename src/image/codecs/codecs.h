// The picture formats. A decoder gives an upright picture at the depth of its file: height x width x channels, in
// uint8, uint16 or float32. The message of its Error follows the file's name: "is a PNG picture that is cut short".
#pragma once

#include <csetjmp>
#include <memory>
#include <string>

#include "anysize/tensor.h"
#include "base/file.h"
#include "image/codecs/decoder.h"
#include "image/size.h"

namespace anysize::image {

Tensor decode_bmp(Bytes file);
Tensor decode_jpeg(Bytes file);
Tensor decode_png(Bytes file);
Tensor decode_tiff(Bytes file);
Tensor decode_webp(Bytes file);

// The formats that can be decoded a part at a time.
std::unique_ptr<Decoder> open_jpeg(ByteSource file, const StreamLimits& limits);
std::unique_ptr<Decoder> open_png(ByteSource file, const StreamLimits& limits);
std::unique_ptr<Decoder> open_tiff(ByteSource file, const StreamLimits& limits);

// The others' sizes, from the start of a file.
Size size_of_bmp(Bytes start);
Size size_of_webp(Bytes start);

[[noreturn]] inline void fail_as_cut_short(std::string_view format) {
  fail<Error>("is a {} picture that is cut short. Download or copy it again", format);
}

/// For a header that promises more pixels than even the best compression could put in the file.
[[noreturn]] inline void fail_as_hollow(std::string_view format, std::size_t bytes, Size size) {
  fail<Error>("is a {} picture that is damaged or cut short: {} bytes cannot hold {} pixels", format, bytes,
              describe(size));
}

/// The unsigned number of `size` bytes at `at`. What lies past the end reads as 0.
inline std::uint32_t number_at(Bytes bytes, std::size_t at, std::size_t size, bool big_endian = false) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    value = value << 8 | std::to_integer<std::uint32_t>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

/// False if `calls` failed. libjpeg and libpng report that by a long jump, which skips destructors, so `calls` must
/// own nothing.
template <class Calls>
bool completes(std::jmp_buf& escape, const Calls& calls) {
  if (setjmp(escape) != 0) return false;
  calls();
  return true;
}

}  // namespace anysize::image
