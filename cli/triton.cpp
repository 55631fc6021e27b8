// anysize triton: adds a model to a Triton repository, with its configuration and the back end that serves it.
#include <filesystem>
#include <limits>

#include "base/os.h"
#include "commands.h"
#include "errors.h"
#include "files.h"
#include "notation.h"
#include "terminal.h"
#include "triton_config.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

/// In a wheel; then as seen from an installed command, or from the build tree.
fs::path find_our_library(std::string_view name) {
  for (const char* place : {".", "../lib*/anysize", "../lib/*/anysize", "../lib*"}) {
    if (const auto path = os::find_beside_binary(fmt::format("{}/{}", place, name))) return *path;
  }
  fail("this anysize was built without {}; `make` builds it", name);
}

/// By renaming, so that a server which has the earlier copy loaded is not harmed.
void copy_into(const fs::path& folder, const fs::path& file) {
  make_folder(folder);
  write_text(folder / file.filename(), read_start(file, std::numeric_limits<std::size_t>::max()));
}

/// With the libraries that it needs, since Triton's container has none of them.
void copy_back_end(const fs::path& folder, const fs::path& library) {
  copy_into(folder, library);
  std::error_code absent;
  for (const fs::directory_entry& needed : fs::directory_iterator(library.parent_path() / "lib", absent))
    copy_into(folder / "lib", needed);
}

std::string name_in_repository(const TritonFlags& flags) {
  const std::string name = flags.name.empty() ? fs::path(flags.model.path).stem().string() : flags.name;
  // Triton skips a folder whose name starts with a dot.
  if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos)
    fail<UsageError>("'{}' cannot be the name of a model in Triton; give another with --name", name);
  return name;
}

}  // namespace

int triton(const TritonFlags& flags) {
  const fs::path library = find_our_library("libtriton_anysize.so");
  const Engine engine = load_engine(flags.model);
  const fs::path folder = fs::path(flags.repository) / name_in_repository(flags);
  const fs::path engine_file = folder / "1/model.engine";
  refuse_to_overwrite(flags.model.path, engine_file, "the repository");

  const std::string obstacle = flags.max_batch_size > 0 ? obstacle_to_batching(engine) : "";
  if (!obstacle.empty()) print_to(stderr, "warning: requests will run one at a time: {}\n", obstacle);
  const std::string config = triton_config(engine, flags.model.options, obstacle.empty() ? flags.max_batch_size : 0);

  const Uninterrupted until_written;
  copy_back_end(folder, library);
  if (engine.options().device != "cpu") copy_into(folder, find_our_library("libanysize_cuda.so"));
  make_folder(engine_file.parent_path());
  engine.save(engine_file);
  write_text(folder / "config.pbtxt", config);

  for (const TensorInfo& input : engine.inputs())
    print_out("input   {}: {}\n", input.name,
              takes_picture_files(engine, input) ? "a picture file's bytes" : describe(input));
  for (const TensorInfo& output : engine.outputs()) print_out("output  {}: {}\n", output.name, describe(output));
  print_out("wrote   {}\n", folder.string());
  return exit_fine;
}

}  // namespace anysize::cli
