#include "image/codecs/formats.h"

#include <algorithm>
#include <array>

namespace anysize::image {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view formats_read = "JPEG, PNG, TIFF, WebP or BMP";

constexpr Codec jpeg_codec{"JPEG", decode_jpeg, open_jpeg};
constexpr Codec png_codec{"PNG", decode_png, open_png};
constexpr Codec tiff_codec{"TIFF", decode_tiff, open_tiff};
constexpr Codec webp_codec{"WebP", decode_webp, nullptr, size_of_webp};
constexpr Codec bmp_codec{"BMP", decode_bmp, nullptr, size_of_bmp};

struct FileFormat {
  std::size_t offset;
  std::string_view signature;
  const Codec* codec;
  /// For the message, where there is no codec.
  std::string_view name = {};
};

constexpr std::array<FileFormat, 17> file_formats{{
    {0, "\xff\xd8", &jpeg_codec},
    {0, "\x89PNG", &png_codec},
    {0, "II*\0"sv, &tiff_codec},
    {0, "MM\0*"sv, &tiff_codec},
    {0, "II+\0"sv, &tiff_codec},
    {0, "MM\0+"sv, &tiff_codec},
    {8, "WEBP", &webp_codec},
    {0, "BM", &bmp_codec},
    {4, "ftypavi", nullptr, "an AVIF picture"},
    {4, "ftyphei", nullptr, "a HEIC picture"},
    {4, "ftypmif", nullptr, "a HEIC picture"},
    {0, "GIF8", nullptr, "a GIF picture"},
    {4, "jP  ", nullptr, "a JPEG 2000 picture"},
    {4, "JXL ", nullptr, "a JPEG XL picture"},
    {0, "\xff\x0a", nullptr, "a JPEG XL picture"},
    {128, "DICM", nullptr, "a DICOM file"},
    {0, "%PDF", nullptr, "a PDF document"},
}};

const FileFormat* format_of(std::string_view start) {
  const auto* found = std::ranges::find_if(file_formats, [&](const FileFormat& format) {
    return start.substr(std::min(format.offset, start.size())).starts_with(format.signature);
  });
  return found != file_formats.end() ? found : nullptr;
}

}  // namespace

bool is_tiff(std::string_view start) {
  const FileFormat* format = format_of(start);
  return format != nullptr && format->codec == &tiff_codec;
}

const Codec& codec_for(std::string_view start) {
  if (start.empty()) fail<Error>("is empty");
  if (const FileFormat* format = format_of(start)) {
    if (format->codec == nullptr) fail<Error>("is {}. Convert it to {}", format->name, formats_read);
    return *format->codec;
  }
  if (start.starts_with("version https://git-lfs")) {
    fail<Error>("is a Git LFS pointer, not the picture itself. Fetch the picture with `git lfs pull`");
  }
  if (start.starts_with("<")) fail<Error>("is HTML or XML, not a picture. A download may have given an error page");
  fail<Error>("is not a {} picture", formats_read);
}

}  // namespace anysize::image
