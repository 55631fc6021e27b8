#include "provider_options.h"

#include <fmt/core.h>

#include "anysize/engine.h"
#include "onnx_writer.h"
#include "option_lists.h"
#include "session_threads.h"

namespace anysize::provider {
namespace {

/// ONNX Runtime keeps provider options among the session's entries, under the provider's name in lower case.
constexpr std::string_view entry_prefix = "ep.anysizeexecutionprovider.";

void refuse_what_changes_the_interface(const Options& options) {
  for (const OptionInfo& option : option_table()) {
    const bool is_refused = option.is_for_pictures || option.key.starts_with("unfreeze") ||
                            option.key == "extra_outputs" || option.key == "external_data";
    if (!is_refused || !get_option(options, option.key)) continue;
    throw Error(
        fmt::format("'{}' cannot be a provider option, since ONNX Runtime reads the model and checks its inputs "
                    "and outputs; use anysize.load for it",
                    option.key));
  }
}

}  // namespace

Options read_provider_options(const OrtSessionOptions& session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &entries));
  Options options{.executor = std::make_shared<SessionThreads>()};
  for (const auto& [key, text] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(entry_prefix)) continue;
    const std::string option = key.substr(entry_prefix.size());
    plugin::parse_option_or_list(options, option, text);
    if (option == "threads") options.executor = nullptr;
  }
  refuse_what_changes_the_interface(options);

  // ONNX Runtime only logs what goes wrong while it partitions. So a missing GPU, say, must show here.
  Options for_any_model = options;
  for_any_model.profiles.reset();
  const std::string model = write_trivial_model();
  Engine::load(std::as_bytes(std::span(model)), for_any_model);
  return options;
}

}  // namespace anysize::provider
