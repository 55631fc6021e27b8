#include "commands.h"
#include "errors.h"
#include "files.h"
#include "notation.h"

namespace anysize::cli {
namespace {

constexpr std::string_view engine_signature = "\211ANYSIZE";

/// `options`, but for those that the flags set.
Options overridden(Options options, const ModelFlags& flags) {
  options.device = flags.device;
  options.threads = flags.threads;
  if (!flags.precision.empty()) options.precision = flags.precision;
  if (!flags.memory_limit.empty()) options.memory_limit = parse_bytes(flags.memory_limit);
  if (!flags.match.empty()) options.match = parse_match_flag(flags.match);
  if (!flags.profiles.empty()) options.profiles = parse_profiles(flags.profiles);
  if (flags.no_winograd) options.winograd = false;
  if (flags.fit) options.fit = flags.fit;
  if (flags.resample) options.resample = flags.resample;
  if (flags.mean) options.mean = parse_numbers(*flags.mean);
  if (flags.stddev) options.stddev = parse_numbers(*flags.stddev);
  if (flags.bgr) options.bgr = flags.bgr;
  return options;
}

Engine load_unfrozen(const ModelFlags& flags, Options options) {
  const std::vector<std::byte> repaired = unfrozen_bytes(flags);
  if (read_start(flags.path, engine_signature.size()) == engine_signature) {
    // The repair is plain ONNX, which cannot hold the file's options. Its profiles describe the old sizes.
    Options stored = Engine::load(flags.path, {.device = flags.device}).options();
    stored.profiles.reset();
    options = overridden(std::move(stored), flags);
  }
  return Engine::load(repaired, options);
}

}  // namespace

std::optional<Match> parse_match_flag(const std::string& name) {
  try {
    return name.empty() ? std::nullopt : std::optional(parse_match(name));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

Engine load_engine(const ModelFlags& flags) {
  const Options options = overridden({}, flags);
  try {
    return flags.unfreeze ? load_unfrozen(flags, options) : Engine::load(flags.path, options);
  } catch (const NotationError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace anysize::cli
