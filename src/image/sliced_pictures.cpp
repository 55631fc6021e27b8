#include "image/sliced_pictures.h"

#include <algorithm>

#include "base/indexing.h"

namespace anysize::image {
namespace {

constexpr int64_t least_bytes_for_a_read = 1 << 20;

/// In smaller buffers, a fit of many stages would spend its time on the overlaps of their blocks.
constexpr int64_t least_buffer_bytes = 64 << 10;

/// On its way to an element of the model's type, a sample may be a float and then a double.
constexpr int64_t bytes_to_convert_a_sample = 16;

/// Normalises `pixels`, and writes the channels from `first_channel` on that `piece` has, at `corner` in it.
void put_normalized(const SlicedInput& input, const Pixels& pixels, int64_t first_channel, const Shape& corner,
                    Tensor& piece) {
  const std::size_t channel_axis = input.layout.channel_axis();
  Tensor block(piece.dtype(), input.layout.shape(1, pixels.size));
  input.normalizer.convert(pixels, block.data(), input.pool);

  Shape box = block.shape();
  box[channel_axis] = piece.shape()[channel_axis];
  const Shape from_strides = dense_strides(block.shape());
  const Shape to_strides = dense_strides(piece.shape());
  const std::size_t bytes = size_of(piece.dtype());
  copy_box(box, bytes, static_cast<std::byte*>(block.data()) + first_channel * from_strides[channel_axis] * bytes,
           from_strides, static_cast<std::byte*>(piece.data()) + offset_of(corner, to_strides) * bytes, to_strides);
}

}  // namespace

PixelSource source_of(const SlicedArray& pictures, int64_t index) {
  const Shape& shape = pictures.shape;
  const bool has_batch = shape.size() == 4;
  const int64_t channels = shape.size() == 2 ? 1 : shape.back();
  // An index or a shape of NxHxWxC, without the axes that the array lacks.
  const auto in_its_axes = [has_batch, rank = ssize(shape)](const Shape& all) {
    const auto first = all.begin() + (has_batch ? 0 : 1);
    return Shape(first, first + rank);
  };
  const auto read = [&pictures, in_its_axes, index, channels](Region region) {
    const auto [height, width] = region.size;
    const Tensor memory(pictures.dtype, {height, width, channels});
    Tensor piece = memory.reshaped(in_its_axes({1, height, width, channels}));
    pictures.read(in_its_axes({index, region.top, region.left, 0}), piece);
    return Patch::of(memory);
  };
  return {{shape[has_batch ? 1 : 0], shape[has_batch ? 2 : 1]}, channels, pictures.dtype, read};
}

void SlicedInput::read(const Shape& start, Tensor& piece) const {
  if (piece.size() == 0) return;
  const int64_t allowed_bytes = std::max(static_cast<int64_t>(piece.bytes()), least_bytes_for_a_read);
  const int64_t buffer_bytes = std::max(allowed_bytes / buffers, least_buffer_bytes);
  // Each thread has rows of its own to work in, and a small buffer has work for only a few.
  const ThreadLimit threads(static_cast<int>(std::min<int64_t>(pool.size(), buffer_bytes / least_buffer_bytes)));

  const std::size_t y = layout.height_axis();
  const std::size_t x = y + 1;
  const bool has_batch = layout.rank == 4;
  Shape corner(layout.rank, 0);
  for (int64_t i = 0; i < (has_batch ? piece.shape()[0] : 1); ++i) {
    if (has_batch) corner[0] = i;
    const PixelSource source = picture(has_batch ? start[0] + i : 0, buffer_bytes);
    for_each_block({piece.shape()[y], piece.shape()[x]}, buffer_bytes / source.pixel_bytes(), [&](Region block) {
      const Patch patch = source.read({start[y] + block.top, start[x] + block.left, block.size});
      for_each_block(block.size, buffer_bytes / (layout.channels * bytes_to_convert_a_sample), [&](Region part) {
        corner[y] = block.top + part.top;
        corner[x] = block.left + part.left;
        put_normalized(*this, patch.pixels.window(part.top, part.left, part.size), start[layout.channel_axis()], corner,
                       piece);
      });
    });
  }
}

}  // namespace anysize::image
