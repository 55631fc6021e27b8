// Picture files. A picture is a tensor of height x width x channels, which are grey, RGB, RGBA or any other bands:
//
//   const auto engine = anysize::Engine::load("model.onnx", {.fit = "letterbox"});
//   const auto outputs = engine.run({{"input", anysize::read_picture("photo.jpg")}});
//
// A picture that is too large to hold is a sliced array of the same shape:
//
//   const auto engine = anysize::Engine::load("model.onnx", {.fit = "none", .tiled = true});
//   const anysize::SlicedArray slide = anysize::PictureReader("slide.tif", engine.options()).decode();
//   const auto mask = anysize::scratch_array(anysize::DType::float32, {1, 2, slide.shape[0], slide.shape[1]});
//   engine.run({}, {.sliced_inputs = {{"input", slide}}, .sliced_out = {{"mask", mask}}});
//   anysize::write_tiff("mask.tif", mask, {.channels_first = true, .geo_tags = anysize::read_geo_tags("slide.tif")});
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "anysize/error.h"
#include "anysize/options.h"
#include "anysize/sliced_array.h"
#include "anysize/tensor.h"

#pragma GCC visibility push(default)
namespace anysize {

/// An option has a value that it never takes, such as a fit that does not parse.
class NotationError : public Error {
 public:
  using Error::Error;
};

/// Where a fit puts a picture. A point of the picture lies at `point * scale + offset` in the model's input.
struct Placement {
  /// Of the model's input.
  Shape shape;
  /// x, then y.
  std::array<double, 2> scale{1, 1};
  std::array<double, 2> offset{0, 0};
};

enum class PictureDepth {
  /// uint8. 16-bit samples keep their top 8 bits. Floats must run from 0 to 1.
  eight_bits,
  /// uint8, uint16 or float32, whichever holds the file's samples.
  full,
};

/// Reads a JPEG, PNG, TIFF, WebP or BMP file, told apart by content, and turns it upright as its orientation tag says.
/// It is uint8 unless `depth` asks for more. A file that is damaged, or has over 2^28 pixels, is an Error that says so.
Tensor read_picture(const std::string& path);
Tensor read_picture(const std::string& path, PictureDepth depth);

/// The same, from the content of such a file.
Tensor decode_picture(std::span<const std::byte> file);
Tensor decode_picture(std::span<const std::byte> file, PictureDepth depth);

/// On failure, a file already at `path` is left as it was.
void write_png(const std::string& path, const Tensor& picture);

// In the rest, `progress` is told what share of the work is done, from 0 to 1. What it throws ends the work.

/// Reads the files that `read_picture` does, with the same result at full depth, but of any number of pixels.
class PictureReader {
 public:
  /// Reads the file's header, and claims the room for its pixels in `options.scratch`. A file that cannot be decoded
  /// within `options.memory_limit`, or 1 GiB if there is none, is an Error. The other options are not used.
  explicit PictureReader(const std::string& path, const Options& options = {});

  DType dtype() const;
  const Shape& shape() const;

  /// Decodes the file, the first time. The array needs next to no memory, and may outlive the reader.
  SlicedArray decode(const std::function<void(double done)>& progress = {});

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The tags by which a GeoTIFF file says where on Earth its pixels lie. Those that it lacks are empty.
struct GeoTags {
  std::vector<double> pixel_scale;
  std::vector<double> tie_points;
  std::vector<double> transformation;
  std::vector<std::uint16_t> key_directory;
  std::vector<double> double_parameters;
  std::string ascii_parameters;
};

/// A file's tags, for a picture in which each point of the file's upright one lies at `point * scale + offset`.
/// Other kinds of file have none.
GeoTags read_geo_tags(const std::string& path, const Placement& placement = {});

struct TiffOptions {
  /// Whether the array is CxHxW or 1xCxHxW, as most outputs are, in place of HxWxC.
  bool channels_first = false;
  GeoTags geo_tags;
  /// For one channel of uint8: the red, green and blue in which to show each value.
  std::vector<std::array<std::uint8_t, 3>> palette;
  std::function<void(double done)> progress;
};

// These two read the picture a few MiB at a time. On failure, a file already at `path` is left as it was.

/// A tiled BigTIFF file of any number of channels, in any type but bool and bfloat16. Integers are compressed.
void write_tiff(const std::string& path, const SlicedArray& picture, const TiffOptions& options = {});
void write_png(const std::string& path, const SlicedArray& picture, const std::function<void(double done)>& progress);

}  // namespace anysize
#pragma GCC visibility pop
