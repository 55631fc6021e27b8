#include "base/file.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "base/text.h"

namespace anysize {
namespace {

namespace fs = std::filesystem;

/// Calls `action`, and reports the system's refusal as "cannot VERB 'PATH': REASON".
template <class Action>
auto trying_to(const char* verb, const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const std::system_error& error) {
    fail<Error>("cannot {} '{}': {}", verb, path, error.code().message());
  }
}

[[noreturn]] void refuse_as_no_file(const char* verb, const std::string& path, bool is_folder) {
  fail<Error>("cannot {} '{}': it is {}, not a file", verb, path, is_folder ? "a folder" : "a pipe or a device");
}

/// False if the file ends too soon.
bool read_all(const os::File& file, std::size_t offset, std::span<std::byte> into) {
  while (!into.empty()) {
    const std::size_t count = file.read(offset, into);
    if (count == 0) return false;
    offset += count;
    into = into.subspan(count);
  }
  return true;
}

std::string temporary_name_beside(const std::string& path) {
  static std::atomic<unsigned> counter = 0;
  return fs::path(path).replace_filename(fmt::format(".anysize-{}-{}", os::process_id(), counter++));
}

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)),
      file_(trying_to("open", path_, [&] { return os::File::open(path_); })),
      opened_(trying_to("open", path_, [&] { return file_.status(); })) {
  using Kind = os::File::Status::Kind;
  if (opened_.kind != Kind::regular) refuse_as_no_file("open", path_, opened_.kind == Kind::folder);
}

bool InputFile::was_written() const {
  const os::File::Status now = trying_to("read", path_, [&] { return file_.status(); });
  return now.size != opened_.size || now.written_at != opened_.written_at;
}

bool InputFile::read(std::size_t offset, std::span<std::byte> into) const {
  return trying_to("read", path_, [&] { return read_all(file_, offset, into); });
}

std::shared_ptr<const std::byte> InputFile::map() const {
  return size() == 0 ? nullptr : trying_to("read", path_, [&] { return file_.map(size()); });
}

ScratchFile::ScratchFile(const std::optional<std::string>& folder, std::size_t bytes)
    : folder_(folder ? *folder : trying_to("use", "TMPDIR", [] { return fs::temp_directory_path().string(); })),
      file_(trying_to("make a scratch file in", folder_, [&] { return os::File::create_scratch(folder_); })) {
  trying_to("make a scratch file in", folder_, [&] {
    if (const std::size_t free = fs::space(folder_).available; bytes > free) {
      fail<Error>("the run needs a scratch file of {}, and '{}' has {} free. Name another folder with --scratch",
                  describe_bytes(bytes), folder_, describe_bytes(free));
    }
    if (bytes > 0) file_.allocate(bytes);
  });
}

void ScratchFile::read(std::size_t offset, std::span<std::byte> into) const {
  ensure(trying_to("read the scratch file in", folder_, [&] { return read_all(file_, offset, into); }),
         "a scratch file is read past its end");
}

void ScratchFile::write(std::size_t offset, Bytes bytes) const {
  trying_to("write the scratch file in", folder_, [&] { file_.write(offset, bytes); });
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(path_) {
  std::error_code error;
  const fs::file_status earlier = fs::status(path_, error);
  if (fs::exists(earlier)) {
    if (!fs::is_regular_file(earlier)) refuse_as_no_file("write", path_, fs::is_directory(earlier));
    if (const fs::path resolved = fs::canonical(path_, error); !error) target_ = resolved;
  }
  file_ = os::File::create_nameless(fs::path(target_).replace_filename("."));
  while (!file_) {
    temporary_ = temporary_name_beside(target_);
    file_ = trying_to("write", path_, [&] { return os::File::create(temporary_); });
  }
  file_->copy_permissions_of(target_);
}

AtomicFile::~AtomicFile() {
  file_.reset();
  if (std::error_code ignored; !temporary_.empty()) fs::remove(temporary_, ignored);
}

void AtomicFile::write(std::size_t offset, Bytes bytes) {
  trying_to("write", path_, [&] { file_->write(offset, bytes); });
  size_ = std::max(size_, offset + bytes.size());
}

void AtomicFile::commit() {
  trying_to("write", path_, [&] {
    file_->sync();
    // Linking cannot replace a file, so a nameless one goes by way of a temporary name.
    while (temporary_.empty()) {
      if (const std::string name = temporary_name_beside(target_); file_->link(name)) temporary_ = name;
    }
    file_->close();
    fs::rename(temporary_, target_);
  });
  temporary_.clear();
}

}  // namespace anysize
