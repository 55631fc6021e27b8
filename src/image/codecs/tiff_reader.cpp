#include "image/codecs/tiff_reader.h"

#include <algorithm>
#include <array>
#include <optional>

#include "image/codecs/codecs.h"
#include "image/codecs/orientation.h"
#include "image/pixels.h"

namespace anysize::image {
namespace {

Size size_of_page(const TiffFile& file) {
  return {file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH)};
}

/// Goes to the file's one picture. Other pages may be its mask, or smaller copies such as the levels of a pyramid.
/// Pages that are pictures of their own are refused, since reading the first alone would lose them in silence.
const TiffFile& at_its_picture(TiffFile& file) {
  constexpr tdir_t most_pages_seen = 64;
  std::optional<tdir_t> found;
  Size size;
  tdir_t page = 0;
  do {
    if ((file.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) continue;
    const Size other = size_of_page(file);
    if (!found) {
      found = page;
      size = other;
    } else if (other.height > size.height / 2 + 1 || other.width > size.width / 2 + 1) {
      fail<Error>("is a TIFF file of several pages. Save each page by itself, or if they are bands, all on one page");
    }
  } while (++page < most_pages_seen && TIFFReadDirectory(file.handle()) != 0);
  if (!found) fail<Error>("is a TIFF file that shows only a preview, as a camera's raw file does. Convert it first");
  // Errors in its tags were already passed over when the page was first read.
  if (TIFFSetDirectory(file.handle(), *found) == 0) fail<Error>("is a TIFF picture that is damaged");
  return file;
}

/// The most bytes that one compressed byte can stand for, or 0 where a blank block of any size takes only a few.
int64_t best_ratio(std::uint16_t compression) {
  switch (compression) {
    case COMPRESSION_NONE: return 1;
    case COMPRESSION_PACKBITS: return 64;
    case COMPRESSION_ADOBE_DEFLATE:
    case COMPRESSION_DEFLATE: return 1032;
    case COMPRESSION_LZW: return 4096;
    case COMPRESSION_JPEG:
    case COMPRESSION_LZMA:
    case COMPRESSION_ZSTD: return 32768;
    default: return 0;
  }
}

/// The others are converted by libtiff, to 8 bits.
bool has_plain_colours(std::uint16_t photometric) { return photometric <= PHOTOMETRIC_SEPARATED; }

}  // namespace

TiffReader::TiffReader(ByteSource source, Bytes mapped)
    : file_(std::move(source), mapped),
      samples_(at_its_picture(file_)),
      size_(size_of_page(file_)),
      is_tiled_(TIFFIsTiled(file_.handle()) != 0),
      planes_(file_.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? samples_.per_pixel : 1) {
  block_ = is_tiled_
               ? Size{file_.tag<std::uint32_t>(TIFFTAG_TILELENGTH), file_.tag<std::uint32_t>(TIFFTAG_TILEWIDTH)}
               : Size{std::min<int64_t>(file_.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), size_.height), size_.width};
  if (std::min({size_.height, size_.width, block_.height, block_.width}) == 0)
    fail<Error>("is a TIFF picture that is damaged: it has no pixels");
  if (const auto depth = file_.tag<std::uint32_t>(TIFFTAG_IMAGEDEPTH); depth > 1)
    fail<Error>("is a TIFF volume of {} slices, not a picture", depth);
  const auto compression = file_.tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  if (TIFFIsCODECConfigured(compression) == 0) {
    fail<Error>("is a TIFF picture with compression {}, which libtiff cannot decode. Save it with LZW or Deflate",
                compression);
  }
  if (compression == COMPRESSION_JPEG && samples_.photometric == PHOTOMETRIC_YCBCR && planes_ == 1) {
    TIFFSetField(file_.handle(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    samples_.photometric = PHOTOMETRIC_RGB;
  }
}

int TiffReader::orientation() const { return std::clamp<int>(file_.tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1, 8); }

void TiffReader::for_each_block(int64_t top, int64_t left, Size window,
                                const std::function<void(const Block&)>& visit) const {
  for (int64_t y = top - top % block_.height; y < top + window.height; y += block_.height) {
    for (int64_t x = left - left % block_.width; x < left + window.width; x += block_.width) {
      for (int64_t plane = 0; plane < planes_; ++plane) {
        const std::uint32_t index =
            is_tiled_ ? TIFFComputeTile(file_.handle(), x, y, 0, plane) : TIFFComputeStrip(file_.handle(), y, plane);
        // Tiles are padded at the picture's edges, and the last strip is not.
        visit({index, y, x, plane, is_tiled_ ? block_.height : std::min(block_.height, size_.height - y)});
      }
    }
  }
}

std::size_t TiffReader::checked_length(const Block& block) const {
  TIFF* tiff = file_.handle();
  const std::uint64_t offset = TIFFGetStrileOffset(tiff, block.index);
  const std::uint64_t length = TIFFGetStrileByteCount(tiff, block.index);
  if (offset == 0 || length == 0) {
    fail<Error>("is a TIFF picture that is damaged or sparse: the pixels from row {}, column {} are missing", block.top,
                block.left);
  }
  if (offset > file_.size() || length > file_.size() - offset) fail_as_cut_short("TIFF");
  const std::uint64_t ratio = best_ratio(file_.tag<std::uint16_t>(TIFFTAG_COMPRESSION));
  if (ratio != 0 && length * ratio < (is_tiled_ ? TIFFTileSize64(tiff) : TIFFVStripSize64(tiff, block.rows)))
    fail_as_hollow("TIFF", length, {block.rows, block_.width});
  return length;
}

std::size_t TiffReader::check_blocks() const {
  std::size_t longest = 0;
  for_each_block(0, 0, size_, [&](const Block& block) { longest = std::max(longest, checked_length(block)); });
  return longest;
}

int64_t TiffReader::row_bytes() const {
  return ceil_div(block_.width * (samples_.per_pixel / planes_) * samples_.bits, 8);
}

Tensor TiffReader::empty_picture() const {
  if (!has_plain_colours(samples_.photometric)) return {DType::uint8, {0, 0, 3}};
  return samples_.to_picture({samples_.dtype, {0, 0, samples_.per_pixel}});
}

bool TiffReader::decodes_by_rows() const {
  // These codecs decode a whole strip at its first row, and libtiff reverses the bits of one in a copy.
  constexpr std::array<std::uint16_t, 4> whole_strip_codecs{COMPRESSION_JBIG, COMPRESSION_LERC, COMPRESSION_OJPEG,
                                                            COMPRESSION_WEBP};
  const auto compression = file_.tag<std::uint16_t>(TIFFTAG_COMPRESSION);
  const bool is_fax = compression >= COMPRESSION_CCITTRLE && compression <= COMPRESSION_CCITTFAX4;
  return !is_tiled_ && has_plain_colours(samples_.photometric) &&
         std::ranges::count(whole_strip_codecs, compression) == 0 &&
         (is_fax || file_.tag<std::uint16_t>(TIFFTAG_FILLORDER) != FILLORDER_LSB2MSB);
}

void TiffReader::read_row(int64_t y, int64_t plane, void* samples) {
  row_.resize(std::max<int64_t>(row_bytes(), TIFFScanlineSize(file_.handle())));
  file_.expect([&] { return TIFFReadScanline(file_.handle(), row_.data(), y, plane) == 1; });
  samples_.unpack(row_.data(), 0, size_.width * samples_.per_pixel / planes_, samples, 1);
}

Tensor TiffReader::read(int64_t top, int64_t left, Size window) {
  check_limits<Error>(window, "is a TIFF picture of", samples_.per_pixel);
  check_limits<Error>(block_, "is a TIFF picture in blocks of", samples_.per_pixel);
  // Tiles far wider than a thin picture would all have to be decoded, for a few pixels each.
  const int64_t padded = round_up(window.height, block_.height) * round_up(window.width, block_.width);
  if (padded > 2 * most_samples / samples_.per_pixel)
    fail<Error>("is a TIFF picture of {} in tiles of {}, which are mostly padding", describe(size_), describe(block_));
  for_each_block(top, left, window, [&](const Block& block) { checked_length(block); });
  return has_plain_colours(samples_.photometric) ? samples_.to_picture(read_samples(top, left, window))
                                                 : read_as_rgb(top, left, window);
}

Tensor TiffReader::read_samples(int64_t top, int64_t left, Size window) {
  const int64_t adjacent = samples_.per_pixel / planes_;
  const int64_t row_bytes = this->row_bytes();
  Tensor decoded(DType::uint8, {block_.height, row_bytes});
  Tensor samples(samples_.dtype, {window.height, window.width, samples_.per_pixel});
  const Pixels to = pixels_of(samples);
  for_each_block(top, left, window, [&](const Block& block) {
    file_.expect([&] {
      const auto decode = is_tiled_ ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
      return decode(file_.handle(), block.index, decoded.data(), block.rows * row_bytes) == block.rows * row_bytes;
    });
    const int64_t x = std::max(block.left, left);
    const int64_t width = std::min(block.left + block_.width, left + window.width) - x;
    for (int64_t y = std::max(block.top, top); y < std::min(block.top + block.rows, top + window.height); ++y) {
      const auto* row = static_cast<const std::byte*>(decoded.data()) + (y - block.top) * row_bytes;
      auto* first = static_cast<std::byte*>(to.at(y - top, x - left)) + block.plane * size_of(to.dtype);
      samples_.unpack(row, (x - block.left) * adjacent, width * adjacent, first, planes_);
    }
  });
  return samples;
}

Tensor TiffReader::read_as_rgb(int64_t top, int64_t left, Size window) {
  std::array<char, 1024> cause{};
  TIFFRGBAImage converter{};
  if (TIFFRGBAImageBegin(&converter, file_.handle(), /*stop_on_error=*/1, cause.data()) == 0)
    fail<Error>("is a TIFF picture whose colours cannot be read: {}", cause.data());
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> ender(&converter, TIFFRGBAImageEnd);
  converter.req_orientation = converter.orientation;
  converter.row_offset = static_cast<int>(top);
  converter.col_offset = static_cast<int>(left);
  Tensor packed(DType::uint32, {window.height, window.width});
  const std::span<std::uint32_t> colours = packed.values<std::uint32_t>();
  file_.expect([&] { return TIFFRGBAImageGet(&converter, colours.data(), window.width, window.height) != 0; });

  Tensor picture(DType::uint8, {window.height, window.width, 3});
  std::uint8_t* next = picture.values<std::uint8_t>().data();
  for (const std::uint32_t colour : colours) {
    for (const std::uint32_t level : {TIFFGetR(colour), TIFFGetG(colour), TIFFGetB(colour)}) *next++ = level;
  }
  return picture;
}

Tensor decode_tiff(Bytes file) {
  TiffReader reader(source_of(file));
  check_limits_or_advise(reader.size(), "is a TIFF picture of", reader.samples().per_pixel);
  return turned_upright(reader.read(0, 0, reader.size()), reader.orientation());
}

}  // namespace anysize::image
