#include "run_files.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "errors.h"
#include "files.h"
#include "notation.h"
#include "npy.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

/// File systems allow 255 bytes. This leaves room for a number, an extension and a temporary file's suffix.
constexpr size_t longest_stem = 232;
constexpr size_t longest_label = 64;

bool has_extension(const fs::path& file, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(file.extension().string())) > 0;
}

bool is_named_as_picture(const fs::path& file) {
  return has_extension(file, {".jpg", ".jpeg", ".jpe", ".jfif", ".png"});
}

bool is_named_as_other_picture(const fs::path& file) {
  return has_extension(file, {".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".tif", ".tiff", ".webp"});
}

std::set<fs::path> list_folder(const std::string& folder) {
  std::set<fs::path> found;
  std::set<fs::path> skipped;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const fs::path& file = entry.path();
    std::error_code unknown;
    // macOS leaves a ._photo.jpg beside each photo.jpg that it copies.
    if (file.filename().string().starts_with("._") || entry.is_directory(unknown)) continue;
    if (is_named_as_picture(file) || has_extension(file, {".npy", ".npz"})) found.insert(file);
    if (is_named_as_other_picture(file)) skipped.insert(file);
  }
  if (error) fail("cannot read the folder '{}': {}", folder, error.message());
  if (!skipped.empty()) {
    fmt::print(stderr, "warning: only JPEG and PNG pictures are read, so '{}'{} left out\n", skipped.begin()->string(),
               skipped.size() == 1 ? " is" : fmt::format(" and {} more are", skipped.size() - 1));
  }
  if (found.empty()) fail("the folder '{}' holds no JPEG, PNG, .npy or .npz file", folder);
  return found;
}

fs::path identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved;
}

/// It never ends inside a UTF-8 character.
std::string_view shortened(std::string_view text, size_t most) {
  while (most > 0 && most < text.size() && (text[most] & 0xc0) == 0x80) --most;
  return text.substr(0, most);
}

}  // namespace

bool is_picture_file(const fs::path& file) {
  std::string start;
  try {
    start = read_start(file, npy_magic.size());
  } catch (const Error&) {
    // Its reader will say why.
  }
  if (start == npy_magic || start.starts_with("PK")) return false;
  return start.starts_with("\xff\xd8") || start.starts_with("\x89PNG") || is_named_as_picture(file) ||
         is_named_as_other_picture(file);
}

std::vector<fs::path> expand_folders(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code unknown;
    const std::set<fs::path> found = fs::is_directory(path, unknown) ? list_folder(path) : std::set<fs::path>{path};
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

ResultNames::ResultNames(fs::path folder, const std::vector<fs::path>& keep) : folder_(std::move(folder)) {
  for (const fs::path& file : keep) taken_.insert(identity_of(file));
}

fs::path ResultNames::claim(std::string_view stem, int number, std::string_view extension) {
  const std::string suffix = number > 1 ? fmt::format("-{}", number) : "";
  const fs::path path = folder_ / fmt::format("{}{}{}", shortened(stem, longest_stem), suffix, extension);
  return taken_.insert(identity_of(path)).second ? path : fs::path();
}

std::vector<fs::path> ResultNames::for_arrays(const std::vector<fs::path>& files) {
  // Plain names go first, so that a file called a-2.npy never loses its name to a second a.npy.
  std::vector<fs::path> results;
  for (const fs::path& file : files) results.push_back(claim(file.stem().string(), 1, ".npz"));
  std::map<std::string, int> repeats;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string stem = files[i].stem();
    while (results[i].empty()) results[i] = claim(stem, ++repeats[stem] + 1, ".npz");
  }
  return results;
}

fs::path ResultNames::for_drawing(const fs::path& result, std::string_view label) {
  std::string plain(shortened(label, longest_label));
  const auto is_awkward = [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(plain, is_awkward, '_');
  const std::string stem =
      fmt::format("{}.{}", shortened(result.stem().string(), longest_stem - plain.size() - 1), plain);
  fs::path path;
  for (int number = 1; path.empty(); ++number) path = claim(stem, number, ".png");
  return path;
}

}  // namespace anysize::cli
