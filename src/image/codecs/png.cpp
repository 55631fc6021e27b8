#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <new>
#include <utility>
#include <vector>

#include "image/codecs/codecs.h"
#include "image/codecs/orientation.h"

namespace anysize::image {
namespace {

/// The most bytes that one byte of a deflate stream can stand for.
constexpr std::size_t best_compression = 1032;

/// The tag may follow the pixels, where libpng would find it only after decoding them. Damage is left to libpng.
int png_orientation(const ByteSource& file) {
  constexpr std::size_t signature = 8;
  constexpr std::size_t checksum = 4;
  constexpr std::size_t longest_exif = 8 << 20;
  // A chunk starts with its length and a name of four letters.
  std::array<std::byte, 8> header{};
  for (std::size_t at = signature; at + header.size() <= file.size && file.read(at, header);) {
    const std::size_t length = number_at(header, 0, 4, /*big_endian=*/true);
    at += header.size();
    if (text_of(header).ends_with("IEND") || at + length > file.size) break;
    if (text_of(header).ends_with("eXIf")) {
      std::vector<std::byte> exif(std::min(length, longest_exif));
      return file.read(at, exif) ? exif_orientation(exif) : 1;
    }
    at += length + checksum;
  }
  return 1;
}

class PngDecoder : public Decoder {
 public:
  explicit PngDecoder(ByteSource file)
      : file_(std::move(file)),
        state_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, ignore_warning)),
        info_(png_create_info_struct(state_)) {}
  ~PngDecoder() override { png_destroy_read_struct(&state_, &info_, nullptr); }

  /// With no `limits`, the picture is to be held whole.
  void read_header(const StreamLimits* limits) {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] { read_info(); });
    const Size size{png_get_image_height(state_, info_), png_get_image_width(state_, info_)};
    limits == nullptr ? check_limits_or_advise(size, "is a PNG picture of")
                      : check_sides<Error>(size, "is a PNG picture of");
    if (png_get_rowbytes(state_, info_) * size.height / best_compression > unread()) {
      fail_as_hollow("PNG", unread(), size);
    }
    call([&] { passes_ = set_conversions(); });
    stored_ = {png_get_bit_depth(state_, info_) == 16 ? DType::uint16 : DType::uint8,
               {size.height, size.width, png_get_channels(state_, info_)},
               png_orientation(file_)};
  }

  void decode(const SlicedArray& to, const Progress& progress) override {
    const auto decode_row = [&](void* row) {
      call([&] { png_read_row(state_, static_cast<png_bytep>(row), nullptr); });
    };
    decode_rows(to, decode_row, progress, passes_);
  }

 private:
  [[noreturn]] static void give_up(png_structp state, png_const_charp cause) {
    auto& decoder = *static_cast<PngDecoder*>(png_get_error_ptr(state));
    std::snprintf(decoder.cause_.data(), decoder.cause_.size(), "%s", cause);
    std::longjmp(decoder.escape_, 1);
  }

  static void ignore_warning(png_structp /*state*/, png_const_charp /*warning*/) {}

  static void read(png_structp state, png_bytep to, std::size_t count) {
    auto& decoder = *static_cast<PngDecoder*>(png_get_io_ptr(state));
    decoder.ran_out_ = count > decoder.unread() ||
                       !decoder.file_.read(decoder.position_, std::as_writable_bytes(std::span(to, count)));
    if (decoder.ran_out_) give_up(state, "");
    decoder.position_ += count;
  }

  std::size_t unread() const { return file_.size - position_; }

  template <class Calls>
  void call(const Calls& calls) {
    if (completes(escape_, calls)) return;
    if (ran_out_) fail_as_cut_short("PNG");
    fail<Error>("is a PNG picture that is damaged: {}", cause_.data());
  }

  void read_info() {
    png_set_read_fn(state_, this, read);
    png_set_user_limits(state_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Text and colour profiles are of no use here, and may inflate to any size.
    png_set_keep_unknown_chunks(state_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(state_, info_);
  }

  /// Makes every kind come out as grey, RGB or RGBA, in 8 or 16 bits. Returns the number of passes over the rows.
  int set_conversions() {
    png_set_expand(state_);
    if (std::endian::native == std::endian::little) png_set_swap(state_);
    const bool has_alpha = (png_get_color_type(state_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
                           png_get_valid(state_, info_, PNG_INFO_tRNS) != 0;
    if (has_alpha) png_set_gray_to_rgb(state_);
    const int passes = png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);
    return passes;
  }

  std::jmp_buf escape_{};
  std::array<char, 200> cause_{};
  bool ran_out_ = false;
  ByteSource file_;
  std::size_t position_ = 0;
  int passes_ = 1;
  png_structp state_;
  png_infop info_;
};

}  // namespace

Tensor decode_png(Bytes file) {
  PngDecoder decoder(source_of(file));
  decoder.read_header(nullptr);
  return decoder.decode_whole();
}

std::unique_ptr<Decoder> open_png(ByteSource file, const StreamLimits& limits) {
  auto decoder = std::make_unique<PngDecoder>(std::move(file));
  decoder->read_header(&limits);
  return decoder;
}

}  // namespace anysize::image
