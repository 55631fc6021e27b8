// The flags of every command, and the exit codes. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "commands.h"
#include "errors.h"

namespace anysize::cli {
namespace {

/// A flag that may be given many times, with one value each time, so that it never swallows a file name.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_picture_flags(CLI::App& command, ModelFlags& flags) {
  const std::string group = "Pictures";
  const auto add = [&](const char* name, const char* form, std::optional<std::string>& value, const char* help) {
    command.add_option(name, value, help)->type_name(form)->group(group);
  };
  add("--fit", "STEPS", flags.fit,
      "How to size a picture, as steps with commas between: stretch, letterbox, crop, pad\n"
      "(each to the model's size, or to :HxW), scale:F, longest:N, shortest:N, limit:N,\n"
      "multiple:N, fill:GREY");
  add("--resample", "NAME", flags.resample, "Whose filter: pillow (default), opencv, pillow:bicubic, opencv:area, ...");
  add("--mean", "R,G,B", flags.mean, "Subtracted from values of 0 to 1, or of 0 to 255 if it is above 1");
  add("--std", "R,G,B", flags.stddev, "What they are then divided by");
  CLI::Option* bgr = command.add_flag_callback(
      "--bgr", [&flags] { flags.bgr = true; }, "The model takes blue first");
  CLI::Option* rgb = command.add_flag_callback(
      "--rgb", [&flags] { flags.bgr = false; }, "It takes red first (default)");
  bgr->group(group)->excludes(rgb->group(group));
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  command.add_option("model", flags.path, "An ONNX file or an engine file")->type_name("FILE")->required();
  command.add_option("--device", flags.device, "Where to run: cpu (default), cuda or cuda:N")->type_name("NAME");
  command.add_option("--precision", flags.precision, "On a GPU: fp32 (default), tf32 or fp16")
      ->check(CLI::IsMember({"fp32", "tf32", "fp16"}).description(""))
      ->type_name("NAME");
  command.add_option("--memory-limit", flags.memory_limit, "Refuse a size that needs more than this, such as 2G")
      ->type_name("BYTES");
  command.add_option("--threads", flags.threads, "Default: as many as this process may use")
      ->check(CLI::Range(0, 1024).description(""));
  command.add_option("--match", flags.match, "Whose Resize arithmetic to follow: onnxruntime (default), onnx, pytorch")
      ->type_name("NAME");
  add_repeated(command, "--profile", "NAME=MIN:OPT:MAX", flags.profiles,
               "Accept only these shapes. Repeat it for more inputs or more profiles");
  command.add_flag("--no-winograd", flags.no_winograd, "Convolve directly: slower, and rounds a little less");
  command.add_flag("--unfreeze", flags.unfreeze, "Make a fixed-size model dynamic first, and warn of guesses");
  add_picture_flags(command, flags);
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
  const auto [command, flags] =
      add_command(app, "run", "Run a model on pictures or arrays of any size", run, exit_code);
  command->add_option("-o,--output", flags->folder, "Where to write <input stem>.npz")->type_name("DIR")->required();
  add_repeated(*command, "--input", "NAME=FILE", flags->inputs, "One input's picture or array, the same in every run");
  command->add_flag("--png", flags->png, "Also draw the outputs that are heat maps, masks or pictures");
  command->add_option("--labels", flags->labels, "The names of a classifier's classes, one to a line")
      ->type_name("FILE");
  add_model_flags(*command, flags->model);
  command->add_option("inputs", flags->files, "JPEG, PNG, .npy or .npz files, or folders of them; one run each")
      ->type_name("FILE");
}

void add_bench(CLI::App& app, int& exit_code) {
  const auto [command, flags] = add_command(app, "bench", "Time a model at one size or at many", bench, exit_code);
  add_repeated(*command, "--shape", "NAME=SHAPE", flags->shapes, "One input's shape, such as input=1x3x480x640");
  add_repeated(*command, "--input", "NAME=FILE", flags->inputs,
               "One input's picture or array, in place of random values");
  command->add_option("--sizes", flags->sizes, "Draw each free side from this range, never the same size twice")
      ->type_name("LO..HI[:STEP]");
  command->add_option("--runs", flags->runs, "How many sizes, or runs at one size (default: 20)")
      ->check(CLI::Range(1, 1'000'000).description(""));
  command->add_flag("--per-op", flags->per_op, "Show each step's kernel, time, GFLOP/s and GB/s");
  command->add_flag("--json", flags->json, "Print JSON");
  add_model_flags(*command, flags->model);
}

int parse_and_run(int argc, char** argv) {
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
  app.add_subcommand("trtexec", "Build and time a model, with the flags of TensorRT's trtexec");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_fine : exit_usage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return exit_usage;
  }
  return exit_code;
}

int dispatch(int argc, char** argv) {
  // A link called trtexec serves scripts that cannot be changed.
  if (std::filesystem::path(argv[0]).filename() == "trtexec") return trtexec({argv + 1, argv + argc});
  if (argc > 1 && std::string_view(argv[1]) == "trtexec") return trtexec({argv + 2, argv + argc});
  return parse_and_run(argc, argv);
}

}  // namespace
}  // namespace anysize::cli

int main(int argc, char** argv) {
  using namespace anysize::cli;
  // Past a limit on file size, let the write fail, so that it is reported and its temporary file removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int exit_code = dispatch(argc, argv);
    if (std::fflush(stdout) != 0) fail("cannot write to standard output");
    return exit_code;
  } catch (const UsageError& error) {
    report(error);
    return exit_usage;
  } catch (const std::exception& error) {
    report(error);
    return exit_refused;
  }
}
