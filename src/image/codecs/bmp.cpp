// BMP as Windows and OS/2 define it: a header, a palette or a bit mask for each channel, and rows from the bottom up.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <vector>

#include "image/codecs/codecs.h"
#include "image/pixels.h"

namespace anysize::image {
namespace {

class BmpDecoder {
 public:
  /// It reads only the header.
  explicit BmpDecoder(Bytes file) : file_(file), header_size_(field(file_header_size, 4)) {
    const bool is_core = header_size_ == core_header_size;
    if (!is_core && (header_size_ < info_header_size || header_size_ > newest_header_size))
      damaged("its header is of no known kind");
    const int64_t height = is_core ? field(20, 2) : int64_t{static_cast<std::int32_t>(field(22, 4))};
    size_ = {std::abs(height), field(18, is_core ? 2 : 4)};
    is_top_down_ = height < 0;
    bits_ = field(is_core ? 24 : 28, 2);
    compression_ = is_core ? Compression::none : Compression{field(30, 4)};
    if (size_.height == 0 || size_.width == 0) damaged("it has no pixels");
    check_limits<Error>(size_, "is a BMP picture of");
    check_kind();
  }

  Size size() const { return size_; }

  Tensor decode() {
    if (field(10, 4) > file_.size()) fail_as_cut_short("BMP");
    if (field(10, 4) < file_header_size + header_size_) damaged("its pixels start inside its header");
    data_ = file_.subspan(field(10, 4));
    check_length();
    return bits_ <= 8 ? decode_indexed() : decode_masked();
  }

 private:
  enum class Compression : std::uint32_t { none, rle8, rle4, masks, jpeg, png, masks_with_alpha };
  using Colour = std::array<std::uint8_t, 3>;

  static constexpr std::size_t file_header_size = 14;
  static constexpr std::size_t core_header_size = 12;
  static constexpr std::size_t info_header_size = 40;
  static constexpr std::size_t newest_header_size = 124;

  [[noreturn]] static void damaged(std::string_view cause) {
    fail<Error>("is a BMP picture that is damaged: {}", cause);
  }

  static std::uint32_t expect_number(Bytes bytes, std::size_t at, std::size_t size) {
    if (at + size > bytes.size()) fail_as_cut_short("BMP");
    return number_at(bytes, at, size);
  }

  std::uint32_t field(std::size_t at, std::size_t size) const { return expect_number(file_, at, size); }

  bool has_runs() const { return compression_ == Compression::rle8 || compression_ == Compression::rle4; }
  bool has_masks() const { return compression_ == Compression::masks || compression_ == Compression::masks_with_alpha; }
  int64_t stride() const { return ceil_div(size_.width * bits_, 32) * 4; }
  /// Which row of the picture is the nth in the file.
  int64_t row_of(int64_t n) const { return is_top_down_ ? n : size_.height - 1 - n; }

  void check_kind() const {
    const bool is_known = has_runs()    ? bits_ == (compression_ == Compression::rle8 ? 8 : 4)
                          : has_masks() ? bits_ == 16 || bits_ == 32
                                        : compression_ == Compression::none && bits_ <= 32 &&
                                              (bits_ == 24 || std::has_single_bit<std::uint32_t>(bits_));
    if (is_known) return;
    fail<Error>("is a BMP picture of {} bits with compression {}, which cannot be read. Convert it to PNG", bits_,
                static_cast<std::uint32_t>(compression_));
  }

  void check_length() const {
    // Two bytes make a run of up to 255 pixels. Skipping takes less, and is believed up to 16 million pixels.
    const int64_t least = has_runs() ? (size_.height * size_.width - (1 << 24)) / 128
                                     : stride() * (size_.height - 1) + ceil_div(size_.width * bits_, 8);
    if (ssize(data_) < least) fail_as_hollow("BMP", data_.size(), size_);
  }

  /// The index of pixel `x`, among packed ones that start at byte `start`.
  std::uint8_t index_at(std::size_t start, int64_t x) const {
    return expect_number(data_, start + x * bits_ / 8, 1) >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1);
  }

  /// Pixels that the codes skip keep index 0.
  void expand_runs(const Pixels& indices) const {
    constexpr std::uint32_t end_of_row = 0, end_of_picture = 1, skip = 2;
    int64_t x = 0;
    std::size_t at = 0;
    for (int64_t n = 0; n < size_.height;) {
      const auto put = [&](std::uint8_t index) {
        // Some writers also encode a row's padding.
        if (x < size_.width) indices.row(row_of(n))[x] = index;
        ++x;
      };
      const std::uint32_t run = expect_number(data_, at++, 1);
      const std::uint32_t code = expect_number(data_, at++, 1);
      if (run > 0) {
        for (int64_t i = 0; i < run; ++i) put(index_at(at - 1, i % (8 / bits_)));
      } else if (code == end_of_row) {
        x = 0;
        ++n;
      } else if (code == end_of_picture) {
        return;
      } else if (code == skip) {
        x += expect_number(data_, at++, 1);
        n += expect_number(data_, at++, 1);
      } else {
        for (int64_t i = 0; i < code; ++i) put(index_at(at, i));
        at += ceil_div(code * bits_, 16) * 2;
      }
      if (x > stride() * 8 / bits_ + 1) damaged("a run goes past the end of its row");
    }
  }

  std::vector<Colour> read_palette() const {
    const std::size_t entry_size = header_size_ == core_header_size ? 3 : 4;
    const std::size_t start = file_header_size + header_size_;
    const std::size_t room = (file_.size() - data_.size() - start) / entry_size;
    std::vector<Colour> palette(std::min(room, std::size_t{1} << bits_));
    for (std::size_t i = 0; i < palette.size(); ++i) {
      for (std::size_t c = 0; c < 3; ++c) palette[i][c] = field(start + i * entry_size + 2 - c, 1);
    }
    return palette;
  }

  Tensor decode_indexed() const {
    Tensor indices(DType::uint8, {size_.height, size_.width, 1});
    const Pixels rows = pixels_of(indices);
    if (has_runs()) expand_runs(rows);
    for (int64_t n = 0; !has_runs() && n < size_.height; ++n) {
      for (int64_t x = 0; x < size_.width; ++x) rows.row(row_of(n))[x] = index_at(n * stride(), x);
    }

    // The format has no grey but through a palette.
    const std::vector<Colour> palette = read_palette();
    const bool is_grey = std::ranges::all_of(palette, [](Colour c) { return c[0] == c[1] && c[1] == c[2]; });
    const int64_t channels = is_grey ? 1 : 3;
    Tensor picture(DType::uint8, {size_.height, size_.width, channels});
    std::uint8_t* next = picture.values<std::uint8_t>().data();
    for (const std::uint8_t index : indices.values<std::uint8_t>()) {
      if (index >= palette.size()) damaged("a pixel's colour is not in its palette");
      next = std::copy_n(palette[index].begin(), channels, next);
    }
    return picture;
  }

  /// For red, green, blue and perhaps alpha.
  std::vector<std::uint32_t> read_masks() const {
    if (!has_masks() && bits_ == 16) return {0x7c00, 0x3e0, 0x1f};
    std::vector<std::uint32_t> masks{0xff0000, 0xff00, 0xff, bits_ == 32 ? 0xff000000 : 0};
    if (has_masks()) {
      const bool has_alpha = compression_ == Compression::masks_with_alpha || header_size_ >= info_header_size + 16;
      for (std::size_t c = 0; c < 4; ++c)
        masks[c] = c < 3 || has_alpha ? field(file_header_size + info_header_size + 4 * c, 4) : 0;
    }
    if (std::count(masks.begin(), masks.end() - 1, 0) > 0) damaged("a colour has no bits");
    // Writers that have no alpha leave its bits at zero, which does not mean that nothing is visible.
    bool uses_alpha = false;
    for (int64_t n = 0; masks.back() != 0 && !uses_alpha && n < size_.height; ++n) {
      for (int64_t x = 0; x < size_.width; ++x) uses_alpha |= (pixel_at(n, x) & masks.back()) != 0;
    }
    if (!uses_alpha) masks.pop_back();
    return masks;
  }

  std::uint32_t pixel_at(int64_t n, int64_t x) const {
    return number_at(data_, n * stride() + x * bits_ / 8, bits_ / 8);
  }

  Tensor decode_masked() const {
    const std::vector<std::uint32_t> masks = read_masks();
    Tensor picture(DType::uint8, {size_.height, size_.width, ssize(masks)});
    const Pixels rows = pixels_of(picture);
    for (int64_t n = 0; n < size_.height; ++n) {
      std::uint8_t* next = rows.row(row_of(n));
      for (int64_t x = 0; x < size_.width; ++x) {
        const std::uint32_t pixel = pixel_at(n, x);
        for (const std::uint32_t mask : masks) {
          const int shift = std::countr_zero(mask);
          const std::uint64_t value = (pixel & mask) >> shift;
          *next++ = mask >> shift == 255 ? value : value * 255 / (mask >> shift);
        }
      }
    }
    return picture;
  }

  Bytes file_;
  std::size_t header_size_;
  Size size_;
  bool is_top_down_ = false;
  int64_t bits_ = 0;
  Compression compression_ = Compression::none;
  /// From the first row to the end of the file.
  Bytes data_;
};

}  // namespace

Size size_of_bmp(Bytes start) { return BmpDecoder(start).size(); }

Tensor decode_bmp(Bytes file) { return BmpDecoder(file).decode(); }

}  // namespace anysize::image
