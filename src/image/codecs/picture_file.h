// A picture's file on disk, as the decoders read it, and as their errors name it.
#pragma once

#include <exception>
#include <string>

#include "image/codecs/byte_source.h"

namespace anysize::image {

class PictureFile {
 public:
  explicit PictureFile(const std::string& path) : file_(path) {}
  PictureFile(const PictureFile&) = delete;
  PictureFile& operator=(const PictureFile&) = delete;

  std::size_t size() const { return file_.size(); }
  bool was_written() const { return file_.was_written(); }
  /// Up to `most` bytes.
  std::string read_start(std::size_t most);
  /// It is valid for as long as this is.
  ByteSource source();

  /// Calls `work`, which reads this file, and puts the file's name before a decoder's complaint.
  void decoding(const std::function<void()>& work);

 private:
  InputFile file_;
  /// The system's refusal to read, which a decoder takes for the end of the file.
  std::exception_ptr refusal_;
};

}  // namespace anysize::image
