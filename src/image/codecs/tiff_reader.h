// Reads any window of a TIFF picture, and decodes only the strips or tiles under it:
//
//   TiffReader reader(source);
//   const Tensor corner = reader.read(0, 0, reader.block_size());
#pragma once

#include <vector>

#include "image/codecs/tiff_file.h"
#include "image/codecs/tiff_samples.h"
#include "image/size.h"

namespace anysize::image {

/// For one thread at a time. Sizes and places are those of the picture as it is stored, before any turn. The limits on
/// a picture's size apply to each window and each block, not to the file. Errors are worded as in codecs.h.
class TiffReader {
 public:
  /// `mapped` is as for a TiffFile.
  explicit TiffReader(ByteSource source, Bytes mapped = {});

  const TiffFile& file() const { return file_; }
  const TiffSamples& samples() const { return samples_; }
  /// 1 where a pixel's samples are adjacent.
  int64_t planes() const { return planes_; }

  Size size() const { return size_; }
  /// Of a strip or a tile. Windows that start and end on this grid decode nothing twice.
  Size block_size() const { return block_; }
  /// 1 to 8, as in EXIF.
  int orientation() const;

  /// Height x width x channels, in uint8, uint16 or float32. The window must lie inside the picture.
  Tensor read(int64_t top, int64_t left, Size window);
  /// No pixels, in the type and the channels that `read` gives.
  Tensor empty_picture() const;

  /// Throws if any strip or tile is missing or cut short. Returns the most bytes that one has in the file.
  std::size_t check_blocks() const;

  /// Whether a strip can be decoded without holding it, by `read_row`.
  bool decodes_by_rows() const;
  /// Unpacks the samples of one plane of row `y`. Going back, or to another plane, restarts the strip.
  void read_row(int64_t y, int64_t plane, void* samples);

 private:
  /// One strip or tile, of one plane.
  struct Block {
    std::uint32_t index;
    int64_t top;
    int64_t left;
    int64_t plane;
    int64_t rows;
  };

  void for_each_block(int64_t top, int64_t left, Size window, const std::function<void(const Block&)>& visit) const;
  std::size_t checked_length(const Block& block) const;
  int64_t row_bytes() const;
  Tensor read_samples(int64_t top, int64_t left, Size window);
  Tensor read_as_rgb(int64_t top, int64_t left, Size window);

  TiffFile file_;
  TiffSamples samples_;
  Size size_;
  Size block_;
  bool is_tiled_;
  int64_t planes_;
  std::vector<std::byte> row_;
};

}  // namespace anysize::image
