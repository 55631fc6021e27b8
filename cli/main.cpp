// The flags of every command, and the exit codes. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/os.h"
#include "commands.h"
#include "errors.h"
#include "notation.h"
#include "suggestion.h"
#include "terminal.h"

namespace anysize::cli {
namespace {

/// A flag that may be given many times, with one value each time, so that it never swallows a file name.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

/// A flag that takes one of a few names, and turns on the flag that it `implies`.
template <class Value>
void add_choice(CLI::App& command, const std::string& flag, const Named<Value>& choices, Value& value, bool& implies,
                const std::string& help) {
  std::vector<std::string> names;
  for (const auto& [name, choice] : choices) names.push_back(name);
  const auto set = [choices, &value, &implies](const std::string& name) {
    value = *find_named(choices, name);
    implies = true;
  };
  command.add_option_function<std::string>(flag, set, help)
      ->check(CLI::IsMember(names).description(""))
      ->type_name("NAME");
}

void add_option_flags(CLI::App& command, const OptionInfo& option, Options& options) {
  using enum OptionInfo::Type;
  std::string flag(option.flag);
  if (flag.empty()) flag = fmt::format("--{}", option.key);
  std::replace(flag.begin(), flag.end(), '_', '-');
  std::string help(option.help);
  if (option.default_value && option.type == text)
    help += fmt::format(" (default: {})", std::get<std::string>(*option.default_value));
  const std::string group = option.is_for_pictures ? "Pictures" : "Options";

  if (option.type == boolean) {
    const auto set = [&](bool value) { return [&, value] { set_option(options, option.key, value); }; };
    CLI::Option* on = command.add_flag_callback(flag, set(true), help)->group(group);
    if (option.off_flag.empty()) return;
    on->excludes(command.add_flag_callback(std::string(option.off_flag), set(false), "The opposite")->group(group));
    return;
  }
  const auto set = [&](const std::vector<std::string>& texts) {
    set_from_flags(options, option, texts);
    return true;
  };
  const bool repeats = option.type == names || option.type == profiles;
  CLI::Option* added = command.add_option(flag, set, repeats ? help + ". It may be repeated" : help);
  added->type_name(std::string(option.placeholder))->group(group);
  if (repeats) added->take_all();
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  command.add_option("model", flags.path, "An ONNX file or an engine file")->type_name("FILE")->required();
  for (const OptionInfo& option : option_table()) add_option_flags(command, option, flags.options);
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

void add_examples(CLI::App& command, std::initializer_list<const char*> lines) {
  std::string text = "Examples:";
  for (const char* line : lines) text += fmt::format("\n  anysize {}", line);
  command.footer(text);
}

void add_check(CLI::App& app, int& exit_code) {
  const auto [command, flags] =
      add_command<CheckFlags>(app, "check", "Show which sizes a model takes, and what is frozen", check, exit_code);
  add_examples(*command, {"check model.onnx", "check model.onnx --shape input=1x3x480x640 --html report.html"});
  command->add_option("model", flags->path, "An ONNX file or an engine file")->type_name("FILE")->required();
  add_repeated(*command, "--shape", "NAME=SHAPE", flags->shapes, "Also try this shape, such as input=1x3x480x640");
  add_repeated(*command, "--exported-at", "[NAME=]SHAPE", flags->exported_at,
               "The shape that a dynamic file was traced at");
  command->add_option("--target", flags->target, "tensorrt, or tensorrt:8.6: also warn of what its parser lacks")
      ->check([](const std::string& name) { return name.starts_with("tensorrt") ? "" : name + " is not tensorrt"; })
      ->type_name("NAME");
  command->add_option("--match", flags->match, "Whose Resize arithmetic to follow")->type_name("NAME");
  command->add_flag("--json", flags->json, "Print the report as JSON");
  command->add_option("--html", flags->html, "Also write the report as one page, with the graph")->type_name("FILE");
}

void add_unfreeze(CLI::App& app, int& exit_code) {
  const auto [command, flags] =
      add_command<UnfreezeFlags>(app, "unfreeze", "Make a fixed-size model dynamic", unfreeze, exit_code);
  add_examples(*command, {"unfreeze model.onnx -o dynamic.onnx",
                          "unfreeze at_224.onnx at_320.onnx -o dynamic.onnx --axes height,width"});
  command->add_option("models", flags->paths, "The model, and then any exports of it at other sizes")
      ->type_name("FILE")
      ->required();
  command->add_option("-o,--output", flags->output, "The ONNX file to write")->type_name("FILE")->required();
  add_repeated(*command, "--axes", "LIST", flags->axes, "What to free: batch,height,width (default), or INPUT:AXIS")
      ->delimiter(',');
  add_repeated(*command, "--exported-at", "[NAME=]SHAPE", flags->exported_at,
               "The shape that a dynamic file was traced at");
  add_repeated(*command, "--choose", "NODE=READING", flags->choices, "Take another reading in place of a guess");
  add_repeated(*command, "--resize", "NODE=RULE", flags->resizes,
               "What a Resize does: longest:1024, shortest:256, scale:2, size:224x320, input, like:TENSOR");
  command->add_option("--match", flags->match, "pytorch: correct the bilinear coordinates of opsets 9 and 10")
      ->type_name("NAME");
  command->add_flag("--interpolate-tables", flags->interpolate_tables, "Resize learned position tables (not exact)");
}

void add_build(CLI::App& app, int& exit_code) {
  const auto [command, flags] = add_command(app, "build", "Write a model as an engine file", build, exit_code);
  add_examples(*command, {"build model.onnx -o model.engine",
                          "build yolo.onnx -o yolo.engine --fit letterbox:640,fill:114 --resample opencv"});
  command->add_option("-o,--output", flags->output, "The engine file to write")->type_name("FILE")->required();
  add_model_flags(*command, flags->model);
}

void add_run(CLI::App& app, int& exit_code) {
  const auto [command, flags] =
      add_command(app, "run", "Run a model on pictures or arrays of any size", run, exit_code);
  add_examples(*command, {"run model.onnx photo.jpg -o out/ --png",
                          "run model.onnx photos/ -o out/ --recursive --fit pad --png-size picture --no-npz",
                          "run model.onnx slide.tif -o out/ --tiled --memory-limit 1G --tiff --no-npz",
                          "run classifier.onnx photo.jpg --fit shortest:256,crop:224 --labels config.json --no-npz"});
  command->add_option("-o,--output", flags->folder, "Where to write <input stem>.npz, and any drawings")
      ->type_name("DIR");
  command->add_flag("-r,--recursive", flags->recursive, "Also go into the folders inside a folder");
  command->add_flag("--no-npz", flags->no_npz, "Write no arrays");
  command->add_flag("--npy", flags->npy, "Write a .npy file for each output, in place of the .npz file");
  add_repeated(*command, "--input", "NAME=FILE", flags->inputs, "One input's picture or array, the same in every run");
  command->add_flag("--png", flags->png, "Also draw the outputs that are heat maps, masks or pictures");
  const Named<ImageSize> sizes{
      {"output", ImageSize::output}, {"unpadded", ImageSize::unpadded}, {"picture", ImageSize::picture}};
  add_choice(*command, "--png-size", sizes, flags->png_size, flags->png,
             "Draw at this size: output (default), unpadded, or picture");
  command->add_flag("--tiff", flags->tiff, "Also write those outputs as tiled BigTIFF, with the input's GeoTIFF tags");
  add_choice(*command, "--tiff-as",
             {{"picture", TiffContent::picture}, {"classes", TiffContent::classes}, {"raw", TiffContent::raw}},
             flags->tiff_content, flags->tiff, "What it holds: picture, classes, or raw (default: by its channels)");
  add_choice(*command, "--tiff-size", sizes, flags->tiff_size, flags->tiff, "Its size, as with --png-size");
  command->add_option("--labels", flags->labels, "The names of a classifier's classes: lines, JSON, YAML or CSV")
      ->type_name("FILE");
  add_model_flags(*command, flags->model);
  command
      ->add_option("inputs", flags->files,
                   "Pictures (JPEG, PNG, TIFF, WebP, BMP), .npy or .npz files, or folders; one run each")
      ->type_name("FILE");
}

void add_bench(CLI::App& app, int& exit_code) {
  const auto [command, flags] = add_command(app, "bench", "Time a model at one size or at many", bench, exit_code);
  add_examples(*command,
               {"bench model.onnx --shape input=1x3x480x640 --per-op", "bench model.onnx --sizes 256..1024 --runs 50"});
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

void add_triton(CLI::App& app, int& exit_code) {
  const auto [command, flags] =
      add_command(app, "triton", "Write a model repository for Triton Inference Server", triton, exit_code);
  add_examples(*command, {"triton model.onnx -o models/", "triton yolo.onnx -o models/ --fit letterbox:640,fill:114"});
  command->add_option("-o,--output", flags->repository, "The repository, which may hold other models")
      ->type_name("DIR")
      ->required();
  command->add_option("--name", flags->name, "The model's name there (default: that of its file)")->type_name("NAME");
  command->add_option("--max-batch-size", flags->max_batch_size, "Pictures in one batch, or 0 for none (default: 32)")
      ->check(CLI::Range(0, 1'000'000).description(""))
      ->type_name("N");
  add_model_flags(*command, flags->model);
}

void expect_a_command(const CLI::App& app, std::string_view word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  const std::string meant = word == "help" ? "--help" : closest_to(word, names);
  if (!meant.empty()) fail<UsageError>("'{}' is not a command; did you mean '{}'?", word, meant);
  fail<UsageError>("'{}' is not a command; the commands are {}", word, quoted(names));
}

/// Throws for the first unknown flag that is close to a known one.
void suggest_flags(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options())
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with("--")) continue;
    const std::string flag = word.substr(0, word.find('='));
    if (const std::string meant = closest_to(flag.substr(2), names); !meant.empty())
      fail<UsageError>("{} has no flag '{}'; did you mean '--{}'?", command.get_name(), flag, meant);
  }
}

/// Prints the help, the version or the complaint that ended the parsing, and returns the exit code.
int explain(const CLI::App& app, const CLI::ParseError& stop) {
  if (stop.get_exit_code() != 0) {
    for (const CLI::App* command : app.get_subcommands()) suggest_flags(*command);
  }
  std::ostringstream text;
  const bool is_fine = app.exit(stop, text, text) == 0;
  print_to(is_fine ? stdout : stderr, "{}", text.str());
  return is_fine ? exit_fine : exit_usage;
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
  add_triton(app, exit_code);
  app.add_subcommand("trtexec", "Build and time a model, with the flags of TensorRT's trtexec");
  add_examples(app, {"check model.onnx", "unfreeze model.onnx -o dynamic.onnx",
                     "run dynamic.onnx photos/ -o out/ --png", "run --help"});
  if (argc > 1) expect_a_command(app, argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return explain(app, error);
  }
  if (app.get_subcommands().empty()) {
    print_to(stderr, "{}", app.help());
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
  anysize::os::survive_file_size_limit();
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
