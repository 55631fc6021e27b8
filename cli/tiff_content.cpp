#include "tiff_content.h"

#include <algorithm>
#include <cstring>

#include "errors.h"
#include "image_values.h"

namespace anysize::cli {
namespace {

/// Few programs read other floats than float32, and TIFF has no booleans.
SlicedArray raw_values(const SlicedArray& image) {
  const DType dtype = holds_floats(image.dtype)       ? DType::float32
                      : image.dtype == DType::boolean ? DType::uint8
                                                      : image.dtype;
  return converted_image(image, dtype, image.shape[2], [](const Tensor& from, Tensor& to) {
    std::memcpy(to.data(), (holds_floats(from.dtype()) ? as_float32(from) : from).data(), to.bytes());
  });
}

/// In the smaller type that holds every class up to `highest`, and if that is uint8, in the colours of --png.
template <class ClassOf>
TiffPicture class_numbers(const SlicedArray& image, double highest, const ClassOf& class_of) {
  const auto as = [&]<class Number>(Number /*type*/) {
    return painted(image, [=](const float* values) { return std::array{static_cast<Number>(class_of(values))}; });
  };
  if (highest > UINT16_MAX) fail("a TIFF class map has up to {} classes; give --tiff-as raw", UINT16_MAX + 1);
  if (highest > UINT8_MAX) return {as(uint16_t{})};
  const std::array colours = class_colours();
  return {as(uint8_t{}), {colours.begin(), colours.end()}};
}

TiffPicture class_map(const SlicedArray& image, const Progress& progress) {
  if (const int64_t channels = image.shape[2]; channels > 1) {
    return class_numbers(image, static_cast<double>(channels - 1),
                         [=](const float* scores) { return best_class(scores, channels); });
  }
  const ValueRange found = channel_ranges(image, progress).front();
  if (holds_floats(image.dtype)) {
    const float threshold = found.within(0, 1) ? 0.5F : 0;
    return class_numbers(image, 1, [=](const float* score) { return *score > threshold; });
  }
  // Bytes that --png draws in grey get no palette either.
  const bool is_grey = image.dtype == DType::uint8 && found.high > 127;
  if (is_grey || !found.within(0, UINT16_MAX)) return {raw_values(image)};
  return class_numbers(image, found.high, [](const float* number) { return *number; });
}

}  // namespace

TiffContent content_for(const OutputImage& image, TiffContent asked) {
  if (asked != TiffContent::usual) return asked;
  if (image.channels() == 3) return TiffContent::picture;
  const bool has_classes = image.channels() > 3 || (image.channels() == 1 && !holds_floats(image.pixels.dtype));
  return has_classes ? TiffContent::classes : TiffContent::raw;
}

Named<TiffPicture> tiff_pictures(const std::string& label, const OutputImage& image, TiffContent asked,
                                 const Progress& progress) {
  const TiffContent content = content_for(image, asked);
  Named<TiffPicture> pictures;
  if (content == TiffContent::picture) {
    for (const auto& [name, drawing] : draw(label, image, progress)) pictures.emplace_back(name, TiffPicture{drawing});
    return pictures;
  }
  TiffPicture picture =
      content == TiffContent::raw ? TiffPicture{raw_values(image.pixels)} : class_map(image.pixels, progress);
  picture.pixels = image.at_its_size(picture.pixels, /*blended=*/picture.pixels.dtype == DType::float32);
  return {{label, picture}};
}

}  // namespace anysize::cli
