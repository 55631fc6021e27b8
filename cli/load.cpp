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
  Options options{.device = flags.device, .threads = flags.threads, .match = parse_match_flag(flags.match)};
  if (!flags.profiles.empty()) options.profiles = parse_profiles(flags.profiles);
  if (flags.no_winograd) options.winograd = false;
  if (!flags.unfreeze) return Engine::load(flags.path, options);
  const std::string repaired = unfrozen_bytes(flags);
  return Engine::load(std::as_bytes(std::span(repaired)), options);
}

}  // namespace anysize::cli
