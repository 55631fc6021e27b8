// Runs of bytes that stay where they are, in a file or in memory, until someone needs them.
//
// A parsed model holds its weights as blobs, so parsing, editing and keeping it cost next to nothing.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/file.h"

namespace anysize::onnx {

/// XXH3, 64 bits, of bytes that come piece by piece.
class Checksum {
 public:
  Checksum();
  void add(Bytes bytes);
  std::uint64_t value() const;

 private:
  std::shared_ptr<void> state_;
};

/// Copies share their storage. A blob of a file gives the same bytes every time, or else an Error.
class Blob {
 public:
  Blob() = default;
  explicit Blob(std::string bytes);
  static Blob of_file(const std::string& path);

  std::size_t size() const { return size_; }
  /// The part must lie within the blob.
  Blob part(std::size_t offset, std::size_t size) const;

  /// `into` has room for `size()` bytes.
  void copy_to(void* into) const;
  std::string to_string() const;
  /// Passes all the bytes to `take`, in order, in pieces that fit the processor's cache.
  void stream(const std::function<void(Bytes)>& take) const;
  /// Passes all the bytes at once, for a reader that skips most of them. They are valid only during the call.
  void view(const std::function<void(Bytes)>& take) const;

 private:
  struct Storage;
  void read(std::byte* into, const std::function<void(Bytes)>& take) const;

  std::shared_ptr<Storage> storage_;
  std::size_t offset_ = 0;
  std::size_t size_ = 0;
};

}  // namespace anysize::onnx
