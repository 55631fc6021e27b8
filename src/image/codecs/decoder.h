// A picture file that is decoded once, from start to end, into memory or into a scratch file:
//
//   const auto decoder = open_png(file, limits);
//   const SlicedArray pixels = scratch_array(decoder->stored().dtype, decoder->stored().shape);
//   decoder->decode(pixels, progress);
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>

#include "anysize/error.h"
#include "anysize/sliced_array.h"
#include "image/codecs/byte_source.h"

namespace anysize::image {

/// Is told what share of the work is done.
using Progress = std::function<void(double done)>;

/// A picture as its file has it, before any turn.
struct StoredPicture {
  DType dtype = DType::uint8;
  /// Height x width x channels.
  Shape shape;
  /// 1 to 8, as in EXIF.
  int orientation = 1;
};

struct StreamLimits {
  std::size_t memory = 0;
  /// The folder for scratch files.
  std::optional<std::string> scratch;

  /// `what` follows the file's name, and `remedy` ends the advice.
  void expect_memory(std::size_t bytes, std::string_view what, std::string_view remedy) const;
};

class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  const StoredPicture& stored() const { return stored_; }

  /// Fills `to`, which has the stored type and shape, and may read it back. Call this or the next, once.
  virtual void decode(const SlicedArray& to, const Progress& progress) = 0;
  /// Upright.
  Tensor decode_whole();

 protected:
  /// Fills `to` in bands, from the top. Each pass after the first finds in a row what those before left there.
  static void decode_rows(const SlicedArray& to, const std::function<void(void* row)>& decode_row,
                          const Progress& progress, int passes = 1);

  StoredPicture stored_;
};

/// A decoder's Error is worded to follow its file's name. This carries any other past the code that adds the name.
struct UnrelatedError : std::exception {
  std::exception_ptr error = std::current_exception();
};

template <class Work>
void not_about_the_file(const Work& work) {
  try {
    work();
  } catch (const Error&) {
    throw UnrelatedError();
  }
}

}  // namespace anysize::image
