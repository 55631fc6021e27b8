#include "image/codecs/orientation.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/array_views.h"
#include "image/codecs/codecs.h"

namespace anysize::image {
namespace {

constexpr std::uint32_t orientation_tag = 0x0112;
constexpr std::uint32_t long_type = 4;
constexpr std::size_t entry_size = 12;

/// Where the pixels of the upright picture lie in the stored one, in pixels.
struct StoredLayout {
  int64_t start = 0;
  int64_t down = 0;
  int64_t right = 0;
};

/// Tile by tile, so that walking down a column of the source stays in cache. `known_size` is a pixel's bytes, or 0.
template <std::size_t known_size>
void gather(const std::uint8_t* from, StoredLayout walk, std::size_t pixel_size, Tensor& upright) {
  const int64_t size = known_size != 0 ? known_size : pixel_size;
  constexpr int64_t tile = 64;
  const int64_t height = upright.shape()[0];
  const int64_t width = upright.shape()[1];
  auto* to = static_cast<std::uint8_t*>(upright.data());
  for (int64_t top = 0; top < height; top += tile) {
    for (int64_t left = 0; left < width; left += tile) {
      for (int64_t y = top; y < std::min(top + tile, height); ++y) {
        for (int64_t x = left; x < std::min(left + tile, width); ++x) {
          std::memcpy(to + (y * width + x) * size, from + (walk.start + y * walk.down + x * walk.right) * size, size);
        }
      }
    }
  }
}

void copy_upright(const Tensor& picture, Turn turn, Tensor& upright) {
  StoredLayout walk{.down = picture.shape()[1], .right = 1};
  if (turn.transposes) std::swap(walk.down, walk.right);
  const auto mirror = [&](int64_t& step, int64_t length) {
    walk.start += (length - 1) * step;
    step = -step;
  };
  if (turn.mirrors_x) mirror(walk.right, upright.shape()[1]);
  if (turn.mirrors_y) mirror(walk.down, upright.shape()[0]);

  const std::size_t size = picture.shape()[2] * size_of(picture.dtype());
  const auto copy = size == 1 ? gather<1> : size == 3 ? gather<3> : size == 4 ? gather<4> : gather<0>;
  copy(static_cast<const std::uint8_t*>(picture.data()), walk, size, upright);
}

Shape with_sides_turned(Shape shape, Turn turn) {
  if (turn.transposes) std::swap(shape[0], shape[1]);
  return shape;
}

}  // namespace

int exif_orientation(Bytes exif) {
  const bool big_endian = text_of(exif).starts_with("MM");
  if (!big_endian && !text_of(exif).starts_with("II")) return 1;
  const auto number = [&](std::size_t at, std::size_t size) { return number_at(exif, at, size, big_endian); };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * entry_size;
    if (number(entry, 2) != orientation_tag) continue;
    const std::uint32_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

// After any transposing, 1 to 4 and 5 to 8 each go: as it is, mirrored, half a turn, upside down.
Turn::Turn(int orientation)
    : transposes(orientation >= 5),
      mirrors_x(orientation % 4 == 2 || orientation % 4 == 3),
      mirrors_y(orientation % 4 == 3 || orientation % 4 == 0) {}

Tensor turned_upright(const Tensor& picture, int orientation) {
  if (orientation == 1) return picture;
  const Turn turn(orientation);
  Tensor upright(picture.dtype(), with_sides_turned(picture.shape(), turn));
  copy_upright(picture, turn, upright);
  return upright;
}

SlicedArray turned_upright(const SlicedArray& picture, int orientation) {
  if (orientation == 1) return {picture.dtype, picture.shape, picture.read};
  const Turn turn(orientation);
  const Shape shape = with_sides_turned(picture.shape, turn);
  return {picture.dtype, shape, [=](Shape start, Tensor& piece) {
            expect_piece(picture.dtype, shape, start, piece);
            if (turn.mirrors_x) start[1] = shape[1] - start[1] - piece.shape()[1];
            if (turn.mirrors_y) start[0] = shape[0] - start[0] - piece.shape()[0];
            copy_upright(read_piece(picture, with_sides_turned(start, turn), with_sides_turned(piece.shape(), turn)),
                         turn, piece);
          }};
}

}  // namespace anysize::image
