// Takes a whole TIFF picture through a limited amount of memory: a few strips or tiles at a time, or if a single strip
// is too large for that, a few rows at a time.
#include <algorithm>
#include <optional>
#include <utility>

#include "base/array_views.h"
#include "base/os.h"
#include "image/codecs/codecs.h"
#include "image/codecs/tiff_reader.h"
#include "image/pixels.h"

namespace anysize::image {
namespace {

class TiffDecoder : public Decoder {
 public:
  TiffDecoder(ByteSource file, const StreamLimits& limits) : file_(std::move(file)), reader_(file_) {
    const Size size = reader_.size();
    const Size block = reader_.block_size();
    check_sides<Error>(size, "is a TIFF picture of");
    check_sides<Error>(block, "is a TIFF picture in tiles of");
    const Tensor empty = reader_.empty_picture();
    stored_ = {empty.dtype(), {size.height, size.width, empty.shape()[2]}, reader_.orientation()};

    const std::size_t encoded = reader_.check_blocks();
    const bool is_within_limits = block.height * block.width <= std::min(most_pixels, most_samples / per_pixel());
    const std::size_t by_blocks = encoded + block.height * block.width * memory_per_pixel();
    goes_by_rows_ = reader_.decodes_by_rows() && block.height > 1 && (by_blocks > limits.memory || !is_within_limits);
    if (!goes_by_rows_) check_limits<Error>(block, "is a TIFF picture in blocks of", per_pixel());
    limits.expect_memory(goes_by_rows_ ? size.width * memory_per_pixel() : by_blocks,
                         fmt::format("is a TIFF picture in blocks of {}", describe(block)), "save it in small tiles");
    if (goes_by_rows_ && reader_.planes() > 1) {
      const Shape shape{reader_.planes(), size.height, size.width};
      not_about_the_file([&] { planes_ = scratch_array(reader_.samples().dtype, shape, limits.scratch); });
    }
  }

  void decode(const SlicedArray& to, const Progress& progress) override {
    if (!goes_by_rows_) return decode_by_blocks(to, progress);
    if (planes_) return decode_by_planes(to, progress);
    decode_plane_by_rows(0, [&](int64_t top, const Tensor& band) {
      to.write({top, 0, 0}, reader_.samples().to_picture(band));
      progress(static_cast<double>(top) / static_cast<double>(reader_.size().height));
    });
  }

 private:
  static constexpr int64_t memory_per_step = 4 << 20;

  int64_t per_pixel() const { return reader_.samples().per_pixel; }

  /// Samples are decoded, unpacked, converted to the picture's type, and then to its colours.
  int64_t memory_per_pixel() const {
    return per_pixel() * (2 * size_of(reader_.samples().dtype) + size_of(stored_.dtype)) +
           stored_.shape[2] * size_of(stored_.dtype);
  }

  void decode_by_blocks(const SlicedArray& to, const Progress& progress) {
    const Size size = reader_.size();
    const Size block = reader_.block_size();
    const Slabs windows({ceil_div(size.height, block.height), ceil_div(size.width, block.width)},
                        memory_per_step / (block.height * block.width * memory_per_pixel()));
    for (int64_t i = 0; i < windows.count(); ++i) {
      const auto [first, blocks] = windows[i];
      const int64_t top = first[0] * block.height;
      const int64_t left = first[1] * block.width;
      const Size window{std::min(blocks[0] * block.height, size.height - top),
                        std::min(blocks[1] * block.width, size.width - left)};
      to.write({top, left, 0}, reader_.read(top, left, window));
      progress(static_cast<double>(i + 1) / static_cast<double>(windows.count()));
    }
  }

  Slabs bands_of_rows() const {
    return {{reader_.size().height, reader_.size().width}, memory_per_step / memory_per_pixel(), /*whole_axes=*/1};
  }

  /// Each band is of unpacked samples.
  void decode_plane_by_rows(int64_t plane, const std::function<void(int64_t top, const Tensor& band)>& take) const {
    const std::shared_ptr<const std::byte> mapping = file_.map();
    const Bytes mapped(mapping.get(), file_.size);
    TiffReader rows(file_, mapped);
    const Slabs bands = bands_of_rows();
    for (int64_t i = 0; i < bands.count(); ++i) {
      const auto [start, shape] = bands[i];
      const Tensor band(rows.samples().dtype, {shape[0], shape[1], per_pixel() / rows.planes()});
      for (int64_t y = 0; y < shape[0]; ++y) rows.read_row(start[0] + y, plane, pixels_of(band).at(y, 0));
      os::release_pages(mapped);
      take(start[0], band);
    }
  }

  /// One after another, since taking them side by side would need a codec's memory for each.
  void decode_by_planes(const SlicedArray& to, const Progress& progress) const {
    const Size size = reader_.size();
    const auto show = [&](int64_t step, int64_t row) {
      progress(static_cast<double>(step * size.height + row) /
               static_cast<double>((reader_.planes() + 1) * size.height));
    };
    for (int64_t plane = 0; plane < reader_.planes(); ++plane) {
      decode_plane_by_rows(plane, [&](int64_t top, const Tensor& band) {
        not_about_the_file([&] { planes_->write({plane, top, 0}, band.reshaped({1, band.shape()[0], size.width})); });
        show(plane, top);
      });
    }
    const SlicedArray interleaved = transposed(*planes_, {1, 2, 0});
    const Slabs bands = bands_of_rows();
    for (int64_t i = 0; i < bands.count(); ++i) {
      const Shape start{bands[i].start[0], 0, 0};
      Tensor band(interleaved.dtype, {bands[i].shape[0], size.width, per_pixel()});
      not_about_the_file([&] { interleaved.read(start, band); });
      to.write(start, reader_.samples().to_picture(band));
      show(reader_.planes(), start[0]);
    }
  }

  ByteSource file_;
  TiffReader reader_;
  bool goes_by_rows_ = false;
  /// Planes x height x width, where those are decoded by rows.
  std::optional<SlicedArray> planes_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(ByteSource file, const StreamLimits& limits) {
  return std::make_unique<TiffDecoder>(std::move(file), limits);
}

}  // namespace anysize::image
