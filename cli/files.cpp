#include "files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "errors.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

bool write_in_place(const fs::path& path, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return false;
  const bool is_whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  return std::fclose(file) == 0 && is_whole;
}

}  // namespace

void refuse_to_overwrite(const fs::path& model, const fs::path& output, std::string_view what) {
  std::error_code absent;
  if (fs::equivalent(model, output, absent)) {
    fail<UsageError>("'{}' is the model itself; give {} another name", output.string(), what);
  }
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
}

void write_text(const fs::path& path, std::string_view text) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    std::fflush(stdout);
    if (!write_in_place(path, text)) fail("cannot write '{}': {}", path.string(), std::strerror(errno));
    return;
  }
  const Uninterrupted until_renamed;
  const fs::path temporary = fs::path(path).replace_filename(fmt::format(".anysize-{}", os::process_id()));
  if (write_in_place(temporary, text) && std::rename(temporary.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  fs::remove(temporary, error);
  fail("cannot write '{}': {}", path.string(), std::strerror(cause));
}

std::string read_start(const fs::path& path, std::size_t most) {
  std::error_code error;
  std::string content(std::min<std::uintmax_t>(fs::is_regular_file(path, error) ? fs::file_size(path) : 0, most), '\0');
  if (error) fail("cannot open '{}': {}", path.string(), error.message());
  if (!fs::is_regular_file(path)) fail("cannot open '{}': it is not a regular file", path.string());
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) fail("cannot open '{}': {}", path.string(), std::strerror(errno));
  content.resize(std::fread(content.data(), 1, content.size(), file));
  std::fclose(file);
  return content;
}

}  // namespace anysize::cli
