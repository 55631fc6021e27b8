// anysize run: one run, and one set of result files, for each input file.
#include <algorithm>
#include <optional>

#include "commands.h"
#include "errors.h"
#include "inputs.h"
#include "progress.h"
#include "result_writer.h"
#include "run_files.h"
#include "run_pipeline.h"
#include "terminal.h"
#include "tiled_runs.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

/// A picture that is not held cannot be prepared beforehand, so a tiled engine needs a fit even to keep its size.
/// Only loading shows whether an engine file has one of its own.
Engine load_engine_to_run(const RunFlags& flags, const std::vector<RunFile>& files) {
  {
    Engine engine = load_engine(flags.model);
    if (!engine.options().tiled || engine.options().fit) return engine;
    const bool has_pictures = std::ranges::any_of(files, is_picture_file, &RunFile::path) ||
                              std::ranges::any_of(parse_input_flags(flags.inputs, engine), is_picture_file,
                                                  &Named<fs::path>::value_type::second);
    if (!has_pictures) return engine;
  }
  Options options = flags.model.options;
  options.fit = "none";
  try {
    return Engine::load(flags.model.path, options);
  } catch (const Error&) {
    // The model takes no pictures. Each will be refused, and the arrays still run.
    return Engine::load(flags.model.path, flags.model.options);
  }
}

}  // namespace

int run(const RunFlags& flags) {
  if (flags.files.empty() && flags.inputs.empty()) {
    fail<UsageError>("there is nothing to run on; give pictures, .npy or .npz files, or --input NAME=FILE");
  }
  if (flags.folder.empty() && (flags.png || flags.tiff || flags.npy || !flags.no_npz))
    fail<UsageError>("the name of the output folder is empty or missing; give it with --output DIR");
  std::vector<RunFile> files = expand_folders(flags.files, flags.recursive, flags.folder);
  const Engine engine = load_engine_to_run(flags, files);
  const bool is_tiled = engine.options().tiled;
  const Named<fs::path> named_files = parse_input_flags(flags.inputs, engine);
  const Named<Tensor> given = is_tiled ? Named<Tensor>() : read_named_inputs(named_files, engine);
  const Named<OpenedArray> opened = is_tiled ? open_named_inputs(named_files, engine) : Named<OpenedArray>();

  const bool all_given = files.empty();
  if (all_given) files.push_back({named_files.front().second});
  std::vector<fs::path> keep{flags.model.path};
  for (const RunFile& file : files) keep.push_back(file.path);
  for (const auto& [name, file] : named_files) keep.push_back(file);
  ResultNames names(flags.folder, keep);
  const std::vector<fs::path> results = names.for_arrays(files);

  ProgressBar progress(files.size());
  ResultWriter writer(engine, flags, named_files, names, progress);
  std::optional<RunPipeline> pipeline;
  if (!is_tiled) {
    pipeline.emplace(engine, files.size(),
                     [&](size_t i) { return all_given ? given : read_other_inputs(files[i].path, given, engine); });
  }
  const auto run_on = [&](const fs::path& file) {
    if (pipeline) return pipeline->next();
    const auto check = [&](const FinishedRun& run) { writer.check_room(run, file); };
    return run_tiled(engine, all_given ? opened : open_other_inputs(file, opened, engine), check, progress);
  };

  size_t failures = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    progress.show(i);
    try {
      const FinishedRun finished = run_on(files[i].path);
      const std::string text = writer.write(finished, files[i].path, results[i]);
      progress.hide();
      print_out("{}", text);
      std::fflush(stdout);
    } catch (const std::exception& error) {
      progress.hide();
      report(error, files[i].path.string());
      ++failures;
    }
  }
  writer.warn_if_nothing_was_drawn();
  if (failures > 0 && files.size() > 1) fail("{} of {} inputs failed", failures, files.size());
  return failures == 0 ? exit_fine : exit_refused;
}

}  // namespace anysize::cli
