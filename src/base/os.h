// Every call to the operating system that the C++ library does not cover. os_linux.cpp defines them, and a port to
// another system is one more such file. What fails throws a std::system_error, unless it says otherwise.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace anysize::os {

/// An open file. It stays usable after its name is removed or given to another file.
class File {
 public:
  struct Status {
    enum class Kind { regular, folder, other };
    Kind kind = Kind::other;
    std::size_t size = 0;
    /// The time of the last write. It serves only for comparing.
    std::int64_t written_at = 0;
  };

  /// It does not wait for a pipe to get a writer.
  static File open(const std::string& path);
  /// Nothing if the name is taken.
  static std::optional<File> create(const std::string& path);
  /// A file that vanishes with the process, even a killed one, until `link` names it. Nothing where the folder's file
  /// system has no such files.
  static std::optional<File> create_nameless(const std::string& folder);
  /// A file to write and read back, that has no name and so vanishes with the process, even a killed one.
  static File create_scratch(const std::string& folder);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  Status status() const;
  /// Returns how many bytes were read, which is 0 only at the end of the file.
  std::size_t read(std::size_t offset, std::span<std::byte> into) const;
  std::shared_ptr<const std::byte> map(std::size_t bytes) const;

  void write(std::size_t offset, std::span<const std::byte> bytes) const;
  /// Claims the disk's room for this many bytes, where the file system can.
  void allocate(std::size_t bytes) const;
  /// Does nothing where the file system has no permissions.
  void copy_permissions_of(const std::string& path) const;
  /// Waits until what was written is on the disk.
  void sync() const;
  /// False if the name is taken.
  bool link(const std::string& path) const;
  /// Unlike the destructor, it reports a write that failed late.
  void close();

 private:
  explicit File(std::intptr_t handle) : handle_(handle) {}
  std::intptr_t handle_;
};

/// Pages that take up memory only once they are touched.
struct Mapping {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
};

/// Makes `mapping`, which may be empty, at least this large. It may move. New pages are zeros. False, with no change,
/// if the system refuses.
[[nodiscard]] bool grow(Mapping& mapping, std::size_t bytes);
/// Unmaps the pages after the first `bytes`.
void shrink(Mapping& mapping, std::size_t bytes);
void unmap(const Mapping& mapping);
/// Gives back the memory of what was read through `File::map`. It stays readable.
void release_pages(std::span<const std::byte> mapped_file);

/// What this process may use, which in a container is often far less than the machine has.
int cpu_count();
std::size_t memory_size();

/// Of one core, where the system says.
std::optional<std::int64_t> level2_cache_bytes();

int process_id();

/// Has these called around every fork: before it, and after it in each process.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Threads that `start` starts get no signals, which are for the application's own.
void without_signals(const std::function<void()>& start);

/// Ctrl-C, a request to terminate and a closed terminal wait until this is destroyed, and then take effect.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();

  /// Whether one of them is waiting, so that long work can clean up and let it through.
  static bool is_awaited();

 private:
  struct Handlers;
  std::unique_ptr<Handlers> earlier_;
};

/// Past the process's limit on file size, a write then fails, rather than ending the process.
void survive_file_size_limit();

/// The columns of the terminal on standard error, or nothing if that is no terminal.
std::optional<std::size_t> terminal_width();

/// A shared library, loaded for good. Null if it cannot be, and then `reason` says why.
void* load_library(const std::string& name, std::string& reason);
/// Null if the library lacks it.
void* find_symbol(void* library, const char* name);

/// The first file that matches a pattern with wildcards, starting from the folder of the program, library or Python
/// module that this code is part of.
std::optional<std::string> find_beside_binary(const std::string& pattern);

}  // namespace anysize::os
