// Which files `anysize run` reads, and what it calls those that it writes.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace anysize::cli {

/// By its content, or failing that by its name, so that a bad file is refused as what it was meant to be.
bool is_picture_file(const std::filesystem::path& file);

/// The files themselves, and the pictures and arrays of each folder in order of name.
std::vector<std::filesystem::path> expand_folders(const std::vector<std::string>& paths);

/// Hands out names in a folder, never the same twice, and never that of a file to keep.
class ResultNames {
 public:
  ResultNames(std::filesystem::path folder, const std::vector<std::filesystem::path>& keep);

  /// STEM.npz for each file. Where that is taken: STEM-2.npz, and so on.
  std::vector<std::filesystem::path> for_arrays(const std::vector<std::filesystem::path>& files);

  /// STEM.LABEL.png, for the result STEM.npz. The label may hold any characters.
  std::filesystem::path for_drawing(const std::filesystem::path& result, std::string_view label);

 private:
  /// Empty if it is taken.
  std::filesystem::path claim(std::string_view stem, int number, std::string_view extension);

  std::filesystem::path folder_;
  std::set<std::filesystem::path> taken_;
};

}  // namespace anysize::cli
