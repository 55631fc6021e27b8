// Fitting a picture a piece at a time. Python's tests hold the whole fit to Pillow and OpenCV.
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "base/indexing.h"
#include "graph_builder.h"
#include "image/fitter.h"
#include "property.h"

namespace anysize::test {
namespace {

/// The fitter of a model that passes its input on.
struct Fitting {
  Fitting(DType dtype, const std::vector<std::string>& shape, Options given)
      : model(graph_of(dtype, shape), std::make_shared<Backend>()), options(std::move(given)) {}

  static Graph graph_of(DType dtype, const std::vector<std::string>& shape) {
    GraphBuilder graph;
    graph.output(graph.add("Identity", {graph.input(dtype, shape)}));
    return graph.graph();
  }

  CompiledModel model;
  Options options;
  OutputPool memory{3};
  image::Fitter fitter{model, options, memory};
  std::string input = model.signature().inputs()[0].name;
};

Tensor noisy_picture(DType dtype, const Shape& shape) {
  Tensor picture(dtype, shape);
  std::minstd_rand random;
  if (dtype == DType::float32) {
    std::ranges::generate(picture.values<float>(), [&] { return static_cast<float>(random() % 1000) / 999; });
  } else {
    std::generate_n(static_cast<std::uint8_t*>(picture.data()), picture.bytes(), [&] { return random() >> 8; });
  }
  return picture;
}

void copy_piece(const Tensor& whole, const Shape& start, Tensor& piece) {
  for (std::size_t axis = 0; axis < whole.shape().size(); ++axis) {
    if (start.at(axis) < 0 || start[axis] + piece.shape().at(axis) > whole.shape()[axis])
      falsified("a piece sticks out along axis {}", axis);
  }
  const Shape strides = dense_strides(whole.shape());
  const std::size_t bytes = size_of(whole.dtype());
  copy_box(piece.shape(), bytes, static_cast<const std::byte*>(whole.data()) + offset_of(start, strides) * bytes,
           strides, piece.data(), dense_strides(piece.shape()));
}

bool have_the_same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

std::string draw_fit() {
  std::string fit = fmt::format("white:{},fill:{}", one_of({1, 4095}), draw(0, 255));
  for (int64_t steps = draw(0, 3); steps > 0; --steps) {
    const int64_t longest = one_of({6, 60, 300});
    const std::string size = fmt::format("{}x{}", draw(1, longest), draw(1, longest));
    fit += "," + one_of({"stretch:" + size, "letterbox:" + size, "crop:" + size,
                         "limit:200,pad:200x230" + std::string(), fmt::format("scale:{}", one_of({0.03, 0.4, 1.3})),
                         fmt::format("longest:{}", draw(1, longest)), fmt::format("multiple:{}", draw(1, 64))});
  }
  return fit;
}

TEST(SlicedFit, AnyPieceIsThatPartOfTheWholeFit) {
  for_all(200, [] {
    const int64_t channels = one_of({3, 1, 4, 6});
    const bool has_batch = channels == 6 || draw(0, 3) < 3;
    const std::string bands = std::to_string(channels);
    std::vector<std::string> axes =
        draw(0, 1) == 0 ? std::vector<std::string>{bands, "H", "W"} : std::vector<std::string>{"H", "W", bands};
    if (has_batch) axes.insert(axes.begin(), "N");
    Options options{.threads = static_cast<int>(draw(1, 2)), .fit = draw_fit()};
    options.resample = one_of({"pillow", "pillow:nearest", "pillow:bicubic", "pillow:lanczos", "opencv",
                               "opencv:nearest", "opencv:bicubic", "opencv:area"});
    options.bgr = channels != 6 && draw(0, 1) == 1;
    const DType taken = one_of({DType::float32, DType::float16, DType::uint8});
    if (taken != DType::uint8) options.mean = {0.4};
    const Fitting whole(taken, axes, options);

    const int64_t longest = one_of({30, 600});
    Shape shape{draw(1, longest), draw(1, longest), channels == 6 ? 6 : one_of({3, 1, 4})};
    if (has_batch && draw(0, 3) == 3) shape.insert(shape.begin(), 2);
    if (shape.size() == 3 && shape[2] == 1 && draw(0, 1) == 1) shape.pop_back();
    const Tensor picture = noisy_picture(one_of({DType::uint8, DType::uint16, DType::float32}), shape);
    const Tensor fitted = whole.fitter.fit(whole.input, picture);
    const SlicedArray sliced =
        whole.fitter.sliced(whole.input, {picture.dtype(), shape, std::bind_front(copy_piece, picture)});
    if (sliced.dtype != fitted.dtype() || sliced.shape != fitted.shape()) falsified("the type or the shape differs");

    for (const bool is_all : {true, false, false}) {
      Shape start;
      Shape box;
      for (const int64_t length : fitted.shape()) {
        start.push_back(is_all ? 0 : draw(0, length - 1));
        box.push_back(is_all ? length : draw(1, length - start.back()));
      }
      Tensor got(taken, box);
      Tensor want(taken, box);
      sliced.read(start, got);
      copy_piece(fitted, start, want);
      if (!have_the_same_bits(got, want)) falsified("a piece of {} by {} differs", *options.fit, *options.resample);
    }
  });
}

/// A black picture that notes what is read of it.
struct WatchedPicture {
  SlicedArray of_size(int64_t height, int64_t width) {
    return {DType::uint8, {height, width, 3}, [this](const Shape& /*start*/, const Tensor& piece) {
              largest = std::max(largest, piece.size());
              total += piece.size();
            }};
  }

  int64_t largest = 0;
  int64_t total = 0;
};

TEST(SlicedFit, ALargeShrinkReadsSmallBlocksThatOverlapLittle) {
  constexpr int64_t side = 3000;
  for (const char* filter : {"pillow", "pillow:lanczos", "opencv:area"}) {
    for (const char* fit : {"letterbox:100", "stretch:2"}) {
      const Fitting shrink(DType::float32, {"N", "3", "H", "W"}, {.threads = 1, .fit = fit, .resample = filter});
      WatchedPicture picture;
      const SlicedArray sliced = shrink.fitter.sliced(shrink.input, picture.of_size(side, side));
      Tensor all(sliced.dtype, sliced.shape);
      sliced.read({0, 0, 0, 0}, all);
      EXPECT_LE(picture.largest, 256 << 10) << fit << " by " << filter;
      EXPECT_LE(picture.total, 2 * side * side * 3) << fit << " by " << filter;
    }
  }
}

TEST(SlicedFit, AThinPictureIsNotReadAgainForEachRowOfTheResult) {
  const Fitting stretch(DType::float32, {"N", "3", "H", "W"}, {.threads = 1, .fit = "stretch:50"});
  WatchedPicture picture;
  Tensor all(DType::float32, {1, 3, 50, 50});
  stretch.fitter.sliced(stretch.input, picture.of_size(2, 500'000)).read({0, 0, 0, 0}, all);
  EXPECT_LE(picture.total, 4 * 2 * 500'000 * 3);
}

TEST(SlicedFit, OnlyTheSidesOfAHugePictureAreLimited) {
  constexpr int64_t side = image::longest_side;
  const Fitting padding(DType::float32, {"N", "3", "H", "W"}, {.threads = 1, .fit = "multiple:32", .tiled = true});
  EXPECT_EQ(padding.fitter.place(padding.input, {side - 5, side - 5, 3}).shape, (Shape{1, 3, side, side}));
  EXPECT_THROW(padding.fitter.place(padding.input, {side + 1, 1, 3}), ShapeError);

  WatchedPicture picture;
  Tensor corner(DType::float32, {1, 3, 8, 8});
  padding.fitter.sliced(padding.input, picture.of_size(side - 5, side - 5)).read({0, 0, side - 8, side - 8}, corner);
  EXPECT_EQ(picture.total, 3 * 3 * 3);
  EXPECT_THROW(padding.fitter.sliced(padding.input, picture.of_size(1, side + 1)), ShapeError);

  const Fitting untiled(DType::float32, {"N", "3", "H", "W"}, {.threads = 1, .fit = "multiple:32"});
  EXPECT_THROW(untiled.fitter.place(untiled.input, {20000, 20000, 3}), ShapeError);
}

TEST(SlicedFit, ATiledEngineFitsAPictureThatIsLargeForItsLimit) {
  Options options{.threads = 2, .fit = "multiple:64,letterbox:50", .resample = "pillow:bicubic"};
  const Fitting whole(DType::float32, {"N", "1", "H", "W"}, options);
  options.tiled = true;
  options.memory_limit = 1 << 20;
  const Fitting tiled(DType::float32, {"N", "1", "H", "W"}, options);
  const Tensor pictures = noisy_picture(DType::uint8, {2, 700, 900, 3});
  EXPECT_TRUE(have_the_same_bits(tiled.fitter.fit(tiled.input, pictures), whole.fitter.fit(whole.input, pictures)));
}

}  // namespace
}  // namespace anysize::test
