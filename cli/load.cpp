#include "commands.h"
#include "errors.h"
#include "notation.h"

namespace anysize::cli {

Engine load_engine(const ModelFlags& flags) {
  Options options{.device = flags.device, .threads = flags.threads};
  try {
    if (!flags.match.empty()) options.match = parse_match(flags.match);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (!flags.profiles.empty()) options.profiles = parse_profiles(flags.profiles);
  if (flags.no_winograd) options.winograd = false;
  return Engine::load(flags.path, options);
}

}  // namespace anysize::cli
