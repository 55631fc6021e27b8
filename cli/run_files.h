// Which files `anysize run` reads, and what it calls those that it writes.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace anysize::cli {

/// Whether its extension is that of a picture format that is read.
bool is_named_as_picture(const std::filesystem::path& file);

/// By its content, or failing that by its name, so that a damaged picture gets the picture reader's error.
bool is_picture_file(const std::filesystem::path& file);

struct RunFile {
  std::filesystem::path path;
  /// From the folder that was given down to the file's own. Its results go as deep into the output folder.
  std::filesystem::path subfolder = {};
};

/// The files themselves, and the pictures and arrays of each folder in order of name. It warns of what it leaves out.
/// A `recursive` search never enters `results`.
std::vector<RunFile> expand_folders(const std::vector<std::string>& paths, bool recursive,
                                    const std::filesystem::path& results);

/// Hands out names in a folder, never the same twice, and never that of a file to keep.
class ResultNames {
 public:
  ResultNames(std::filesystem::path folder, const std::vector<std::filesystem::path>& keep);

  /// STEM.npz for each file. Where that is taken: STEM-2.npz, and so on.
  std::vector<std::filesystem::path> for_arrays(const std::vector<RunFile>& files);

  /// Such as STEM.LABEL.png, for the result STEM.npz. The label may hold any characters.
  std::filesystem::path beside(const std::filesystem::path& result, std::string_view label, std::string_view extension);

 private:
  /// Empty if it is taken.
  std::filesystem::path claim(const std::filesystem::path& folder, std::string_view stem, int number,
                              std::string_view extension);

  std::filesystem::path folder_;
  std::set<std::filesystem::path> taken_;
};

}  // namespace anysize::cli
