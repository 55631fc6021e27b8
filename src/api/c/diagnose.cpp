// Checking and repairing a model.
#include "anysize/diagnose.h"

#include <algorithm>

#include "anysize/printable.h"
#include "api/c/boundary.h"
#include "formats/option_text.h"

struct anysize_report {
  std::string text;
  std::optional<std::string> json;
  size_t findings = 0;
};

namespace anysize::c {
namespace {

CheckOptions check_options(const char* const* texts) {
  CheckOptions options;
  for (const auto& [key, text] : keys_and_values(texts)) {
    if (key == "shapes" || key == "exported_at") {
      const auto [input, shape] = split_assignment(text);
      (key == "shapes" ? options.shapes : options.exported_at)[input] = parse_lengths(shape);
    } else if (key == "target") {
      options.target = text;
    } else if (key == "match") {
      options.match = parse_match(text);
    } else {
      fail<Error>("check has no option '{}'; it has shapes, target, match and exported_at", key);
    }
  }
  return options;
}

UnfreezeOptions unfreeze_options(const char* const* texts) {
  UnfreezeOptions options;
  for (const auto& [key, text] : keys_and_values(texts)) {
    if (key == "axes") {
      options.axes.push_back(text);
    } else if (key == "other_exports") {
      options.other_exports.emplace_back(text);
    } else if (key == "choose" || key == "resize") {
      const auto [node, choice] = split_assignment(text);
      if (node.empty()) fail<Error>("{} is '{}'; it must be of the form NODE=VALUE", key, text);
      (key == "choose" ? options.choose : options.resize)[node] = choice;
    } else if (key == "match") {
      options.match = parse_match(text);
    } else if (key == "interpolate_tables") {
      options.interpolate_tables = parse_boolean(key, text);
    } else if (key == "exported_at") {
      const auto [input, shape] = split_assignment(text);
      options.exported_at[input] = parse_lengths(shape);
    } else {
      fail<Error>(
          "unfreeze has no option '{}'; it has axes, other_exports, choose, resize, match, interpolate_tables and "
          "exported_at",
          key);
    }
  }
  return options;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

anysize_error* anysize_check(const char* path, const char* const* options, anysize_report** report) {
  return hand_over(report, "report", [&] {
    const CheckReport found = check(std::string(required(path, "path")), check_options(options));
    return anysize_report{printable_lines(found.text), found.json, found.warnings.size() + found.errors.size()};
  });
}

anysize_error* anysize_unfreeze(const char* path, const char* output_path, const char* const* options,
                                anysize_report** report) {
  return hand_over(report, "report", [&] {
    const Unfrozen repair = unfreeze(std::string(required(path, "path")), unfreeze_options(options));
    repair.save(required(output_path, "output_path"));
    const auto guesses = std::ranges::count(repair.edits, Edit::Certainty::guess, &Edit::certainty);
    return anysize_report{printable_lines(repair.text), std::nullopt, static_cast<size_t>(guesses)};
  });
}

const char* anysize_report_text(const anysize_report* report) {
  return report != nullptr ? report->text.c_str() : nullptr;
}

const char* anysize_report_json(const anysize_report* report) {
  return report != nullptr && report->json ? report->json->c_str() : nullptr;
}

size_t anysize_report_findings(const anysize_report* report) { return report != nullptr ? report->findings : 0; }

void anysize_report_free(anysize_report* report) { delete report; }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::c
