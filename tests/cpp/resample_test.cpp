// Python's tests compare the filters with Pillow and OpenCV. These are for the sanitizers: every buffer is exact.
#include "image/resample.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <random>

#include "base/array_views.h"
#include "image/codecs/codecs.h"
#include "image/codecs/encoders.h"
#include "property.h"

namespace anysize::test {
namespace {

using image::Pixels;
using image::Size;

struct Picture {
  Picture(Size size, int64_t channels, DType dtype = DType::uint8)
      : bytes(size.height * size.width * channels * size_of(dtype)), pixels{bytes.data(), size, channels, dtype} {
    std::ranges::generate(bytes, [random = std::minstd_rand()]() mutable { return random() >> 8; });
    // Random bits would make NaNs.
    if (dtype == DType::float32) std::iota(pixels.row<float>(0), pixels.row<float>(size.height), 0.0F);
  }

  std::vector<std::uint8_t> bytes;
  Pixels pixels;
};

TEST(Resampling, APartIsThatPartOfTheWholeInAnyMemory) {
  ThreadPool pool(2);
  for_all(400, [&] {
    const image::ResampleFilter filter =
        image::parse_filter(one_of({"pillow", "pillow:nearest", "pillow:bicubic", "pillow:lanczos", "opencv",
                                    "opencv:nearest", "opencv:bicubic", "opencv:area"}));
    const int64_t channels = draw(1, 9);
    const DType dtype = one_of({DType::uint8, DType::uint16, DType::float32});
    const Picture picture({draw(1, 60), draw(1, 60)}, channels, dtype);
    if (dtype == DType::float32 && draw(0, 3) == 3)
      std::fill(picture.pixels.row<float>(0), picture.pixels.row<float>(picture.pixels.size.height), -0.0F);
    const image::PixelSource source = image::source_of({picture.pixels});
    const Size resized{draw(1, 30), draw(1, 30)};
    const Picture whole(resized, channels, dtype);
    resample(source, filter, resized, 0, 0, whole.pixels, pool);

    const int64_t top = draw(0, resized.height - 1);
    const int64_t left = draw(0, resized.width - 1);
    const Picture part({draw(1, resized.height - top), draw(1, resized.width - left)}, channels, dtype);
    resample(source, filter, resized, top, left, part.pixels, pool, int64_t{1} << draw(5, 18));
    const Pixels want = whole.pixels.window(top, left, part.pixels.size);
    for (int64_t y = 0; y < want.size.height; ++y) {
      if (std::memcmp(want.at(y, 0), part.pixels.at(y, 0), want.row_samples() * size_of(dtype)) != 0)
        falsified("row {} differs", y);
    }
  });
}

TEST(Png, IsReadBackOnlyWhenWhole) {
  for_all(30, [] {
    const Picture source({draw(1, 20), draw(1, 20)}, one_of({1, 3, 4}));
    const Pixels& pixels = source.pixels;
    const Shape shape{pixels.size.height, pixels.size.width, pixels.channels};
    std::string file;
    image::encode_png(in_memory(Tensor::borrow(DType::uint8, shape, pixels.data)),
                      [&](Bytes bytes) { file += text_of(bytes); });
    const Tensor read = image::decode_png(bytes_of(file));
    if (read.shape() != shape || !std::ranges::equal(read.values<std::uint8_t>(), source.bytes))
      falsified("it differs");

    constexpr int64_t end_chunk = 12;
    EXPECT_THROW(image::decode_png(bytes_of(file).first(draw(0, ssize(file) - end_chunk - 1))), Error);
  });
}

}  // namespace
}  // namespace anysize::test
