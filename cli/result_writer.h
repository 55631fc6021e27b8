// Writing one run's outputs as arrays, drawings and TIFF files, and saying what was written.
#pragma once

#include <filesystem>
#include <string>

#include "classes.h"
#include "commands.h"
#include "progress.h"
#include "run_files.h"
#include "run_pipeline.h"

namespace anysize::cli {

/// Of the inputs that the engine fits.
Named<Placement> placements_of(const Named<InputForm>& inputs, const Engine& engine);

class ResultWriter {
 public:
  /// `named_files` are those of --input.
  ResultWriter(const Engine& engine, const RunFlags& flags, Named<std::filesystem::path> named_files,
               ResultNames& names, ProgressBar& progress);

  /// Before a long run, of whose outputs it looks only at the types and shapes. It throws if the results cannot fit
  /// the disk, and warns if that depends on how well they compress.
  void check_room(const FinishedRun& run, const std::filesystem::path& source) const;

  /// Returns what to print of the results.
  std::string write(const FinishedRun& run, const std::filesystem::path& source, const std::filesystem::path& result);

  void warn_if_nothing_was_drawn() const;

 private:
  using Paths = std::vector<std::string>;
  struct MainInput;

  MainInput main_input(const FinishedRun& run, const std::filesystem::path& source) const;
  Named<OutputImage> images_to_draw(const std::string& name, const SlicedArray& output, const MainInput& input) const;
  Named<OutputImage> images_for_tiff(const std::string& name, const SlicedArray& output, const MainInput& input) const;

  std::string write_array(const std::string& name, const SlicedArray& array, const std::filesystem::path& result);
  void write_images(const std::string& name, const SlicedArray& output, const MainInput& input,
                    const std::filesystem::path& result, Paths& written);
  void write_file(const std::filesystem::path& path, std::size_t bytes,
                  const std::function<void(const Progress&)>& write) const;

  const Engine& engine_;
  const RunFlags& flags_;
  Named<std::filesystem::path> named_files_;
  ResultNames& names_;
  ProgressBar& progress_;
  Classes classes_;
  bool has_run_ = false;
  bool has_drawn_ = false;
};

}  // namespace anysize::cli
