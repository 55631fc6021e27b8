// Each scan of a progressive JPEG refines the whole picture, so libjpeg keeps two bytes for every sample until the last
// one. It asks for them a few rows at a time, as "virtual arrays", which lets them lie in a scratch file.
#pragma once

#include <cstdio>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

// This needs <cstdio> first.
#include <jpeglib.h>

namespace anysize::image {

class JpegCoefficients {
 public:
  /// Once the header has been read.
  static std::size_t bytes_for(const jpeg_decompress_struct& state);

  JpegCoefficients(const std::optional<std::string>& folder, std::size_t bytes) : file_(folder, bytes) {}

  /// One component's blocks, all zero.
  jvirt_barray_ptr add_array(std::size_t width, std::size_t height);

  /// They stay valid until the next call for this array.
  JBLOCKARRAY rows(jvirt_barray_ptr handle, std::size_t first, std::size_t count, bool will_change);

 private:
  struct Array {
    std::size_t offset = 0;
    std::size_t row_bytes = 0;
    /// The rows from here on have never been stored.
    std::size_t stored_rows = 0;

    // The rows that libjpeg has now.
    std::size_t first = 0;
    bool has_changed = false;
    std::vector<JCOEF> coefficients;
    std::vector<JBLOCKROW> rows;
  };

  ScratchFile file_;
  std::size_t used_ = 0;
  std::deque<Array> arrays_;
};

}  // namespace anysize::image
