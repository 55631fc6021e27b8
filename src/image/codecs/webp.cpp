#include <webp/decode.h>

#include <new>

#include "image/codecs/codecs.h"
#include "image/codecs/orientation.h"

namespace anysize::image {
namespace {

/// A chunk starts with a name of four letters and its length.
constexpr std::size_t riff_chunk_header = 8;

void expect_webp_ok(VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) fail<Error>("is a WebP picture that is damaged");
}

int webp_orientation(Bytes file) {
  for (std::size_t at = riff_chunk_header + 4; at + riff_chunk_header <= file.size();) {
    if (text_of(file.subspan(at)).starts_with("EXIF")) {
      // Some writers keep the label that the block has in a JPEG file.
      const Bytes exif = file.subspan(at + riff_chunk_header);
      return exif_orientation(text_of(exif).starts_with(exif_label) ? exif.subspan(exif_label.size()) : exif);
    }
    at += riff_chunk_header + round_up(number_at(file, at + 4, 4), 2);
  }
  return 1;
}

}  // namespace

Size size_of_webp(Bytes start) {
  int width = 0;
  int height = 0;
  // If this fails, so will decoding, which says why.
  WebPGetInfo(reinterpret_cast<const std::uint8_t*>(start.data()), start.size(), &width, &height);
  return {height, width};
}

Tensor decode_webp(Bytes file) {
  if (riff_chunk_header + number_at(file, 4, 4) > file.size()) fail_as_cut_short("WebP");
  const auto* content = reinterpret_cast<const std::uint8_t*>(file.data());
  WebPDecoderConfig config;
  ensure(WebPInitDecoderConfig(&config) != 0, "libwebp is the version that its headers describe");
  expect_webp_ok(WebPGetFeatures(content, file.size(), &config.input));
  if (config.input.has_animation != 0) fail<Error>("is an animated WebP file. Save the frame that you want by itself");

  const Size size{config.input.height, config.input.width};
  check_limits<Error>(size, "is a WebP picture of");
  const int64_t channels = config.input.has_alpha != 0 ? 4 : 3;
  Tensor picture(DType::uint8, {size.height, size.width, channels});
  config.output.colorspace = channels == 4 ? MODE_RGBA : MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {picture.values<std::uint8_t>().data(), static_cast<int>(size.width * channels),
                          picture.bytes()};
  expect_webp_ok(WebPDecode(content, file.size(), &config));
  return turned_upright(picture, webp_orientation(file));
}

}  // namespace anysize::image
