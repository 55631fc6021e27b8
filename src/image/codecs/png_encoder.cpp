#include <png.h>

#include <array>
#include <cstdio>
#include <exception>
#include <new>

#include "base/array_views.h"
#include "image/codecs/codecs.h"
#include "image/codecs/encoders.h"
#include "image/pixels.h"

namespace anysize::image {
namespace {

class PngEncoder {
 public:
  explicit PngEncoder(const std::function<void(Bytes)>& append)
      : append_(append),
        state_(png_create_write_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(state_)) {}
  PngEncoder(const PngEncoder&) = delete;
  PngEncoder& operator=(const PngEncoder&) = delete;
  ~PngEncoder() { png_destroy_write_struct(&state_, &info_); }

  void encode(const SlicedArray& picture, const Progress& progress) {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] { write_header(picture.shape); });
    constexpr int64_t band_bytes = 1 << 20;
    const Slabs bands(picture.shape, band_bytes, /*whole_axes=*/2);
    for (int64_t i = 0; i < bands.count(); ++i) {
      const Tensor band = read_piece(picture, bands[i].start, bands[i].shape);
      const Pixels pixels = pixels_of(band);
      call([&] {
        for (int64_t y = 0; y < pixels.size.height; ++y) png_write_row(state_, pixels.row(y));
      });
      if (progress) progress(static_cast<double>(i + 1) / static_cast<double>(bands.count()));
    }
    call([&] { png_write_end(state_, info_); });
  }

 private:
  static PngEncoder& of(png_structp state) { return *static_cast<PngEncoder*>(png_get_error_ptr(state)); }

  [[noreturn]] static void give_up(png_structp state, png_const_charp cause) {
    std::snprintf(of(state).cause_.data(), of(state).cause_.size(), "%s", cause);
    std::longjmp(of(state).escape_, 1);
  }

  static void write(png_structp state, png_bytep bytes, std::size_t count) {
    try {
      return of(state).append_(std::as_bytes(std::span(bytes, count)));
    } catch (...) {
      of(state).thrown_ = std::current_exception();
    }
    give_up(state, "");
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (completes(escape_, calls)) return;
    if (thrown_) std::rethrow_exception(thrown_);
    fail<Error>("cannot encode a PNG picture: {}", cause_.data());
  }

  void write_header(const Shape& shape) {
    const int colours = shape[2] == 1 ? PNG_COLOR_TYPE_GRAY : shape[2] == 3 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_RGBA;
    png_set_write_fn(state_, this, write, [](png_structp) {});
    png_set_user_limits(state_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(state_, info_, shape[1], shape[0], 8, colours, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE,
                 PNG_FILTER_TYPE_BASE);
    png_set_sRGB(state_, info_, PNG_sRGB_INTENT_PERCEPTUAL);
    // libpng's own choice for speed.
    png_set_filter(state_, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_compression_level(state_, 3);
    png_set_compression_buffer_size(state_, 64 << 10);
    png_write_info(state_, info_);
  }

  const std::function<void(Bytes)>& append_;
  std::jmp_buf escape_{};
  std::array<char, 200> cause_{};
  std::exception_ptr thrown_;
  png_structp state_;
  png_infop info_;
};

}  // namespace

void encode_png(const SlicedArray& picture, const std::function<void(Bytes)>& append, const Progress& progress) {
  PngEncoder(append).encode(picture, progress);
}

}  // namespace anysize::image
