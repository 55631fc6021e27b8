// anysize check and anysize unfreeze: why a model fails at other sizes, and its repair.
#include "anysize/diagnose.h"

#include "commands.h"
#include "errors.h"
#include "files.h"
#include "notation.h"
#include "terminal.h"

namespace anysize::cli {
namespace {

/// Flags such as "NODE=VALUE". A node's name may hold an equals sign; no value does.
std::map<std::string, std::string> parse_pairs(const std::vector<std::string>& flags, std::string_view form) {
  std::map<std::string, std::string> pairs;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.rfind('=');
    if (equals == std::string::npos) fail<UsageError>("'{}' is not of the form {}", flag, form);
    pairs[flag.substr(0, equals)] = flag.substr(equals + 1);
  }
  return pairs;
}

/// Flags such as "input=1x3x64x64". A shape alone gets the name "".
std::map<std::string, Shape> parse_input_shapes(const std::vector<std::string>& flags, std::string_view option) {
  std::map<std::string, Shape> shapes;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.rfind('=');
    const std::string name = equals == std::string::npos ? "" : flag.substr(0, equals);
    if (!shapes.emplace(name, parse_shape(flag.substr(equals + 1))).second)
      fail<UsageError>("{} is given twice for one input", option);
  }
  return shapes;
}

}  // namespace

int check(const CheckFlags& flags) {
  CheckOptions options{.target = flags.target, .match = parse_match_flag(flags.match), .html = !flags.html.empty()};
  options.shapes = parse_input_shapes(flags.shapes, "--shape");
  options.exported_at = parse_input_shapes(flags.exported_at, "--exported-at");
  if (options.html) refuse_to_overwrite(flags.path, flags.html, "the page");
  const CheckReport report = anysize::check(flags.path, options);
  print_out("{}", flags.json ? report.json : report.text);
  if (options.html) {
    write_text(flags.html, report.html);
    print_to(stderr, "wrote {}\n", flags.html);
  }
  return report.warnings.empty() && report.errors.empty() ? exit_fine : exit_refused;
}

int unfreeze(const UnfreezeFlags& flags) {
  for (const std::string& path : flags.paths) refuse_to_overwrite(path, flags.output, "the repair");
  const UnfreezeOptions options{.axes = flags.axes,
                                .other_exports = {flags.paths.begin() + 1, flags.paths.end()},
                                .choose = parse_pairs(flags.choices, "NODE=READING"),
                                .resize = parse_pairs(flags.resizes, "NODE=RULE"),
                                .match = parse_match_flag(flags.match),
                                .interpolate_tables = flags.interpolate_tables,
                                .exported_at = parse_input_shapes(flags.exported_at, "--exported-at")};
  const Unfrozen repair = anysize::unfreeze(flags.paths[0], options);
  const Uninterrupted until_saved;
  repair.save(flags.output);
  print_out("{}wrote   {}\n", repair.text, flags.output);
  return exit_fine;
}

}  // namespace anysize::cli
