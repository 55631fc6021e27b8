// Takes a whole TIFF picture through a limited amount of memory: a few strips or tiles at a time, or if a single strip
// is too large for that, a few rows at a time.
#include <algorithm>
#include <deque>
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
    limits.expect_memory(goes_by_rows_ ? reader_.planes() * codec_memory + size.width * memory_per_pixel() : by_blocks,
                         fmt::format("is a TIFF picture in blocks of {}", describe(block)), "save it in small tiles");
  }

  void decode(const SlicedArray& to, const Progress& progress) override {
    goes_by_rows_ ? decode_by_rows(to, progress) : decode_by_blocks(to, progress);
  }

 private:
  static constexpr int64_t memory_per_step = 4 << 20;
  /// About what one plane takes: its codec's tables and window, and the pages of the file around its place.
  static constexpr int64_t codec_memory = 1 << 20;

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

  void decode_by_rows(const SlicedArray& to, const Progress& progress) const {
    const std::shared_ptr<const std::byte> mapping = file_.map();
    const Bytes mapped(mapping.get(), file_.size);
    // A reader keeps its place in one strip only.
    std::deque<TiffReader> planes;
    while (ssize(planes) < reader_.planes()) planes.emplace_back(file_, mapped);

    const Size size = reader_.size();
    const Slabs bands({size.height, size.width}, memory_per_step / memory_per_pixel(), /*whole_axes=*/1);
    for (int64_t i = 0; i < bands.count(); ++i) {
      const auto [start, shape] = bands[i];
      const Tensor samples(reader_.samples().dtype, {shape[0], size.width, per_pixel()});
      for (int64_t plane = 0; plane < ssize(planes); ++plane) {
        for (int64_t y = 0; y < shape[0]; ++y) planes[plane].read_row(start[0] + y, plane, pixels_of(samples).at(y, 0));
        os::release_pages(mapped);
      }
      to.write({start[0], 0, 0}, reader_.samples().to_picture(samples));
      progress(static_cast<double>(i + 1) / static_cast<double>(bands.count()));
    }
  }

  ByteSource file_;
  TiffReader reader_;
  bool goes_by_rows_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(ByteSource file, const StreamLimits& limits) {
  return std::make_unique<TiffDecoder>(std::move(file), limits);
}

}  // namespace anysize::image
