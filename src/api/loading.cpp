#include "api/loading.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "anysize/picture.h"
#include "base/fail.h"
#include "base/os.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "base/warnings.h"
#include "formats/option_table.h"

namespace anysize {
namespace {

constexpr std::size_t default_tiled_limit = std::size_t{1} << 30;

Options options_in_force(const Options& given, Options stored) {
  if (given.threads < 0 || given.threads > most_threads) {
    throw NotationError(fmt::format("threads is {}; it must be from 1 to {}, or 0 for all that this process may use",
                                    given.threads, most_threads));
  }
  if (given.device == "cpu") stored.precision.clear();
  Options options = with_unset_from(with_unset_from(given, stored), default_options());
  if (options.threads == 0) options.threads = std::min(os::cpu_count(), most_threads);
  if (options.tiled && options.memory_limit == 0) options.memory_limit = default_tiled_limit;
  for (const OptionInfo& option : option_table()) {
    if (option.is_for_pictures && !options.fit && get_option(options, option.key)) options.fit = "none";
  }
  // They have done their work, and do not apply to the engine's model any more.
  options.unfreeze = false;
  options.unfreeze_axes.reset();
  return options;
}

[[noreturn]] void refuse_extra_output(const Graph& graph, const std::string& name) {
  constexpr std::size_t most_hints = 5;
  const auto is_named = [&](const Node& node) { return node.name == name; };
  const auto node = std::find_if(graph.nodes.begin(), graph.nodes.end(), is_named);
  std::vector<std::string> hints;
  for (ValueId value = 0; value < ssize(graph.values) && hints.size() < most_hints; ++value) {
    const std::string& other = graph.values[value].name;
    const bool is_meant = node != graph.nodes.end() ? std::count(node->outputs.begin(), node->outputs.end(), value) > 0
                                                    : !name.empty() && other.find(name) != std::string::npos;
    if (is_meant) hints.push_back("'" + other + "'");
  }
  const char* lead = node != graph.nodes.end() ? "; that is a node, which gives " : "; it has ";
  fail<Error>("extra_outputs names '{}', but the model has no such tensor outside its subgraphs{}", name,
              hints.empty() ? "" : lead + join_in_words(hints));
}

void add_outputs(Graph& graph, const std::vector<std::string>& names) {
  // Where an attribute that became an input shares a tensor's name, the tensor comes later and wins.
  std::unordered_map<std::string_view, ValueId> values;
  for (ValueId value = 0; value < ssize(graph.values); ++value) values[graph.values[value].name] = value;
  std::vector<bool> is_output(graph.values.size());
  for (const ValueId output : graph.outputs) is_output[output] = true;
  for (const std::string& name : names) {
    const auto found = values.find(name);
    if (found == values.end()) refuse_extra_output(graph, name);
    if (!is_output[found->second]) graph.outputs.push_back(found->second);
    is_output[found->second] = true;
  }
}

}  // namespace

LoadedModel::LoadedModel(const ModelFile& file, const Options& given) : source(open_model(file, given.external_data)) {
  Options stored = source.stored_options();
  const bool unfreezes = given.unfreeze || given.unfreeze_axes;
  // An engine file's profiles describe the sizes from before the repair.
  if (unfreezes) stored.profiles.reset();
  options = options_in_force(given, stored);
  saved_precision_ = given.precision.empty() ? stored.precision : given.precision;
  if (!unfreezes) return;
  if (given.external_data)
    fail<Error>("unfreeze reads external weights only from the model's own folder, not from external_data");

  Unfrozen repair =
      unfreeze(file, {.axes = given.unfreeze_axes.value_or(std::vector<std::string>()), .match = given.match});
  source = ModelSource::from_bytes(repair.bytes());
  edits = std::move(repair.edits);
  for (const Edit& edit : edits) {
    if (edit.certainty == Edit::Certainty::guess)
      warn("it is a guess that {} {}; anysize's `unfreeze` shows the other readings", edit.node, edit.change);
  }
}

Graph LoadedModel::read_graph() const {
  Graph graph = source.read(*options.match);
  if (options.extra_outputs) add_outputs(graph, *options.extra_outputs);
  return graph;
}

void LoadedModel::save(const std::string& path) const {
  Options saved = options;
  saved.precision = saved_precision_ == "fp32" ? "" : saved_precision_;
  source.save(path, saved);
}

}  // namespace anysize
