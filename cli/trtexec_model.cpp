#include "trtexec_model.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "anysize/diagnose.h"
#include "errors.h"
#include "files.h"
#include "inputs.h"
#include "notation.h"
#include "npy.h"
#include "trtexec_report.h"
#include "workload.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

Options options_for(const TrtexecFlags& flags) {
  Options options;
  if (usable_gpus() == 0) {
    print_notice(fmt::format("there is no usable GPU, so this runs on the CPU{}",
                             flags.fp16 ? ", in fp32 rather than fp16" : ""));
    return options;
  }
  options.device = fmt::format("cuda:{}", flags.device.value_or(0));
  // An engine file has its own precision.
  if (flags.fp16 || flags.no_tf32 || flags.load_engine.empty())
    options.precision = flags.fp16 ? "fp16" : flags.no_tf32 ? "fp32" : "tf32";
  return options;
}

/// The inputs that a name stands for: that input, or those that match it where it holds a `*`.
std::vector<std::string> inputs_matching(const std::string& pattern, const Engine& engine) {
  std::vector<std::string> names = input_names(engine);
  if (std::ranges::count(names, pattern) > 0) return {pattern};
  const size_t star = pattern.find('*');
  std::erase_if(names, [&](const std::string& name) {
    return star == std::string::npos || name.size() + 1 < pattern.size() ||
           !name.starts_with(pattern.substr(0, star)) || !name.ends_with(pattern.substr(star + 1));
  });
  if (names.empty()) fail("the model has no input '{}'; it has {}", pattern, quoted(input_names(engine)));
  return names;
}

/// By input. An input's own name wins over a pattern.
template <class Entries>
auto by_input(const Entries& entries, const Engine& engine) {
  std::map<std::string, typename Entries::value_type::second_type> found;
  for (const auto& [pattern, value] : entries) {
    for (const std::string& name : inputs_matching(pattern, engine)) {
      if (name == pattern || !found.contains(name)) found[name] = value;
    }
  }
  return found;
}

/// Each "INPUT:AXIS" that the file fixes and that one of the shapes would change.
std::vector<std::string> axes_to_free(const Engine& engine, const std::vector<Profile>& profiles,
                                      const std::map<std::string, Shape>& shapes) {
  std::set<std::string> axes;
  for (const TensorInfo& input : engine.inputs()) {
    const auto compare = [&](const Shape& shape) {
      for (size_t axis = 0; shape.size() == input.shape.size() && axis < shape.size(); ++axis) {
        const auto* fixed = std::get_if<int64_t>(&input.shape[axis]);
        if (fixed && *fixed != shape[axis]) axes.insert(fmt::format("{}:{}", input.name, axis));
      }
    };
    if (const auto found = shapes.find(input.name); found != shapes.end()) compare(found->second);
    for (const Profile& profile : profiles) {
      const auto found = profile.find(input.name);
      if (found == profile.end()) continue;
      compare(found->second.min);
      compare(found->second.max);
    }
  }
  return {axes.begin(), axes.end()};
}

std::string unfrozen_with_proof(const std::string& path, const std::vector<std::string>& axes, const Engine& fixed) {
  std::string subject = fmt::format("'{}' is fixed at", path);
  for (const TensorInfo& input : fixed.inputs()) subject += fmt::format(" {}: {}", input.name, describe(input));
  Unfrozen repair;
  try {
    repair = unfreeze(path, {.axes = axes});
  } catch (const Error& error) {
    fail("{}, and cannot be unfrozen for these shapes: {}", subject, error.what());
  }
  std::string guesses;
  for (const Edit& edit : repair.edits) {
    if (edit.certainty != Edit::Certainty::proved)
      guesses += fmt::format("\n  it is a guess that {} {}", edit.node, edit.change);
  }
  if (!guesses.empty()) {
    fail(
        "{}, and not every edit that would unfreeze it is proved{}\n  look them over with `anysize unfreeze {} -o "
        "dynamic.onnx`, and then give --onnx=dynamic.onnx",
        subject, guesses, path);
  }
  const size_t count = repair.edits.size();
  print_notice(fmt::format("{}, so it was unfrozen for these shapes; {}", subject,
                           count == 0   ? "no node needed an edit"
                           : count == 1 ? "its one edit is proved"
                                        : fmt::format("all {} edits are proved", count)));
  return repair.bytes();
}

Engine load_for_shapes(const TrtexecFlags& flags, Options options) {
  const std::string& path = flags.load_engine.empty() ? flags.onnx : flags.load_engine;
  if (!flags.load_engine.empty()) return Engine::load(path, options);

  std::optional<Engine> engine;
  bool has_profiles = true;
  try {
    Options with_profiles = options;
    if (!flags.profiles.empty()) with_profiles.profiles = flags.profiles;
    engine = Engine::load(path, with_profiles);
  } catch (const ShapeError&) {
    // The file is fixed, or a name is a pattern. Its inputs will tell which.
    engine = Engine::load(path, options);
    has_profiles = false;
  }
  std::vector<Profile>& profiles = options.profiles.emplace();
  for (const Profile& profile : flags.profiles) profiles.push_back(by_input(profile, *engine));
  const std::vector<std::string> axes = axes_to_free(*engine, profiles, by_input(flags.shapes, *engine));
  if (axes.empty()) return has_profiles ? *engine : Engine::load(path, options);
  const std::string repaired = unfrozen_with_proof(path, axes, *engine);
  engine.reset();
  return Engine::load(std::as_bytes(std::span(repaired)), options);
}

/// TensorRT refuses a profile with a corner that the model cannot take. Here only the usual shapes must work.
void try_corners(const Engine& engine, const Profile& profile) {
  const auto try_at = [&](Shape ShapeRange::*corner) {
    Named<Shape> shapes;
    for (const auto& [name, range] : profile) shapes.emplace_back(name, range.*corner);
    draw_shapes(engine, shapes, std::nullopt, 1);
  };
  try_at(&ShapeRange::opt);
  for (const auto& [flag, corner] : {std::pair("min", &ShapeRange::min), std::pair("max", &ShapeRange::max)}) {
    try {
      try_at(corner);
    } catch (const ShapeError& error) {
      print_notice(fmt::format("a run at --{}Shapes would be refused: {}", flag, error.what()));
    }
  }
}

Named<fs::path> parse_input_files(const TrtexecFlags& flags, const Engine& engine) {
  const std::vector<std::string> names = input_names(engine);
  Named<fs::path> files;
  for (const std::string& entry : flags.input_files) {
    auto [name, file] = split_name_and_value(entry);
    // The last colon may be the file's.
    for (const std::string& candidate : names) {
      if (std::ranges::count(names, name) > 0 || !entry.starts_with(candidate + ":")) continue;
      name = candidate;
      file = entry.substr(name.size() + 1);
    }
    if (name.empty()) fail<UsageError>("write --loadInputs=NAME:{}, where NAME is one of {}", entry, quoted(names));
    files.emplace_back(name, file);
  }
  const auto found = by_input(files, engine);
  return {found.begin(), found.end()};
}

/// Raw values can start with any bytes, so a picture is known by its name.
bool is_raw(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return read_start(file, npy_magic.size()) != npy_magic && extension != ".png" && extension != ".jpg" &&
         extension != ".jpeg";
}

Tensor read_raw(const fs::path& file, const TensorInfo& input, const Shape& shape) {
  Tensor tensor(input.dtype, shape);
  if (fs::file_size(file) != tensor.bytes()) {
    fail("'{}' has {} bytes, and input '{}' needs {} for {} {}", file.string(), fs::file_size(file), input.name,
         tensor.bytes(), name_of(input.dtype), describe(shape));
  }
  read_start(file, tensor.bytes()).copy(static_cast<char*>(tensor.data()), tensor.bytes());
  return tensor;
}

}  // namespace

Engine make_engine(const TrtexecFlags& flags) {
  if (!flags.load_engine.empty() && (!flags.onnx.empty() || !flags.profiles.empty())) {
    print_notice("--loadEngine is given, so nothing is built, and the engine keeps its own profiles");
  }
  Engine engine = load_for_shapes(flags, options_for(flags));
  if (flags.load_engine.empty()) {
    for (const Profile& profile : *engine.options().profiles) try_corners(engine, profile);
  }
  return engine;
}

Named<Tensor> make_inputs(const TrtexecFlags& flags, const Engine& engine) {
  const Named<fs::path> files = parse_input_files(flags, engine);
  Named<fs::path> with_headers = files;
  std::erase_if(with_headers, [](const auto& entry) { return is_raw(entry.second); });
  Named<Tensor> given = read_named_inputs(with_headers, engine);

  std::map<std::string, Shape> wanted = by_input(flags.shapes, engine);
  for (const auto& [name, tensor] : given) {
    if (const Shape& shape = wanted.try_emplace(name, tensor.shape()).first->second; shape != tensor.shape()) {
      fail("the file for input '{}' holds {}, and --shapes asks for {}", name, describe(tensor.shape()),
           describe(shape));
    }
  }
  const std::vector<Profile>& profiles = *engine.options().profiles;
  if (flags.use_profile >= std::max<size_t>(profiles.size(), 1)) {
    fail("--useProfile is {}, counting from 0, and the engine has {}", flags.use_profile, profiles.size());
  }
  if (!flags.load_engine.empty() && !flags.profiles.empty()) {
    for (const auto& [name, range] : by_input(flags.profiles[0], engine)) wanted.try_emplace(name, range.opt);
  }
  if (!profiles.empty()) {
    for (const auto& [name, range] : profiles[flags.use_profile]) wanted.try_emplace(name, range.opt);
  }

  const Named<Shape> shapes = draw_shapes(engine, {wanted.begin(), wanted.end()}, std::nullopt, 1).front();
  for (const TensorInfo& input : engine.inputs()) {
    const Shape& shape = *find_named(shapes, input.name);
    const bool is_free = std::ranges::any_of(input.shape, [](const Dimension& each) { return each.index() != 0; });
    if (is_free && !wanted.contains(input.name)) {
      print_notice(
          fmt::format("no shape is given for '{}', so it is {}; --shapes chooses one", input.name, describe(shape)));
    }
    const fs::path* file = find_named(files, input.name);
    if (file && !find_named(given, input.name)) given.emplace_back(input.name, read_raw(*file, input, shape));
  }
  return make_inputs(engine, shapes, given);
}

}  // namespace anysize::cli
