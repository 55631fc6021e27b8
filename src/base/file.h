// Files: reading at any place, and writing so that a failure leaves the earlier file whole.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/os.h"

namespace anysize {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// A regular file. It stays readable after its name is removed or given to another file. Threads may share it.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  /// When it was opened.
  std::size_t size() const { return opened_.size; }
  /// Whether its size or the time of its last write differ from when it was opened.
  bool was_written() const;

  /// Fills `into`, or returns false because the file ends sooner.
  [[nodiscard]] bool read(std::size_t offset, std::span<std::byte> into) const;

  /// All `size()` bytes, mapped for as long as the pointer lives. Only the pages that are touched are read.
  std::shared_ptr<const std::byte> map() const;

 private:
  std::string path_;
  os::File file_;
  os::File::Status opened_;
};

/// Room on disk that has no name, so that nothing is left of it however the process ends. Threads may share it.
class ScratchFile {
 public:
  /// In `folder`, or else in the system's folder for temporary files. Throws an Error if there is no room for `bytes`.
  ScratchFile(const std::optional<std::string>& folder, std::size_t bytes);

  /// Only what was written may be read.
  void read(std::size_t offset, std::span<std::byte> into) const;
  void write(std::size_t offset, Bytes bytes) const;

 private:
  std::string folder_;
  os::File file_;
};

/// A file that appears under its name, complete, at `commit`. Without a commit it leaves nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  std::size_t size() const { return size_; }
  void append(Bytes bytes) { write(size_, bytes); }
  void write(std::size_t offset, Bytes bytes);
  void commit();

 private:
  std::string path_;
  /// Where `path_` leads, if it is a link.
  std::string target_;
  std::string temporary_;
  std::optional<os::File> file_;
  std::size_t size_ = 0;
};

}  // namespace anysize
