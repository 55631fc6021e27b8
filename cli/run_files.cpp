#include "run_files.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include "errors.h"
#include "files.h"
#include "notation.h"
#include "npy.h"
#include "terminal.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

/// File systems allow 255 bytes. This leaves room for a number, an extension and a temporary file's suffix.
constexpr size_t longest_stem = 232;
constexpr size_t longest_label = 64;

/// Enough to tell pictures from arrays. The library tells their formats apart.
constexpr std::array picture_signatures = {"\xff\xd8", "\x89PNG", "II", "MM", "RIFF", "BM"};

bool has_extension(const fs::path& file, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(file.extension().string())) > 0;
}

bool is_named_as_other_picture(const fs::path& file) {
  return has_extension(file, {".avif", ".dcm", ".gif", ".heic", ".heif", ".jp2", ".jxl"});
}

fs::path identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved;
}

/// Such as "5 files ('a', 'b', 'c' and 2 more)".
std::string describe_some(const std::vector<fs::path>& paths, std::string_view noun) {
  constexpr size_t most_named = 3;
  const std::vector<std::string> named(paths.begin(), paths.begin() + std::min(paths.size(), most_named));
  const size_t more = paths.size() - named.size();
  return fmt::format("{} {}{} ({}{})", paths.size(), noun, paths.size() == 1 ? "" : "s", quoted(named),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

/// The pictures and arrays in a folder, and what else is there.
class FolderSearch {
 public:
  FolderSearch(const fs::path& folder, bool recursive, const fs::path& results)
      : folder_(folder), recursive_(recursive), entered_{identity_of(folder), identity_of(results)} {
    enter(folder, {});
  }

  /// Warns of what was left out, and throws if that is everything.
  std::vector<RunFile> finish() const {
    if (!other_files_.empty()) {
      print_to(stderr, "warning: left out {}; only {} files are read\n", describe_some(other_files_, "file"),
               kinds_read);
    }
    if (!other_folders_.empty()) {
      print_to(stderr, "warning: left out {}; --recursive goes into folders\n",
               describe_some(other_folders_, "folder"));
    }
    if (found_.empty()) fail("the folder '{}' holds no {} file", folder_.string(), kinds_read);
    return found_;
  }

 private:
  static constexpr std::string_view kinds_read = "JPEG, PNG, TIFF, WebP, BMP, .npy or .npz";

  void enter(const fs::path& folder, const fs::path& subfolder) {
    std::error_code error;
    const std::set<fs::path> paths(fs::directory_iterator(folder, error), {});
    if (error) fail("cannot read the folder '{}': {}", folder.string(), error.message());
    for (const fs::path& path : paths) {
      const std::string name = path.filename();
      const bool is_hidden = name.starts_with('.') || name == "__MACOSX";
      if (fs::is_directory(path, error)) {
        // Links may lead to one folder twice, or in a circle.
        if (is_hidden || !entered_.insert(identity_of(path)).second) continue;
        recursive_ ? enter(path, subfolder / name) : other_folders_.push_back(path);
      } else if (is_named_as_picture(path) || has_extension(path, {".npy", ".npz"})) {
        // macOS leaves a ._photo.jpg beside each photo.jpg that it copies.
        if (!name.starts_with("._")) found_.push_back({path, subfolder});
      } else if (!is_hidden) {
        other_files_.push_back(path);
      }
    }
  }

  fs::path folder_;
  bool recursive_;
  std::set<fs::path> entered_;
  std::vector<RunFile> found_;
  std::vector<fs::path> other_files_;
  std::vector<fs::path> other_folders_;
};

/// It never ends inside a UTF-8 character.
std::string_view shortened(std::string_view text, size_t most) {
  while (most > 0 && most < text.size() && (text[most] & 0xc0) == 0x80) --most;
  return text.substr(0, most);
}

}  // namespace

bool is_named_as_picture(const fs::path& file) {
  return has_extension(file, {".bmp", ".btf", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"});
}

bool is_picture_file(const fs::path& file) {
  std::string start;
  try {
    start = read_start(file, npy_magic.size());
  } catch (const Error&) {
    // Its reader will say why.
  }
  if (start == npy_magic || start.starts_with("PK")) return false;
  const auto is_signature = [&](std::string_view signature) { return start.starts_with(signature); };
  return std::ranges::any_of(picture_signatures, is_signature) || is_named_as_picture(file) ||
         is_named_as_other_picture(file);
}

std::vector<RunFile> expand_folders(const std::vector<std::string>& paths, bool recursive, const fs::path& results) {
  std::vector<RunFile> files;
  for (const std::string& path : paths) {
    std::error_code unknown;
    const std::vector<RunFile> found =
        fs::is_directory(path, unknown) ? FolderSearch(path, recursive, results).finish() : std::vector{RunFile{path}};
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

ResultNames::ResultNames(fs::path folder, const std::vector<fs::path>& keep) : folder_(std::move(folder)) {
  for (const fs::path& file : keep) taken_.insert(identity_of(file));
}

fs::path ResultNames::claim(const fs::path& folder, std::string_view stem, int number, std::string_view extension) {
  const std::string suffix = number > 1 ? fmt::format("-{}", number) : "";
  const fs::path path = folder / fmt::format("{}{}{}", shortened(stem, longest_stem), suffix, extension);
  return taken_.insert(identity_of(path)).second ? path : fs::path();
}

std::vector<fs::path> ResultNames::for_arrays(const std::vector<RunFile>& files) {
  const auto claim_for = [&](const RunFile& file, int number) {
    return claim(folder_ / file.subfolder, file.path.stem().string(), number, ".npz");
  };
  // Plain names go first, so that a file called a-2.npy never loses its name to a second a.npy.
  std::vector<fs::path> results;
  for (const RunFile& file : files) results.push_back(claim_for(file, 1));
  std::map<fs::path, int> repeats;
  for (size_t i = 0; i < files.size(); ++i) {
    while (results[i].empty())
      results[i] = claim_for(files[i], ++repeats[files[i].subfolder / files[i].path.stem()] + 1);
  }
  return results;
}

fs::path ResultNames::beside(const fs::path& result, std::string_view label, std::string_view extension) {
  std::string plain(shortened(printable(label), longest_label));
  const auto is_awkward = [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(plain, is_awkward, '_');
  const std::string stem =
      fmt::format("{}.{}", shortened(result.stem().string(), longest_stem - plain.size() - 1), plain);
  fs::path path;
  for (int number = 1; path.empty(); ++number) path = claim(result.parent_path(), stem, number, extension);
  return path;
}

}  // namespace anysize::cli
