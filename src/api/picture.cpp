#include "anysize/picture.h"

#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "image/codecs/formats.h"
#include "image/codecs/geo_tags.h"
#include "image/codecs/picture_file.h"

namespace anysize {
namespace {

constexpr std::size_t largest_file = std::size_t{1} << 30;

Tensor at_depth(const Tensor& picture, PictureDepth depth) {
  if (depth == PictureDepth::full || picture.dtype() == DType::uint8) return picture;
  Tensor bytes(DType::uint8, picture.shape());
  std::uint8_t* next = bytes.values<std::uint8_t>().data();
  if (picture.dtype() == DType::uint16) {
    for (const std::uint16_t sample : picture.values<std::uint16_t>()) *next++ = sample >> 8;
    return bytes;
  }
  for (const float sample : picture.values<float>()) {
    const float level = std::round(sample * 255);
    if (!(level >= 0 && level <= 255))
      fail<Error>("has the value {}, and only floats from 0 to 1 can be read as 8 bits. Read it at full depth", sample);
    *next++ = static_cast<std::uint8_t>(level);
  }
  return bytes;
}

Tensor decode_file(image::PictureFile& file) {
  const image::Codec& codec = image::codec_for(file.read_start(image::file_start_bytes));
  if (file.size() > largest_file) {
    fail<Error>("has {}, over the limit of {} for a picture{}", describe_bytes(file.size()),
                describe_bytes(largest_file),
                codec.open != nullptr ? fmt::format(". {}", image::advice_to_stream) : "");
  }
  return codec.decode(bytes_of(file.read_start(file.size())));
}

}  // namespace

Tensor read_picture(const std::string& path) { return read_picture(path, PictureDepth::eight_bits); }
Tensor decode_picture(std::span<const std::byte> file) { return decode_picture(file, PictureDepth::eight_bits); }

Tensor read_picture(const std::string& path, PictureDepth depth) {
  image::PictureFile file(path);
  Tensor picture;
  file.decoding([&] { picture = at_depth(decode_file(file), depth); });
  return picture;
}

Tensor decode_picture(std::span<const std::byte> file, PictureDepth depth) {
  try {
    return at_depth(image::codec_for(text_of(file)).decode(file), depth);
  } catch (const Error& complaint) {
    fail<Error>("the file {}", complaint.what());
  }
}

GeoTags read_geo_tags(const std::string& path, const Placement& placement) {
  for (int axis = 0; axis < 2; ++axis) {
    if (!(placement.scale[axis] > 0) || !std::isfinite(placement.scale[axis] + placement.offset[axis]))
      fail<Error>("a placement's scale must be above 0, and its numbers finite");
  }
  image::PictureFile file(path);
  GeoTags tags;
  file.decoding([&] {
    if (image::is_tiff(file.read_start(image::file_start_bytes))) tags = image::geo_tags_of(file.source(), placement);
  });
  return tags;
}

}  // namespace anysize
