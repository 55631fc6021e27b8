// From flags to options, and from those to an engine.
#include "commands.h"
#include "errors.h"
#include "terminal.h"

namespace anysize::cli {

void set_from_flags(Options& options, const OptionInfo& option, const std::vector<std::string>& texts) {
  // Scripts pass an empty variable for "the default".
  if (texts.back().empty() && !option.is_for_pictures) return;
  const bool is_list = option.type == OptionInfo::Type::names || option.type == OptionInfo::Type::profiles;
  try {
    for (const std::string& text : std::span(texts).last(is_list ? texts.size() : 1))
      parse_option(options, option.key, text);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

std::optional<Match> parse_match_flag(const std::string& name) {
  try {
    return name.empty() ? std::nullopt : std::optional(parse_match(name));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

Engine load_engine(const ModelFlags& flags) {
  try {
    Engine engine = Engine::load(flags.path, flags.options);
    for (const std::string& warning : engine.warnings()) print_to(stderr, "warning: {}\n", warning);
    return engine;
  } catch (const NotationError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace anysize::cli
