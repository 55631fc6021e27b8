#include <limits>

#include "anysize/picture.h"
#include "base/array_views.h"
#include "base/text.h"
#include "image/codecs/encoders.h"
#include "image/size.h"

namespace anysize {
namespace {

void expect_writable_picture(const SlicedArray& picture) {
  if (!picture.read) fail<ShapeError>("the picture to write has no `read`");
  image::check_sides<ShapeError>({picture.shape[0], picture.shape[1]}, "the picture is");
}

SlicedArray with_channels_last(const SlicedArray& picture, bool channels_first) {
  Shape shape = picture.shape;
  if (channels_first && shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() != 3 || bytes_in(picture.dtype, shape) == 0) {
    fail<ShapeError>("a picture is {}, and has pixels; this is {}",
                     channels_first ? "CxHxW or 1xCxHxW" : "height x width x channels", describe_shape(picture.shape));
  }
  return channels_first && picture.read ? transposed(with_unit_axes(picture, shape), {1, 2, 0}) : picture;
}

}  // namespace

void write_png(const std::string& path, const Tensor& picture) {
  // It throws unless the host holds them.
  if (picture.dtype() == DType::uint8) picture.values<std::uint8_t>();
  write_png(path, in_memory(picture), {});
}

void write_png(const std::string& path, const SlicedArray& picture, const std::function<void(double done)>& progress) {
  const Shape& shape = picture.shape;
  if (picture.dtype != DType::uint8 || shape.size() != 3 || bytes_in(picture.dtype, shape) == 0 || shape[2] == 2 ||
      shape[2] > 4) {
    fail<ShapeError>("a picture is uint8, of height x width x 1, 3 or 4; this is {} {}", name_of(picture.dtype),
                     describe_shape(shape));
  }
  expect_writable_picture(picture);
  AtomicFile file(path);
  image::encode_png(
      picture, [&](Bytes bytes) { file.append(bytes); }, progress);
  file.commit();
}

void write_tiff(const std::string& path, const SlicedArray& picture, const TiffOptions& options) {
  constexpr int64_t most_channels = std::numeric_limits<std::uint16_t>::max();
  const SlicedArray pixels = with_channels_last(picture, options.channels_first);
  expect_writable_picture(pixels);
  const int64_t channels = pixels.shape[2];
  if (pixels.dtype == DType::boolean || pixels.dtype == DType::bfloat16)
    fail<ShapeError>("a TIFF file cannot hold {}", name_of(pixels.dtype));
  if (channels > most_channels)
    fail<ShapeError>("a TIFF file holds up to {} channels; this picture has {}", most_channels, channels);
  if (!options.palette.empty() && (pixels.dtype != DType::uint8 || channels != 1 || options.palette.size() > 256)) {
    fail<ShapeError>("a palette has up to 256 colours, for one channel of uint8; this has {}, for {} of {}",
                     options.palette.size(), channels, name_of(pixels.dtype));
  }
  AtomicFile file(path);
  image::encode_tiff(pixels, options, file);
  file.commit();
}

}  // namespace anysize
