#include <algorithm>
#include <cstring>
#include <deque>
#include <exception>
#include <optional>

#include "array_files.h"
#include "base/array_views.h"
#include "base/file.h"
#include "errors.h"
#include "files.h"
#include "npy.h"
#include "values.h"
#include "zip_archive.h"

namespace anysize::cli {
namespace {

/// The content of a .npy file, a part at a time.
class NpyParts {
 public:
  explicit NpyParts(const SlicedArray& array)
      : array_(in_a_numpy_type(array)),
        header_(npy_header(array_.dtype, array_.shape)),
        slabs_(array_.shape, static_cast<int64_t>((120 << 10) / size_of(array_.dtype))) {}

  size_t size() const { return header_.size() + bytes_in(array_.dtype, array_.shape); }

  /// Valid until the next call. Empty after the last.
  Bytes next() {
    const int64_t slab = next_++;
    if (slab < 0) return bytes_of(header_);
    part_ = slab < slabs_.count() ? read_piece(array_, slabs_[slab].start, slabs_[slab].shape) : Tensor();
    return {static_cast<const std::byte*>(part_.data()), part_.bytes()};
  }

 private:
  SlicedArray array_;
  std::string header_;
  Slabs slabs_;
  int64_t next_ = -1;
  Tensor part_;
};

/// libzip pulls the members' bytes, and pushes the archive's, through functions that answer its commands.
class NpzWriter {
 public:
  NpzWriter(const Named<SlicedArray>& arrays, const Progress& progress) : progress_(progress) {
    for (const auto& [name, array] : arrays) total_ += members_.emplace_back(this, name, array).parts.size();
  }

  void write(const std::filesystem::path& path) {
    const std::string failure = fmt::format("cannot write '{}'", path.string());
    // libzip's own temporary file has a name, and so outlasts a kill. That matters once the write is long.
    if (total_ >= long_write) file_.emplace(path);
    Archive archive = file_ ? open_archive(zip_source_function_create(answer_for_archive, this, nullptr), failure)
                            : open_archive(path, ZIP_CREATE | ZIP_TRUNCATE, failure);
    const auto add = [&](Member& member) { return add_member(archive.get(), member); };
    // Closing does the work. It frees the archive only if it succeeds.
    if (!std::ranges::all_of(members_, add) || zip_close(archive.get()) != 0) {
      if (thrown_) std::rethrow_exception(thrown_);
      fail("{}: {}", failure, zip_strerror(archive.get()));
    }
    [[maybe_unused]] const zip_t* freed = archive.release();
    if (file_) file_->commit();
  }

 private:
  struct Member {
    Member(NpzWriter* owner, const std::string& array_name, const SlicedArray& array)
        : writer(owner), name(array_name + std::string(member_suffix)), parts(array) {}

    NpzWriter* writer;
    std::string name;
    NpyParts parts;
    Bytes unread;
  };

  static bool add_member(zip_t* archive, Member& member) {
    zip_source_t* source = zip_source_function(archive, answer_for_member, &member);
    if (!source) return false;
    const zip_int64_t index = zip_file_add(archive, member.name.c_str(), source, 0);
    if (index < 0) zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
  }

  static zip_int64_t answer_for_member(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Member& member = *static_cast<Member*>(state);
    NpzWriter& self = *member.writer;
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT: return answer_with_size(data, member.parts.size());
      case ZIP_SOURCE_READ: return self.without_throwing([&] { return self.read(member, data, length); });
      case ZIP_SOURCE_ERROR: return answer_with_failure(data, length);
      default: return 0;
    }
  }

  static zip_int64_t answer_for_archive(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    NpzWriter& self = *static_cast<NpzWriter*>(state);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: return answer_with_size(data, 0);
      case ZIP_SOURCE_TELL_WRITE: return self.position_;
      case ZIP_SOURCE_SEEK_WRITE:
        self.position_ = zip_source_seek_compute_offset(self.position_, self.file_->size(), data, length, nullptr);
        return self.position_ < 0 ? -1 : 0;
      case ZIP_SOURCE_WRITE:
        return self.without_throwing([&] {
          self.file_->write(self.position_, {static_cast<const std::byte*>(data), length});
          self.position_ += static_cast<zip_int64_t>(length);
          return length;
        });
      case ZIP_SOURCE_ERROR: return answer_with_failure(data, length);
      default: return 0;
    }
  }

  static zip_int64_t answer_with_size(void* data, size_t size) {
    auto& status = *static_cast<zip_stat_t*>(data);
    zip_stat_init(&status);
    status.size = size;
    status.valid |= ZIP_STAT_SIZE;
    return sizeof status;
  }

  static zip_int64_t answer_with_failure(void* data, zip_uint64_t length) {
    const zip_error_t error{.zip_err = ZIP_ER_WRITE};
    return zip_error_to_data(&error, data, length);
  }

  zip_int64_t without_throwing(const std::function<size_t()>& work) {
    try {
      return static_cast<zip_int64_t>(work());
    } catch (...) {
      thrown_ = std::current_exception();
      return -1;
    }
  }

  size_t read(Member& member, void* to, size_t most) {
    if (member.unread.empty()) {
      member.unread = member.parts.next();
      progress_(share_of(done_ += member.unread.size(), total_));
    }
    const size_t count = std::min(most, member.unread.size());
    std::copy_n(member.unread.data(), count, static_cast<std::byte*>(to));
    member.unread = member.unread.subspan(count);
    return count;
  }

  const Progress& progress_;
  std::deque<Member> members_;
  size_t total_ = 0;
  size_t done_ = 0;
  std::optional<AtomicFile> file_;
  zip_int64_t position_ = 0;
  std::exception_ptr thrown_;
};

}  // namespace

SlicedArray in_a_numpy_type(const SlicedArray& array) {
  if (array.dtype != DType::bfloat16) return array;
  return {DType::float32, array.shape, [array](const Shape& start, Tensor& piece) {
            std::memcpy(piece.data(), as_float32(read_piece(array, start, piece.shape())).data(), piece.bytes());
          }};
}

void write_npy(const std::filesystem::path& path, const SlicedArray& array, const Progress& progress) {
  NpyParts parts(array);
  AtomicFile file(path);
  while (file.size() < parts.size()) {
    file.append(parts.next());
    progress(share_of(file.size(), parts.size()));
  }
  file.commit();
}

void write_npz(const std::filesystem::path& path, const Named<SlicedArray>& arrays, const Progress& progress) {
  NpzWriter(arrays, progress).write(path);
}

}  // namespace anysize::cli
