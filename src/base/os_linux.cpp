#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

#include "base/arithmetic.h"
#include "base/cgroups.h"
#include "base/os.h"

namespace anysize::os {
namespace {

constexpr int closed = -1;
constexpr int64_t huge_page = 2 << 20;
constexpr std::array interruptions = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> held_signal = 0;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

/// Makes a system call, again if a signal cuts it short.
template <class Call>
auto retried(const Call& call) {
  for (;;) {
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) throw_errno();
  }
}

int descriptor(std::intptr_t handle) { return static_cast<int>(handle); }

std::string link_to(std::intptr_t handle) { return "/proc/self/fd/" + std::to_string(handle); }

}  // namespace

File File::open(const std::string& path) {
  return File(retried([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }));
}

std::optional<File> File::create(const std::string& path) {
  const int created = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (created >= 0) return File(created);
  if (errno != EEXIST) throw_errno();
  return std::nullopt;
}

std::optional<File> File::create_nameless(const std::string& folder) {
  File file(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  // Without /proc, it could not be given a name later.
  if (file.handle_ == closed || ::access(link_to(file.handle_).c_str(), F_OK) != 0) return std::nullopt;
  return file;
}

File File::create_scratch(const std::string& folder) {
  if (const int nameless = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0600); nameless >= 0)
    return File(nameless);
  // Network file systems have no nameless files.
  std::string path = folder + "/.anysize-XXXXXX";
  File file(retried([&] { return ::mkostemp(path.data(), O_CLOEXEC); }));
  ::unlink(path.c_str());
  return file;
}

File::File(File&& other) noexcept : handle_(std::exchange(other.handle_, closed)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(handle_, other.handle_);
  return *this;
}

File::~File() {
  if (handle_ != closed) ::close(descriptor(handle_));
}

File::Status File::status() const {
  struct stat status {};
  if (::fstat(descriptor(handle_), &status) != 0) throw_errno();
  return {S_ISREG(status.st_mode)   ? Status::Kind::regular
          : S_ISDIR(status.st_mode) ? Status::Kind::folder
                                    : Status::Kind::other,
          static_cast<std::size_t>(status.st_size),
          status.st_mtim.tv_sec % (int64_t{1} << 32) * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::size_t File::read(std::size_t offset, std::span<std::byte> into) const {
  return retried([&] { return ::pread(descriptor(handle_), into.data(), into.size(), static_cast<off_t>(offset)); });
}

std::shared_ptr<const std::byte> File::map(std::size_t bytes) const {
  void* start = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor(handle_), 0);
  if (start == MAP_FAILED) throw_errno();
  return {static_cast<const std::byte*>(start), [start, bytes](const std::byte*) { ::munmap(start, bytes); }};
}

void File::write(std::size_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        retried([&] { return ::pwrite(descriptor(handle_), bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::allocate(std::size_t bytes) const {
  retried([&] {
    const int result = ::fallocate(descriptor(handle_), 0, 0, static_cast<off_t>(bytes));
    return result < 0 && errno == EOPNOTSUPP ? 0 : result;
  });
}

void File::copy_permissions_of(const std::string& path) const {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) ::fchmod(descriptor(handle_), status.st_mode & 0777);
}

void File::sync() const {
  if (::fsync(descriptor(handle_)) != 0) throw_errno();
}

bool File::link(const std::string& path) const {
  if (::linkat(AT_FDCWD, link_to(handle_).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
  if (errno != EEXIST) throw_errno();
  return false;
}

void File::close() {
  if (::close(descriptor(std::exchange(handle_, closed))) != 0) throw_errno();
}

bool grow(Mapping& mapping, std::size_t bytes) {
  if (bytes >= std::size_t{1} << 62) return false;
  const auto wanted = static_cast<int64_t>(bytes);
  // Whole huge pages keep the block aligned to them, which spares the TLB; small blocks cannot afford the waste.
  const std::size_t size = round_up(wanted, wanted >= 4 * huge_page ? huge_page : sysconf(_SC_PAGESIZE));
  // Remapping keeps the pages that have already been faulted in.
  void* block = mapping.data != nullptr
                    ? mremap(mapping.data, mapping.bytes, size, MREMAP_MAYMOVE)
                    : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return false;
  if (size >= huge_page) madvise(block, size, MADV_HUGEPAGE);
  mapping = {static_cast<std::byte*>(block), size};
  return true;
}

void shrink(Mapping& mapping, std::size_t bytes) {
  const std::size_t size = round_up(static_cast<int64_t>(bytes), sysconf(_SC_PAGESIZE));
  if (size < mapping.bytes && munmap(mapping.data + size, mapping.bytes - size) == 0) mapping.bytes = size;
}

void unmap(const Mapping& mapping) {
  if (mapping.data != nullptr) munmap(mapping.data, mapping.bytes);
}

void release_pages(std::span<const std::byte> mapped_file) {
  madvise(const_cast<std::byte*>(mapped_file.data()), mapped_file.size(), MADV_DONTNEED);
}

int cpu_count() {
  cpu_set_t mask;
  const int64_t allowed =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : std::thread::hardware_concurrency();
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, read_cgroup_limits().cpus)));
}

std::size_t memory_size() {
  return std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), read_cgroup_limits().memory);
}

std::optional<int64_t> level2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  return std::nullopt;
}

int process_id() { return getpid(); }

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) { pthread_atfork(before, in_parent, in_child); }

void without_signals(const std::function<void()>& start) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restored(&before, restore);
  start();
}

struct Uninterrupted::Handlers {
  std::array<struct sigaction, interruptions.size()> actions{};
};

Uninterrupted::Uninterrupted() : earlier_(std::make_unique<Handlers>()) {
  struct sigaction hold {};
  hold.sa_handler = [](int signal) { held_signal = signal; };
  hold.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < interruptions.size(); ++i) {
    sigaction(interruptions[i], nullptr, &earlier_->actions[i]);
    // What nohup has set to be ignored must not count as waiting.
    if (earlier_->actions[i].sa_handler != SIG_IGN) sigaction(interruptions[i], &hold, nullptr);
  }
}

Uninterrupted::~Uninterrupted() {
  for (std::size_t i = 0; i < interruptions.size(); ++i) sigaction(interruptions[i], &earlier_->actions[i], nullptr);
  if (const int signal = held_signal.exchange(0); signal != 0) std::raise(signal);
}

bool Uninterrupted::is_awaited() { return held_signal != 0; }

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

std::optional<std::size_t> terminal_width() {
  if (isatty(STDERR_FILENO) == 0) return std::nullopt;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void* load_library(const std::string& name, std::string& reason) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reason = dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::optional<std::string> find_beside_binary(const std::string& pattern) {
  Dl_info info = {};
  link_map* object = nullptr;
  dladdr1(&held_signal, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_program = object == nullptr || object->l_name[0] == '\0';
  std::error_code ignored;
  const std::string folder =
      std::filesystem::canonical(is_program ? "/proc/self/exe" : object->l_name, ignored).parent_path();

  std::string escaped;
  for (const char letter : folder) escaped += letter == '/' ? "/" : std::string{'\\', letter};
  glob_t matches = {};
  std::optional<std::string> found;
  if (glob((escaped + "/" + pattern).c_str(), 0, nullptr, &matches) == 0) found = matches.gl_pathv[0];
  globfree(&matches);
  return found;
}

}  // namespace anysize::os
