#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace anysize {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

std::int64_t write_time(const struct stat& status) {
  return status.st_mtim.tv_sec % (std::int64_t{1} << 32) * 1'000'000'000 + status.st_mtim.tv_nsec;
}

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file with no name vanishes with the process, even a killed one. Negative where the system cannot make one, or
/// could not name it later.
int open_nameless_beside(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).replace_filename(".");
  const int descriptor = ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor < 0 || ::access(link_to(descriptor).c_str(), F_OK) == 0) return descriptor;
  ::close(descriptor);
  return -1;
}

std::string temporary_name_beside(const std::string& path) {
  static std::atomic<unsigned> counter = 0;
  return std::filesystem::path(path).replace_filename(fmt::format(".anysize-{}-{}", ::getpid(), counter++));
}

const char* kind_of_file(const struct stat& status) {
  return S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device";
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail<Error>("cannot open '{}': {}", path_, last_error());
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail<Error>("cannot open '{}': it is {}, not a file", path_, kind_of_file(status));
  }
  size_ = static_cast<std::size_t>(status.st_size);
  written_at_ = write_time(status);
}

InputFile::~InputFile() { ::close(descriptor_); }

bool InputFile::was_written() const {
  struct stat status {};
  return ::fstat(descriptor_, &status) != 0 || static_cast<std::size_t>(status.st_size) != size_ ||
         write_time(status) != written_at_;
}

bool InputFile::read(std::size_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count == 0) return false;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail<Error>("cannot read '{}': {}", path_, last_error());
    offset += count;
    into = into.subspan(count);
  }
  return true;
}

std::shared_ptr<const std::byte> InputFile::map() const {
  if (size_ == 0) return nullptr;
  void* start = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) fail<Error>("cannot read '{}': {}", path_, last_error());
  return {static_cast<const std::byte*>(start), [start, size = size_](const std::byte*) { ::munmap(start, size); }};
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(path_) {
  struct stat earlier {};
  const bool replaces = ::stat(path_.c_str(), &earlier) == 0;
  if (replaces) {
    if (!S_ISREG(earlier.st_mode)) fail<Error>("cannot write '{}': it is {}, not a file", path_, kind_of_file(earlier));
    std::error_code error;
    if (const auto resolved = std::filesystem::canonical(path_, error); !error) target_ = resolved;
  }
  descriptor_ = open_nameless_beside(target_);
  while (descriptor_ < 0) {
    temporary_ = temporary_name_beside(target_);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail_to_write();
  }
  // Where the file system has no permissions to keep, this may fail.
  if (replaces) ::fchmod(descriptor_, earlier.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::size_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write();
    offset += count;
    bytes = bytes.subspan(count);
  }
  size_ = std::max(size_, offset);
}

void AtomicFile::commit() {
  if (::fsync(descriptor_) != 0) fail_to_write();
  // Linking cannot replace a file, so a nameless one goes by way of a temporary name.
  while (temporary_.empty()) {
    const std::string name = temporary_name_beside(target_);
    if (::linkat(AT_FDCWD, link_to(descriptor_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      temporary_ = name;
    } else if (errno != EEXIST) {
      fail_to_write();
    }
  }
  if (::close(std::exchange(descriptor_, -1)) != 0 || ::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_to_write();
  }
  temporary_.clear();
}

void AtomicFile::fail_to_write() const { fail<Error>("cannot write '{}': {}", path_, last_error()); }

}  // namespace anysize
