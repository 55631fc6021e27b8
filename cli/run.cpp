// anysize run: one run, and one .npz file of outputs, for each input file.
#include <algorithm>
#include <cctype>
#include <set>

#include "array_files.h"
#include "commands.h"
#include "errors.h"
#include "inputs.h"
#include "notation.h"
#include "stopwatch.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

bool is_array_file(const fs::path& file) {
  std::string extension = file.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension == ".npy" || extension == ".npz";
}

/// The files themselves, and the array files of each folder in order of name.
std::vector<fs::path> expand_folders(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code error;
    if (!fs::is_directory(path, error)) {
      files.emplace_back(path);
      continue;
    }
    std::set<fs::path> found;
    for (const auto& entry : fs::directory_iterator(path, error)) {
      if (is_array_file(entry.path())) found.insert(entry.path());
    }
    if (error) fail("cannot read the folder '{}': {}", path, error.message());
    if (found.empty()) fail("the folder '{}' holds no .npy or .npz file", path);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

fs::path identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

/// `folder`/STEM.npz for each file. Where that is taken, by another result or by a file to `keep`: STEM-2.npz, ...
std::vector<fs::path> result_paths(const std::vector<fs::path>& files, const fs::path& folder,
                                   const std::vector<fs::path>& keep) {
  std::set<fs::path> taken;
  for (const fs::path& file : keep) taken.insert(identity_of(file));

  std::vector<fs::path> results(files.size());
  const auto claim = [&](size_t i, const std::string& suffix) {
    const fs::path path = folder / (files[i].stem().string() + suffix + ".npz");
    if (taken.insert(identity_of(path)).second) results[i] = path;
  };
  // Plain names go first, so that a file called a-2.npy never loses its name to a second a.npy.
  for (size_t i = 0; i < files.size(); ++i) claim(i, "");
  for (size_t i = 0; i < files.size(); ++i) {
    for (int number = 2; results[i].empty(); ++number) claim(i, fmt::format("-{}", number));
  }
  return results;
}

void run_once(const Engine& engine, const Named<Tensor>& inputs, const fs::path& source, const fs::path& result) {
  Stopwatch watch;
  const Named<Tensor> outputs = engine.run(inputs);
  const double milliseconds = watch.lap();

  std::error_code error;
  fs::create_directories(result.parent_path(), error);
  if (error) fail("cannot make the folder '{}': {}", result.parent_path().string(), error.message());
  write_npz(result, outputs);

  fmt::print("{} -> {} ({:.2f} ms)\n", source.string(), result.string(), milliseconds);
  for (const auto& [name, tensor] : outputs) {
    fmt::print("  {}: {} {}\n", name, name_of(tensor.dtype()), describe(tensor.shape()));
  }
  std::fflush(stdout);
}

}  // namespace

int run(const RunFlags& flags) {
  if (flags.files.empty() && flags.inputs.empty()) {
    fail<UsageError>("there is nothing to run on; give .npy or .npz files, or --input NAME=FILE");
  }
  if (flags.folder.empty()) fail<UsageError>("the name of the output folder is empty");
  std::vector<fs::path> files = expand_folders(flags.files);
  const Engine engine = load_engine(flags.model);
  const Named<fs::path> named_files = parse_input_flags(flags.inputs, engine);
  const Named<Tensor> given = read_named_inputs(named_files);

  const bool all_given = files.empty();
  if (all_given) files.push_back(named_files.front().second);
  std::vector<fs::path> keep = files;
  keep.emplace_back(flags.model.path);
  for (const auto& [name, file] : named_files) keep.push_back(file);
  const std::vector<fs::path> results = result_paths(files, flags.folder, keep);

  size_t failures = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      run_once(engine, all_given ? given : read_other_inputs(files[i], given, engine), files[i], results[i]);
    } catch (const std::exception& error) {
      report(error, files[i].string());
      ++failures;
    }
  }
  if (failures > 0 && files.size() > 1) fail("{} of {} inputs failed", failures, files.size());
  return failures == 0 ? exit_fine : exit_refused;
}

}  // namespace anysize::cli
