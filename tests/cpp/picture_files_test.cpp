// Python's tests compare streamed files with other readers, through the command. This holds what only C++ can reach.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "anysize/picture.h"
#include "base/array_views.h"
#include "base/indexing.h"
#include "property.h"

namespace anysize::test {
namespace {

class PictureFiles : public testing::Test {
 protected:
  ~PictureFiles() override { std::filesystem::remove(path); }

  /// Each element tells where it is.
  static Tensor numbered(const Shape& shape) {
    Tensor tensor(DType::uint16, shape);
    std::uint16_t next = 0;
    for (std::uint16_t& value : tensor.values<std::uint16_t>()) value = next++;
    return tensor;
  }

  /// Reads a piece at random. `position_of(index)` is where its elements are in the numbered tensor.
  static void check_a_piece(const SlicedArray& array, const std::function<int64_t(const Shape&)>& position_of) {
    Shape start;
    Shape shape;
    for (const int64_t length : array.shape) {
      start.push_back(one_of({false, true}) ? 0 : draw(0, length - 1));
      shape.push_back(one_of({false, true}) ? length - start.back() : draw(1, length - start.back()));
    }
    const Tensor piece = read_piece(array, start, shape);
    for_each_index(shape, [&](Shape index, int64_t at) {
      for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] += start[axis];
      if (piece.values<std::uint16_t>()[at] != position_of(index) % 65536) falsified("element {} differs", at);
    });
  }

  const std::string path = testing::TempDir() + fmt::format("anysize-picture-{}", getpid());
};

TEST_F(PictureFiles, AScratchArrayGivesBackAnyPieceOfItsSlabs) {
  for_all(100, [&] {
    Shape shape(draw(0, 4));
    for (int64_t& length : shape) length = draw(1, 6);
    const SlicedArray source = in_memory(numbered(shape));
    const SlicedArray copy = scratch_array(DType::uint16, shape);
    const int64_t most = draw(1, 50);
    const Slabs slabs(shape, most);
    int64_t written = 0;
    for (int64_t i = 0; i < slabs.count(); ++i) {
      const Tensor slab = read_piece(source, slabs[i].start, slabs[i].shape);
      if (slab.size() > most || slab.values<std::uint16_t>()[0] != written) falsified("slab {} is out of order", i);
      copy.write(slabs[i].start, slab);
      written += slab.size();
    }
    check_a_piece(copy, [&](const Shape& index) { return offset_of(index, dense_strides(shape)); });
  });
  EXPECT_THROW(read_piece(scratch_array(DType::uint8, {4, 4}), {2, 2}, {2, 3}), ShapeError);
}

TEST_F(PictureFiles, AnOutputWithItsChannelsFirstIsReadBackInAnyPiece) {
  for_all(10, [&] {
    const Shape shape{1, draw(1, 5), draw(1, 300), draw(1, 300)};
    write_tiff(path, in_memory(numbered(shape)), {.channels_first = true});
    const SlicedArray read = PictureReader(path).decode();
    if (read.shape != Shape{shape[2], shape[3], shape[1]}) falsified("it has another shape");
    check_a_piece(read, [&](const Shape& at) {
      return offset_of(Shape{0, at[2], at[0], at[1]}, dense_strides(shape));
    });
  });
}

TEST_F(PictureFiles, WhatProgressThrowsEndsTheWorkAndLosesNothing) {
  const SlicedArray picture = in_memory(Tensor(DType::uint8, {20, 30, 3}));
  const auto stop = [](double /*done*/) { throw Error("enough", Error::Cause::stopped); };
  write_png(path, picture, {});
  const auto size = std::filesystem::file_size(path);
  EXPECT_THROW(write_tiff(path, picture, {.progress = stop}), Error);
  EXPECT_THROW(write_png(path, in_memory(Tensor(DType::uint8, {9, 9, 1})), stop), Error);
  EXPECT_EQ(std::filesystem::file_size(path), size);

  PictureReader reader(path);
  EXPECT_EQ(reader.shape(), picture.shape);
  try {
    reader.decode(stop);
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "enough");
  }
  // Half a picture is never handed out.
  EXPECT_THROW(reader.decode(), Error);
}

TEST_F(PictureFiles, WhatATiffCannotHoldIsRefused) {
  const auto of = [](DType dtype, const Shape& shape) { return in_memory(Tensor(dtype, shape)); };
  EXPECT_THROW(write_tiff(path, of(DType::boolean, {2, 2, 1})), ShapeError);
  EXPECT_THROW(write_tiff(path, of(DType::uint8, {2, 0, 1})), ShapeError);
  EXPECT_THROW(write_tiff(path, of(DType::uint8, {2, 3, 4, 4}), {.channels_first = true}), ShapeError);
  EXPECT_THROW(write_tiff(path, of(DType::uint8, {2, 2, 3}), {.palette = {{1, 2, 3}}}), ShapeError);
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace anysize::test
