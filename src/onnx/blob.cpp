#include "onnx/blob.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "base/fail.h"
#include "base/fork.h"

namespace anysize::onnx {
namespace {

constexpr std::size_t piece_bytes = 256 << 10;

[[noreturn]] void fail_overwritten(const InputFile& file) {
  fail<Error>("'{}' was overwritten after it was loaded, so its weights are gone; load it again", file.path());
}

}  // namespace

Checksum::Checksum() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

void Checksum::add(Bytes bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), bytes.data(), bytes.size());
}

std::uint64_t Checksum::value() const { return XXH3_64bits_digest(static_cast<XXH3_state_t*>(state_.get())); }

struct Blob::Storage {
  std::string memory;
  std::optional<InputFile> file;

  /// Of each part of the file that has been read, by offset and size.
  std::map<std::pair<std::size_t, std::size_t>, std::uint64_t> checksums;

  /// The time of the last write is too coarse and too easily set to go by, except for a part that is new.
  void expect_unchanged(std::size_t offset, std::size_t size, std::uint64_t checksum) {
    const auto lock = lock_shared_state();
    const auto seen = checksums.find({offset, size});
    if (seen != checksums.end() ? seen->second != checksum : file->was_written()) fail_overwritten(*file);
    checksums[{offset, size}] = checksum;
  }
};

Blob::Blob(std::string bytes) : storage_(std::make_shared<Storage>()), size_(bytes.size()) {
  storage_->memory = std::move(bytes);
}

Blob Blob::of_file(const std::string& path) {
  Blob blob{std::string()};
  blob.size_ = blob.storage_->file.emplace(path).size();
  return blob;
}

Blob Blob::part(std::size_t offset, std::size_t size) const {
  ensure(offset <= size_ && size <= size_ - offset, "a part lies outside its blob");
  Blob part = *this;
  part.offset_ += offset;
  part.size_ = size;
  return part;
}

void Blob::read(std::byte* into, const std::function<void(Bytes)>& take) const {
  if (size_ == 0) return;
  if (!storage_->file) {
    const Bytes all = bytes_of(storage_->memory).subspan(offset_, size_);
    if (into != nullptr) std::memcpy(into, all.data(), size_);
    if (take) take(all);
    return;
  }
  std::vector<std::byte> buffer(into != nullptr ? 0 : std::min(size_, piece_bytes));
  Checksum checksum;
  for (std::size_t done = 0; done < size_; done += piece_bytes) {
    const std::span piece(into != nullptr ? into + done : buffer.data(), std::min(size_ - done, piece_bytes));
    if (!storage_->file->read(offset_ + done, piece)) fail_overwritten(*storage_->file);
    checksum.add(piece);
    if (take) take(piece);
  }
  storage_->expect_unchanged(offset_, size_, checksum.value());
}

void Blob::copy_to(void* into) const { read(static_cast<std::byte*>(into), {}); }

void Blob::stream(const std::function<void(Bytes)>& take) const { read(nullptr, take); }

std::string Blob::to_string() const {
  std::string text(size_, '\0');
  copy_to(text.data());
  return text;
}

void Blob::view(const std::function<void(Bytes)>& take) const {
  if (size_ == 0) return take({});
  if (!storage_->file) return take(bytes_of(storage_->memory).subspan(offset_, size_));
  // Touching a mapped page beyond a file's end would kill the process.
  if (storage_->file->was_written()) fail_overwritten(*storage_->file);
  const auto start = storage_->file->map();
  take({start.get() + offset_, size_});
}

}  // namespace anysize::onnx
