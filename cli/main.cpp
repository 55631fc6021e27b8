// The flags of every command, and the exit codes. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <csignal>

#include "commands.h"
#include "errors.h"

namespace anysize::cli {
namespace {

/// A flag that may be given many times, with one value each time, so that it never swallows a file name.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  command.add_option("model", flags.path, "An ONNX file or an engine file")->type_name("FILE")->required();
  command.add_option("--device", flags.device, "Where to run (default: cpu)")->type_name("NAME");
  command.add_option("--threads", flags.threads, "Default: as many as this process may use")
      ->check(CLI::Range(0, 1024).description(""));
  command.add_option("--match", flags.match, "Whose Resize arithmetic to follow: onnxruntime (default), onnx, pytorch")
      ->type_name("NAME");
  add_repeated(command, "--profile", "NAME=MIN:OPT:MAX", flags.profiles,
               "Accept only these shapes. Repeat it for more inputs or more profiles");
  command.add_flag("--no-winograd", flags.no_winograd, "Convolve directly: slower, and rounds a little less");
  command.add_flag("--unfreeze", flags.unfreeze, "Make a fixed-size model dynamic first, and warn of guesses");
}

/// Adds a command. The flags returned are filled in, and given to `action`, if the user picks it.
template <class Flags>
std::pair<CLI::App*, Flags*> add_command(CLI::App& app, const std::string& name, const std::string& help,
                                         int (*action)(const Flags&), int& exit_code) {
  const auto flags = std::make_shared<Flags>();
  CLI::App* command = app.add_subcommand(name, help);
  command->callback([flags, action, &exit_code] { exit_code = action(*flags); });
  return {command, flags.get()};
}

void add_check(CLI::App& app, int& exit_code) {
  const auto [command, flags] =
      add_command<CheckFlags>(app, "check", "Show which sizes a model takes, and what is frozen", check, exit_code);
  command->add_option("model", flags->path, "An ONNX file or an engine file")->type_name("FILE")->required();
  add_repeated(*command, "--shape", "NAME=SHAPE", flags->shapes, "Also try this shape, such as input=1x3x480x640");
  command->add_option("--target", flags->target, "tensorrt: also warn of what its parser refuses")
      ->check(CLI::IsMember({"tensorrt"}).description(""))
      ->type_name("NAME");
  command->add_option("--match", flags->match, "Whose Resize arithmetic to follow")->type_name("NAME");
  command->add_flag("--json", flags->json, "Print the report as JSON");
  command->add_option("--html", flags->html, "Also write the report as one page, with the graph")->type_name("FILE");
}

void add_unfreeze(CLI::App& app, int& exit_code) {
  const auto [command, flags] =
      add_command<UnfreezeFlags>(app, "unfreeze", "Make a fixed-size model dynamic", unfreeze, exit_code);
  command->add_option("models", flags->paths, "The model, and then any exports of it at other sizes")
      ->type_name("FILE")
      ->required();
  command->add_option("-o,--output", flags->output, "The ONNX file to write")->type_name("FILE")->required();
  add_repeated(*command, "--axes", "LIST", flags->axes, "What to free: batch,height,width (default), or INPUT:AXIS")
      ->delimiter(',');
  add_repeated(*command, "--choose", "NODE=READING", flags->choices, "Take another reading in place of a guess");
  add_repeated(*command, "--resize", "NODE=RULE", flags->resizes,
               "What a Resize does: longest:1024, shortest:256, scale:2, size:224x320, input, like:TENSOR");
  command->add_option("--match", flags->match, "pytorch: correct the bilinear coordinates of opsets 9 and 10")
      ->type_name("NAME");
  command->add_flag("--interpolate-tables", flags->interpolate_tables, "Resize learned position tables (not exact)");
}

void add_build(CLI::App& app, int& exit_code) {
  const auto [command, flags] = add_command(app, "build", "Write a model as an engine file", build, exit_code);
  command->add_option("-o,--output", flags->output, "The engine file to write")->type_name("FILE")->required();
  add_model_flags(*command, flags->model);
}

void add_run(CLI::App& app, int& exit_code) {
  const auto [command, flags] = add_command(app, "run", "Run a model on arrays of any size", run, exit_code);
  command->add_option("-o,--output", flags->folder, "Where to write <input stem>.npz")->type_name("DIR")->required();
  add_repeated(*command, "--input", "NAME=FILE", flags->inputs, "One input's array, the same in every run");
  add_model_flags(*command, flags->model);
  command->add_option("inputs", flags->files, ".npy or .npz files, or folders of them; one run each")
      ->type_name("FILE");
}

void add_bench(CLI::App& app, int& exit_code) {
  const auto [command, flags] = add_command(app, "bench", "Time a model at one size or at many", bench, exit_code);
  add_repeated(*command, "--shape", "NAME=SHAPE", flags->shapes, "One input's shape, such as input=1x3x480x640");
  add_repeated(*command, "--input", "NAME=FILE", flags->inputs, "One input's array, in place of random values");
  command->add_option("--sizes", flags->sizes, "Draw each free side from this range, never the same size twice")
      ->type_name("LO..HI[:STEP]");
  command->add_option("--runs", flags->runs, "How many sizes, or runs at one size (default: 20)")
      ->check(CLI::Range(1, 1'000'000).description(""));
  command->add_flag("--per-op", flags->per_op, "Show each step's kernel, time, GFLOP/s and GB/s");
  command->add_flag("--json", flags->json, "Print JSON");
  add_model_flags(*command, flags->model);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Compiles a vision model once and runs it at any input size.", "anysize");
  app.set_version_flag("--version", fmt::format("anysize {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);

  int exit_code = exit_fine;
  add_check(app, exit_code);
  add_unfreeze(app, exit_code);
  add_build(app, exit_code);
  add_run(app, exit_code);
  add_bench(app, exit_code);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_fine : exit_usage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return exit_usage;
  }
  if (std::fflush(stdout) != 0) fail("cannot write to standard output");
  return exit_code;
}

}  // namespace
}  // namespace anysize::cli

int main(int argc, char** argv) {
  using namespace anysize::cli;
  // Past a limit on file size, let the write fail, so that it is reported and its temporary file removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return dispatch(argc, argv);
  } catch (const UsageError& error) {
    report(error);
    return exit_usage;
  } catch (const std::exception& error) {
    report(error);
    return exit_refused;
  }
}
