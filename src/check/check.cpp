// `check`: a model's shapes as formulas, the sizes that work, and what is frozen.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/os.h"
#include "base/resource_limits.h"
#include "base/text.h"
#include "base/warnings.h"
#include "check/page.h"
#include "check/reach.h"
#include "check/tensorrt.h"
#include "cpu/backend.h"
#include "runtime/compiled_model.h"

namespace anysize {
namespace checker {
namespace {

// Of one kind, in the report for a person.
constexpr int most_findings_shown = 8;
constexpr std::size_t most_global_nodes_shown = 2;

std::string indented(std::string text, std::string_view margin) {
  for (auto at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1)) text.insert(at + 1, margin);
  return text;
}

/// Builds the report for a person and the one for a program side by side.
class Reporter {
 public:
  void add_tensors(const char* kind, const Graph& graph, const std::vector<ValueId>& values, const Analysis& analysis) {
    for (const ValueId value : values) {
      const Fact& fact = analysis.facts[value];
      const std::string& name = graph.values[value].name;
      text_ += fmt::format("{:<8}{}: {} {}\n", kind, name, name_of(fact.dtype), to_string(fact.shape));
      Json shape = Json::array();
      for (const Expr length : fact.shape)
        shape.push_back(length.is_constant() ? Json(*length.constant()) : Json(to_string(length)));
      json_[std::string(kind) + "s"].push_back({{"name", name}, {"dtype", name_of(fact.dtype)}, {"shape", shape}});
    }
  }

  void add_sizes(const WorkingSizes& sizes, const SizePool& pool) {
    const std::vector<AxisSizes>& axes = sizes.axes();
    if (!axes.empty()) text_ += "\nsizes that work\n";
    for (int first = 0, end = 0; first < ssize(axes); first = end) {
      std::vector<std::string> names;
      std::vector<Rule> reasons;
      for (; end < ssize(axes) && in_words(axes[end]) == in_words(axes[first]); ++end) {
        const AxisSizes& axis = axes[end];
        names.push_back(pool.symbols()[end].name);
        reasons.insert(reasons.end(), sizes.reasons(end).begin(), sizes.reasons(end).end());
        json_["sizes"].push_back({{"axis", names.back()},
                                  {"words", in_words(axis)},
                                  {"first", axis.first},
                                  {"last", axis.last ? Json(*axis.last) : Json()},
                                  {"period", axis.period},
                                  {"remainders", axis.remainders},
                                  {"also", axis.also},
                                  {"rules", to_json(sizes.reasons(end))}});
      }
      text_ += fmt::format("  {}: {}\n", join_in_words(names), in_words(axes[first]));
      add_rules(reasons);
    }
    if (!sizes.joint_rules().empty()) text_ += "  and together:\n";
    add_rules(sizes.joint_rules());
    json_["joint_rules"] = to_json(sizes.joint_rules());
  }

  void add_reach(Reach reach) {
    json_["whole_picture_nodes"] = reach.global_nodes;
    if (!reach.outputs.empty() || !reach.global_nodes.empty()) text_ += "\nreach, for tiles\n";
    for (const auto& [name, sides] : reach.outputs) {
      text_ += fmt::format("  {}: {}\n", name, in_words(sides));
      for (const auto& pixels : sides) json_["reach"][name].push_back(pixels ? Json(*pixels) : Json());
    }
    std::vector<std::string>& nodes = reach.global_nodes;
    if (const std::size_t count = nodes.size(); count > most_global_nodes_shown + 1) {
      nodes.resize(most_global_nodes_shown);
      nodes.push_back(fmt::format("{} more", count - most_global_nodes_shown));
    }
    if (!nodes.empty())
      text_ +=
          fmt::format("  {}the whole picture, through {}\n", reach.outputs.empty() ? "" : "and ", join_in_words(nodes));
  }

  void add_run(const Graph& graph, const Analysis& analysis, const std::vector<Shape>& shapes, std::size_t memory) {
    Json& run = json_["at_shape"];
    std::vector<std::string> given;
    for (const Shape& shape : shapes) given.push_back(describe_shape(shape));
    text_ += fmt::format("\nat {}\n", join_in_words(given));
    for (const ValueId output : graph.outputs) {
      const Dims& shape = analysis.facts[output].shape;
      Json& lengths = run["outputs"][graph.values[output].name] = Json::array();
      for (const Expr length : shape) lengths.push_back(length.is_constant() ? Json(*length.constant()) : Json());
      const auto numbers = to_shape(shape);
      text_ += fmt::format("  output {}: {}\n", graph.values[output].name,
                           numbers ? describe_shape(*numbers) : to_string(shape));
    }
    int64_t flops = 0;
    for (const Node& node : graph.nodes) {
      if (node.outputs.empty() || node.outputs[0] == absent || analysis.facts[node.outputs[0]].constant) continue;
      flops = checked_add(
          flops, node.op->flops(analysis.operands(node), analysis.facts[node.outputs[0]].shape).constant().value_or(0));
    }
    run["flops"] = flops;
    run["memory_bytes"] = memory;
    text_ += fmt::format("  {:.3g} GFLOP, and {} of memory besides the weights\n", static_cast<double>(flops) / 1e9,
                         describe_bytes(memory));
  }

  /// After `add_run`. `execution` is bound to its shapes.
  void add_memory(Execution& execution, std::span<const InputSpec> inputs) {
    Json& run = json_["at_shape"];
    const MemoryUse largest = execution.largest_use();
    run["largest_tensor"] = {
        {"name", largest.value}, {"node", largest.node}, {"shape", largest.shape}, {"bytes", largest.bytes}};
    if (largest.bytes > 0) text_ += fmt::format("  {}\n", describe_largest(largest));
    Json& fitting = run["largest_that_fit"] = Json::object();
    if (execution.memory_needed() <= usable_memory()) return;
    text_ += fmt::format("  the run does not fit the {} that this process may use\n", describe_bytes(usable_memory()));
    for (const FittingSize& size : execution.sizes_that_fit(usable_memory())) {
      text_ += fmt::format("  {}\n", describe(size, inputs));
      for (std::size_t i = 0; i < inputs.size(); ++i) fitting[std::string(size.kind)][inputs[i].name] = size.shapes[i];
    }
  }

  void finish(CheckReport& report, bool knows_export_size) {
    add_findings("warning", report.warnings);
    add_findings("error", report.errors);
    if (report.warnings.empty() && report.errors.empty()) {
      text_ += knows_export_size ? "\nno warnings; a step or a branch that the trace dropped would not show: compare "
                                   "with the program at an odd size\n"
                                 : "\nno warnings; a number that was worked out from the traced size may not show: "
                                   "give that size with --exported-at\n";
    }
    report.text = text_.substr(text_.find_first_not_of('\n'));
    report.json = json_.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  }

  /// The page opens at `start`, the symbols' values.
  void add_graph(const Examined& model, const Shape& start) { graph_ = describe_for_page(model, start); }
  std::string page(const std::string& title) const { return make_page(title, json_, graph_); }

 private:
  static Json to_json(const std::vector<Rule>& rules) {
    Json list = Json::array();
    for (const Rule& rule : rules)
      list.push_back({{"node", rule.node}, {"source", rule.source}, {"needs", need_of(rule)}});
    return list;
  }

  void add_rules(std::vector<Rule> rules) {
    std::stable_sort(rules.begin(), rules.end(),
                     [](const Rule& a, const Rule& b) { return a.node_index < b.node_index; });
    for (auto rule = rules.begin(); rule != rules.end();) {
      const Rule& first = *rule;
      std::vector<std::string> needs;
      for (; rule != rules.end() && rule->node == first.node; ++rule) {
        if (std::find(needs.begin(), needs.end(), need_of(*rule)) == needs.end()) needs.push_back(need_of(*rule));
      }
      text_ += fmt::format("    {} needs {}\n", with_source(first.node, first.source), join_in_words(needs));
    }
  }

  void add_findings(const char* severity, const std::vector<Finding>& findings) {
    int alike = 0;
    for (auto finding = findings.begin(); finding != findings.end(); ++finding) {
      json_[std::string(severity) + "s"].push_back({{"kind", finding->kind},
                                                    {"node", finding->node},
                                                    {"source", finding->source},
                                                    {"message", finding->message},
                                                    {"fix", finding->fix}});
      if (finding == findings.begin() || finding[-1].fix != finding->fix) text_ += '\n';
      const std::string subject = finding->node.empty() ? "" : with_source(finding->node, finding->source) + " ";
      if (++alike <= most_findings_shown) text_ += fmt::format("{}: {}{}\n", severity, subject, finding->message);
      const bool next_shares_fix = finding + 1 != findings.end() && finding[1].fix == finding->fix;
      if (!next_shares_fix || finding[1].kind != finding->kind) {
        if (alike > most_findings_shown)
          text_ += fmt::format("  and {} more like these, which --json and --html list\n", alike - most_findings_shown);
        alike = 0;
      }
      if (!finding->fix.empty() && !next_shares_fix)
        text_ += fmt::format("  fix: {}\n", indented(finding->fix, "       "));
    }
  }

  std::string text_;
  Json graph_;
  Json json_ = {{"inputs", Json::array()},      {"outputs", Json::array()}, {"sizes", Json::array()},
                {"joint_rules", Json::array()}, {"at_shape", nullptr},      {"warnings", Json::array()},
                {"errors", Json::array()},      {"reach", Json::object()},  {"whole_picture_nodes", Json::array()}};
};

/// In the model's order. An input whose size is fixed need not be given.
std::vector<Shape> shapes_to_try(const Signature& signature, std::map<std::string, Shape> given) {
  const std::vector<InputSpec>& inputs = signature.inputs();
  if (const auto unnamed = given.extract(""); unnamed && !inputs.empty())
    given.emplace(inputs[0].name, unnamed.mapped());
  for (const InputSpec& input : inputs) {
    if (const auto fixed = to_shape(input.shape)) given.emplace(input.name, *fixed);
  }
  std::vector<std::string_view> names;
  for (const auto& entry : given) names.emplace_back(entry.first);
  std::vector<Shape> shapes;
  for (const std::size_t place : signature.match_names(names)) shapes.push_back(given[std::string(names[place])]);
  return shapes;
}

/// The size that the user asked about, as far as it is given; or else an ordinary one.
Shape first_size_shown(const Examined& model, const std::map<std::string, Shape>& given) {
  const Graph& graph = model.subject->graph;
  Shape symbols = model.sizes.example().value_or(Shape(model.sizes.axes().size(), 1));
  for (const auto& [name, shape] : given) {
    for (const ValueId input : graph.inputs) {
      const Dims& lengths = model.analysis.facts[input].shape;
      if ((name.empty() ? input != graph.inputs[0] : graph.values[input].name != name) ||
          lengths.size() != shape.size())
        continue;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (!lengths[axis].is_constant()) symbols[symbols_in(lengths[axis])[0]] = shape[axis];
      }
    }
  }
  return symbols;
}

void try_shapes(const Graph& graph, const CheckOptions& options, Reporter& reporter) {
  const CompiledModel model(graph, cpu::make_backend({os::cpu_count()}));
  const std::vector<Shape> shapes = shapes_to_try(model.signature(), options.shapes);
  Execution execution(model);
  execution.bind(shapes);
  SizePool pool;
  reporter.add_run(graph, analyze(graph, unfreezer::facts_at(graph, shapes), pool), shapes, execution.memory_needed());
  reporter.add_memory(execution, model.signature().inputs());
}

void examine(const onnx::ModelProto& proto, Match match, const std::string& file, const CheckOptions& options,
             std::optional<TensorRtRelease> tensorrt, Reporter& reporter, CheckReport& report) {
  const auto subject = std::make_shared<const Subject>(proto, match);
  const Graph& graph = subject->graph;
  SizePool pool;
  const std::vector<Fact> inputs = input_facts(graph, pool);
  const std::size_t symbol_count = pool.symbols().size();
  const Analysis analysis = analyze(graph, inputs, pool);
  reporter.add_tensors("input", graph, graph.inputs, analysis);
  reporter.add_tensors("output", graph, graph.outputs, analysis);
  const WorkingSizes sizes(analysis.rules, pool, symbol_count);
  reporter.add_sizes(sizes, pool);
  if (!sizes.example())
    report.errors.push_back({.kind = "model", .message = "no input size was found that meets all of these rules"});

  std::string command = fmt::format("anysize unfreeze {} -o dynamic.onnx", file);
  for (const auto& [name, shape] : options.exported_at)
    command += fmt::format(" --exported-at {}{}{}", name, name.empty() ? "" : "=", describe_shape(shape));
  const Examined model{subject, analysis, pool, sizes, command};
  reporter.add_reach(find_reach(model));
  if (options.html) reporter.add_graph(model, first_size_shown(model, options.shapes));
  report.warnings = size_warnings(model, options.exported_at);
  if (tensorrt) {
    for (Finding& warning : tensorrt_warnings(model, proto, *tensorrt)) report.warnings.push_back(std::move(warning));
  }
  if (!options.shapes.empty()) try_shapes(graph, options, reporter);
}

}  // namespace
}  // namespace checker

CheckReport check(const ModelFile& model, const CheckOptions& options) {
  const auto tensorrt =
      options.target.empty() ? std::nullopt : std::optional(checker::parse_tensorrt_target(options.target));
  const ModelSource source = open_model(model);
  const Match match = options.match.value_or(source.stored_options().match.value_or(Match::onnxruntime));
  checker::Reporter reporter;
  CheckReport report;
  const WarningLog log;
  try {
    checker::examine(source.proto(), match, unfreezer::name_in_commands(model), options, tensorrt, reporter, report);
  } catch (const ModelError& error) {
    report.errors.push_back({.kind = "model", .message = error.what()});
  } catch (const ShapeError& error) {
    report.errors.push_back({.kind = "shape", .message = error.what()});
  }
  for (const std::string& warning : log.warnings()) report.warnings.push_back({.kind = "load", .message = warning});
  reporter.finish(report, !options.exported_at.empty());
  if (options.html) {
    const auto* path = std::get_if<std::string>(&model);
    report.html = reporter.page(path != nullptr ? std::filesystem::path(*path).filename().string() : "model");
  }
  return report;
}

}  // namespace anysize
