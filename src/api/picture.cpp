#include "anysize/picture.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "image/codecs.h"
#include "image/size.h"

namespace anysize {
namespace {

using namespace std::string_view_literals;
using Decode = Tensor (*)(Bytes file);

constexpr std::size_t largest_file = std::size_t{1} << 30;

struct OtherFormat {
  std::size_t offset;
  std::string_view signature;
  std::string_view name;
};

constexpr std::array<OtherFormat, 10> other_formats{{
    {8, "WEBP", "a WebP picture"},
    {4, "ftypavi", "an AVIF picture"},
    {4, "ftyphei", "a HEIC picture"},
    {4, "ftypmif", "a HEIC picture"},
    {0, "GIF8", "a GIF picture"},
    {0, "BM", "a BMP picture"},
    {0, "II*\0"sv, "a TIFF picture"},
    {0, "MM\0*"sv, "a TIFF picture"},
    {4, "jP  ", "a JPEG 2000 picture"},
    {0, "%PDF", "a PDF document"},
}};

/// Like the decoders' own, the message goes on from the file's name.
Decode decoder_for(std::string_view start) {
  if (start.starts_with("\xff\xd8")) return image::decode_jpeg;
  if (start.starts_with("\x89PNG")) return image::decode_png;
  if (start.empty()) fail<Error>("is empty");
  for (const auto& [offset, signature, name] : other_formats) {
    if (start.substr(std::min(offset, start.size())).starts_with(signature)) {
      fail<Error>("is {}. Convert it to JPEG or PNG", name);
    }
  }
  if (start.starts_with("version https://git-lfs")) {
    fail<Error>("is a Git LFS pointer, not the picture itself. Fetch the picture with `git lfs pull`");
  }
  if (start.starts_with("<")) fail<Error>("is HTML or XML, not a picture. A download may have given an error page");
  fail<Error>("is neither a JPEG nor a PNG picture");
}

Tensor decode_file(const InputFile& file) {
  const auto read = [&](std::size_t size) {
    std::string content(size, '\0');
    if (!file.read(0, std::as_writable_bytes(std::span(content)))) fail<Error>("shrank while it was read");
    return content;
  };
  const Decode decode = decoder_for(read(std::min<std::size_t>(file.size(), 64)));
  if (file.size() > largest_file) {
    fail<Error>("has {}, over the limit of {} for a picture", describe_bytes(file.size()),
                describe_bytes(largest_file));
  }
  return decode(bytes_of(read(file.size())));
}

}  // namespace

Tensor read_picture(const std::string& path) {
  const InputFile file(path);
  try {
    return decode_file(file);
  } catch (const Error& complaint) {
    fail<Error>("'{}' {}", path, complaint.what());
  }
}

Tensor decode_picture(std::span<const std::byte> file) {
  try {
    return decoder_for(text_of(file))(file);
  } catch (const Error& complaint) {
    fail<Error>("the file {}", complaint.what());
  }
}

void write_png(const std::string& path, const Tensor& picture) {
  const Shape& shape = picture.shape();
  if (picture.dtype() != DType::uint8 || shape.size() != 3 || picture.size() == 0 || shape[2] == 2 || shape[2] > 4) {
    fail<ShapeError>("a picture is uint8, of height x width x 1, 3 or 4; this is {} {}", name_of(picture.dtype()),
                     describe_shape(shape));
  }
  image::check_limits<ShapeError>({shape[0], shape[1]}, "the picture is");
  AtomicFile file(path);
  file.append(bytes_of(image::encode_png(picture)));
  file.commit();
}

}  // namespace anysize
