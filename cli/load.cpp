#include "commands.h"
#include "errors.h"
#include "notation.h"

namespace anysize::cli {

std::optional<Match> parse_match_flag(const std::string& name) {
  try {
    return name.empty() ? std::nullopt : std::optional(parse_match(name));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

Engine load_engine(const ModelFlags& flags) {
  Options options{.device = flags.device,
                  .precision = flags.precision,
                  .threads = flags.threads,
                  .match = parse_match_flag(flags.match),
                  .fit = flags.fit,
                  .resample = flags.resample,
                  .bgr = flags.bgr};
  if (!flags.memory_limit.empty()) options.memory_limit = parse_bytes(flags.memory_limit);
  if (flags.mean) options.mean = parse_numbers(*flags.mean);
  if (flags.stddev) options.stddev = parse_numbers(*flags.stddev);
  if (!flags.profiles.empty()) options.profiles = parse_profiles(flags.profiles);
  if (flags.no_winograd) options.winograd = false;
  const std::string repaired = flags.unfreeze ? unfrozen_bytes(flags) : "";
  try {
    return flags.unfreeze ? Engine::load(std::as_bytes(std::span(repaired)), options)
                          : Engine::load(flags.path, options);
  } catch (const NotationError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace anysize::cli
