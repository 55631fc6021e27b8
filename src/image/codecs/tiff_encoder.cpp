#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <vector>

#include "base/array_views.h"
#include "base/dtype.h"
#include "image/codecs/encoders.h"
#include "image/codecs/geo_tags.h"
#include "image/codecs/tiff_file.h"
#include "image/size.h"

namespace anysize::image {
namespace {

class TiffEncoder {
 public:
  TiffEncoder(const SlicedArray& picture, AtomicFile& file) : picture_(picture), file_(file) {
    const auto size = [](thandle_t encoder) { return toff_t{static_cast<TiffEncoder*>(encoder)->file_.size()}; };
    const auto ignore = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
    handle_.reset(open_tiff_handle(
        "w8", this, {.write = write, .seek = seek, .size = size, .error = note_error, .warning = ignore}));
    expect(handle_ != nullptr);
    // Sides are multiples of 16. Tiles are smaller for a small picture, and for one of very many channels.
    const auto is_too_large = [&] { return side_ * side_ * pixel_bytes() > window_bytes / 2; };
    while (side_ > 16 && (side_ / 2 >= std::max(picture.shape[0], picture.shape[1]) || is_too_large())) side_ /= 2;
  }

  void encode(const TiffOptions& options) {
    describe_samples(!options.palette.empty());
    describe_colours(options.palette);
    expect(write_geo_tags(handle_.get(), options.geo_tags));

    const Shape& shape = picture_.shape;
    const Slabs windows({ceil_div(shape[0], side_), ceil_div(shape[1], side_)},
                        window_bytes / (side_ * side_ * pixel_bytes()));
    for (int64_t i = 0; i < windows.count(); ++i) {
      const auto [first, tiles] = windows[i];
      const Shape start{first[0] * side_, first[1] * side_, 0};
      const Shape window{std::min(tiles[0] * side_, shape[0] - start[0]),
                         std::min(tiles[1] * side_, shape[1] - start[1]), shape[2]};
      write_tiles(start[0], start[1], read_piece(picture_, start, window));
      if (options.progress) options.progress(static_cast<double>(i + 1) / static_cast<double>(windows.count()));
    }
    expect(TIFFWriteDirectory(handle_.get()) != 0);
  }

 private:
  static constexpr int64_t window_bytes = 2 << 20;

  static tmsize_t write(thandle_t encoder, void* bytes, tmsize_t count) {
    auto& self = *static_cast<TiffEncoder*>(encoder);
    try {
      self.file_.write(self.position_, Bytes(static_cast<const std::byte*>(bytes), count));
    } catch (...) {
      self.thrown_ = std::current_exception();
      return -1;
    }
    self.position_ += count;
    return count;
  }

  static toff_t seek(thandle_t encoder, toff_t offset, int whence) {
    auto& self = *static_cast<TiffEncoder*>(encoder);
    return self.position_ = offset + (whence == SEEK_CUR ? self.position_ : whence == SEEK_END ? self.file_.size() : 0);
  }

  static int note_error(TIFF* /*handle*/, void* encoder, const char* /*module*/, const char* format,
                        va_list arguments) {
    auto& cause = static_cast<TiffEncoder*>(encoder)->cause_;
    std::vsnprintf(cause.data(), cause.size(), format, arguments);
    return 1;
  }

  void expect(bool succeeded) const {
    if (thrown_) std::rethrow_exception(thrown_);
    if (!succeeded) fail<Error>("cannot encode a TIFF picture: {}", cause_.data());
  }

  void set(std::uint32_t tag, int64_t value) { expect(TIFFSetField(handle_.get(), tag, static_cast<int>(value)) != 0); }

  int64_t pixel_bytes() const { return picture_.shape[2] * static_cast<int64_t>(size_of(picture_.dtype)); }

  void describe_samples(bool are_classes) {
    const DType dtype = picture_.dtype;
    set(TIFFTAG_IMAGELENGTH, picture_.shape[0]);
    set(TIFFTAG_IMAGEWIDTH, picture_.shape[1]);
    set(TIFFTAG_TILELENGTH, side_);
    set(TIFFTAG_TILEWIDTH, side_);
    set(TIFFTAG_SAMPLESPERPIXEL, picture_.shape[2]);
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_BITSPERSAMPLE, 8 * static_cast<int64_t>(size_of(dtype)));
    set(TIFFTAG_SAMPLEFORMAT, is_float(dtype)      ? SAMPLEFORMAT_IEEEFP
                              : is_unsigned(dtype) ? SAMPLEFORMAT_UINT
                                                   : SAMPLEFORMAT_INT);
    // A network's floats hardly compress, and trying would take longer than many networks do.
    if (is_float(dtype)) return;
    set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    set(TIFFTAG_ZIPQUALITY, 1);
    if (!are_classes && size_of(dtype) <= 2) set(TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
  }

  void describe_colours(std::span<const std::array<std::uint8_t, 3>> palette) {
    const int64_t channels = picture_.shape[2];
    const bool is_rgb = channels == 3 && (picture_.dtype == DType::uint8 || picture_.dtype == DType::uint16);
    set(TIFFTAG_PHOTOMETRIC, is_rgb ? PHOTOMETRIC_RGB : palette.empty() ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_PALETTE);
    if (!is_rgb && channels > 1) {
      const std::vector<std::uint16_t> bands(channels - 1, EXTRASAMPLE_UNSPECIFIED);
      expect(TIFFSetField(handle_.get(), TIFFTAG_EXTRASAMPLES, static_cast<int>(bands.size()), bands.data()) != 0);
    }
    if (palette.empty()) return;
    std::array<std::array<std::uint16_t, 256>, 3> levels{};
    for (std::size_t i = 0; i < palette.size(); ++i) {
      for (int c = 0; c < 3; ++c) levels[c][i] = palette[i][c] * 257;
    }
    expect(TIFFSetField(handle_.get(), TIFFTAG_COLORMAP, levels[0].data(), levels[1].data(), levels[2].data()) != 0);
  }

  void write_tiles(int64_t top, int64_t left, const Tensor& window) {
    const int64_t height = window.shape()[0];
    const int64_t row_bytes = window.shape()[1] * pixel_bytes();
    const int64_t tile_row_bytes = side_ * pixel_bytes();
    for (int64_t y = 0; y < height; y += side_) {
      for (int64_t x = 0; x < window.shape()[1]; x += side_) {
        const auto* from = static_cast<const std::byte*>(window.data()) + y * row_bytes + x * pixel_bytes();
        const int64_t filled = std::min(tile_row_bytes, row_bytes - x * pixel_bytes());
        tile_.assign(side_ * tile_row_bytes, {});
        for (int64_t row = 0; row < std::min(side_, height - y); ++row)
          std::copy_n(from + row * row_bytes, filled, &tile_[row * tile_row_bytes]);
        const std::uint32_t index = TIFFComputeTile(handle_.get(), left + x, top + y, 0, 0);
        expect(TIFFWriteEncodedTile(handle_.get(), index, tile_.data(), ssize(tile_)) >= 0);
      }
    }
  }

  const SlicedArray& picture_;
  AtomicFile& file_;
  int64_t side_ = 256;
  std::vector<std::byte> tile_;
  std::size_t position_ = 0;
  std::array<char, 200> cause_{};
  std::exception_ptr thrown_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

}  // namespace

void encode_tiff(const SlicedArray& picture, const TiffOptions& options, AtomicFile& file) {
  TiffEncoder(picture, file).encode(options);
}

}  // namespace anysize::image
