// `unfreeze`: from a file to its repair and the report on it. solver/walk.h says how the repair is found.
#include <algorithm>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "base/warnings.h"
#include "onnx/external_data.h"
#include "onnx/import.h"
#include "unfreeze/edit_report.h"
#include "unfreeze/solver/search.h"
#include "unfreeze/unexplained.h"
#include "unfreeze/verify.h"

namespace anysize {
namespace unfreezer {
namespace {

using Certainty = Edit::Certainty;
using onnx::ModelProto;

// Under protobuf's limit of 2 GiB, with room for the graph itself.
constexpr std::size_t most_inline_weight_bytes = std::size_t{1900} << 20;

std::map<std::string, DType> dtypes_of(const Graph& graph, const Analysis& analysis) {
  std::map<std::string, DType> dtypes;
  for (std::size_t value = 0; value < graph.values.size(); ++value)
    dtypes[graph.values[value].name] = analysis.facts[value].dtype;
  return dtypes;
}

/// The model to repair: the file's, with PyTorch's coordinates if the user says that it should have them.
std::shared_ptr<const Subject> open_subject(const ModelProto& file, const UnfreezeOptions& options,
                                            std::vector<Edit>& edits) {
  auto subject = std::make_shared<const Subject>(file, Match::onnxruntime);
  std::set<std::vector<std::string>> resized;
  for (const Node& node : subject->graph.nodes) {
    if (options.match != Match::pytorch || !has_old_coordinates(subject->proto, subject->proto_of(node))) continue;
    resized.insert(subject->proto_of(node).outputs);
    edits.push_back({describe(node), node.source, Certainty::stated, "samples at half-pixel coordinates",
                     "you asked to match PyTorch"});
  }
  if (resized.empty()) return subject;
  ModelProto model = subject->proto;
  SizePool pool;
  raise_opset(model, 11, dtypes_of(subject->graph, analyze(subject->graph, input_facts(subject->graph, pool), pool)));
  for (onnx::NodeProto& node : model.graph.nodes) {
    if (resized.contains(node.outputs)) set_attribute(node, attribute("coordinate_transformation_mode", "half_pixel"));
  }
  return std::make_shared<const Subject>(std::move(model), Match::onnxruntime);
}

/// Refuses a `resize` or a `choose` that names no node or no candidate, rather than ignoring it.
void expect_statements_used(const Walk& walk) {
  const std::vector<Node>& nodes = walk.problem.graph().nodes;
  const auto was_stated = [&](const std::string& name) {
    return std::any_of(walk.decisions.begin(), walk.decisions.end(), [&](const Decision& decision) {
      return decision.is_stated && (name == "*" || walk.node_of(decision).name == name);
    });
  };
  for (const auto& [name, statement] : walk.problem.options.resize) {
    if (was_stated(name)) continue;
    std::vector<std::string> names;
    for (const Node& node : nodes) {
      if (is_resize(node)) names.push_back("'" + node.name + "'");
    }
    fail<Error>("the model has no Resize named '{}'; it has {}", name, names.empty() ? "none" : join_in_words(names));
  }
  for (const auto& [name, candidate] : walk.problem.options.choose) {
    if (was_stated(name)) continue;
    std::vector<std::string> candidates;
    for (const Decision& decision : walk.decisions) {
      for (const Candidate& known : decision.candidates) {
        if (walk.node_of(decision).name == name && !known.name.empty()) candidates.push_back(known.name);
      }
    }
    if (candidates.empty()) fail<Error>("the model has no node '{}' with a reading '{}' to choose", name, candidate);
    fail<Error>("node '{}' has no reading '{}'; it has {}", name, candidate, join_in_words(candidates));
  }
}

void forget_shapes(onnx::GraphProto& graph, bool is_main) {
  for (onnx::ValueInfoProto& info : graph.value_info) info.shape.reset();
  for (onnx::ValueInfoProto& output : graph.outputs) {
    if (!is_main) output.shape.reset();
  }
  for (onnx::NodeProto& node : graph.nodes) {
    for (onnx::AttributeProto& attribute : node.attributes) {
      for (onnx::GraphProto& inner : attribute.graphs) forget_shapes(inner, false);
    }
  }
}

void declare(onnx::ValueInfoProto& info, const Dims& shape, bool keep_names) {
  if (!info.shape) info.shape.emplace();
  info.shape->resize(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    onnx::DimProto& dim = (*info.shape)[axis];
    // An input's axis that the file leaves open stays open.
    if (keep_names && !dim.value && shape[axis].is_constant()) continue;
    dim.value = shape[axis].constant();
    if (dim.value || !keep_names || dim.param.empty()) dim.param = dim.value ? "" : to_string(shape[axis]);
  }
}

/// Writes the free inputs and the outputs' true shapes into the model, and gives its graph.
Graph declare_shapes(ModelProto& model, const Problem& problem) {
  for (onnx::ValueInfoProto& info : model.graph.inputs) {
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      if (problem.graph().values[problem.graph().inputs[i]].name == info.name)
        declare(info, problem.inputs[i].shape, true);
    }
  }
  forget_shapes(model.graph, true);
  Graph graph = onnx::import_graph(model, Match::onnxruntime);
  SizePool pool;
  const Analysis analysis = analyze(graph, input_facts(graph, pool), pool);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    model.graph.outputs[i].elem_type = static_cast<int>(analysis.facts[graph.outputs[i]].dtype);
    declare(model.graph.outputs[i], analysis.facts[graph.outputs[i]].shape, false);
  }
  return graph;
}

std::string describe_tensors(const char* kind, const std::vector<onnx::ValueInfoProto>& infos, const Graph& graph,
                             const std::vector<ValueId>& values) {
  std::string text;
  for (const ValueId value : values) {
    const auto info =
        std::find_if(infos.begin(), infos.end(), [&](const auto& i) { return i.name == graph.values[value].name; });
    std::vector<std::string> dims;
    for (const onnx::DimProto& dim : info->shape.value())
      dims.push_back(dim.value ? std::to_string(*dim.value) : dim.param);
    text += fmt::format("{:<8}{}: [{}]\n", kind, info->name, join(dims, ", "));
  }
  return text;
}

void save_model(ModelProto model, const std::string& path) {
  std::size_t bytes = 0;
  onnx::for_each_tensor(model, [&bytes](const onnx::TensorProto& tensor) { bytes += tensor.data.size(); });
  std::optional<AtomicFile> data;
  if (bytes > most_inline_weight_bytes) {
    data.emplace(path + ".data");
    const std::string name = std::filesystem::path(path + ".data").filename();
    onnx::detach_large_tensors(model, name).stream([&data](Bytes piece) { data->append(piece); });
  }
  AtomicFile file(path);
  file.append(bytes_of(onnx::serialize(model)));
  if (data) data->commit();
  file.commit();
}

/// A refusal's second line, which names the node; or all of it, if it has only one.
std::string cause_in(std::string_view refusal) {
  refusal = refusal.substr(0, refusal.find("\n  instead:"));
  const std::size_t line = refusal.find("\n  ");
  return std::string(line == std::string_view::npos ? refusal : refusal.substr(line + 3));
}

Verification verify_or_name_the_cause(const Walk& walk, const Graph& repaired) {
  try {
    return verify_repair(walk, repaired);
  } catch (const ModelError&) {
    refuse_contradicted_decisions(walk);
    throw;
  }
}

class Repairer {
 public:
  Repairer(const ModelFile& file, const UnfreezeOptions& options) : options_(options) {
    const ModelSource source = open_model(file);
    if (source.proto().opsets.contains("")) first_opset_ = source.proto().opsets.at("");
    const Options& stored = source.stored_options();
    loses_options_ = stored.fit || stored.match.value_or(Match::onnxruntime) != Match::onnxruntime;
    const WarningLog log;
    subject_ = open_subject(source.proto(), options, stated_);
    load_warnings_ = log.warnings();
    std::vector<Edit> ignored;
    for (const ModelFile& other : options.other_exports)
      others_.push_back(open_subject(open_model(other).proto(), options, ignored));
  }

  /// If the first export cannot be repaired, tries the others: they may hold a step, such as a Pad, that it lacks.
  Unfrozen repair() {
    try {
      return repair_subject();
    } catch (const ModelError& refusal) {
      if (auto result = leave_fixed_sides(refusal)) return std::move(*result);
      // A stated export size is that of the first file only.
      for (std::size_t i = 0; i < others_.size() && options_.exported_at.empty(); ++i) {
        if (auto result = repair_instead(i)) return std::move(*result);
      }
      throw;
    }
  }

 private:
  /// A file that is free along one side, as a text recognizer is, has fixed the other on purpose.
  std::optional<Unfrozen> leave_fixed_sides(const ModelError& refusal) const {
    const Graph& graph = subject_->graph;
    if (!options_.axes.empty() || !options_.exported_at.empty() || !others_.empty() || graph.inputs.size() != 1)
      return std::nullopt;
    Repairer narrowed = *this;
    narrowed.batch_fault_.clear();
    try {
      narrowed.options_.axes = sides_that_work(graph);
      if (narrowed.options_.axes.empty()) return std::nullopt;
      Unfrozen result = narrowed.repair_subject();
      result.text.insert(
          0, fmt::format("note    the axes that the file fixes stay fixed: {}\n", cause_in(refusal.what())));
      return result;
    } catch (const ModelError&) {
      return std::nullopt;
    }
  }

  std::optional<Unfrozen> repair_instead(std::size_t other) const {
    Repairer swapped = *this;
    std::swap(swapped.subject_, swapped.others_[other]);
    swapped.batch_fault_.clear();
    try {
      Unfrozen result = swapped.repair_subject();
      result.text.insert(
          0, fmt::format("note    this is a repair of export {}, because export 1 could not be made to match it\n",
                         other + 2));
      return result;
    } catch (const ModelError&) {
      return std::nullopt;
    }
  }

  /// Unless the user asked for the batch by name, a model that cannot have a larger one still gets free sides.
  Unfrozen repair_subject() {
    try {
      if (auto result = attempt(false)) return std::move(*result);
    } catch (const ModelError& error) {
      if (!options_.axes.empty()) throw;
      // If the batch is not the cause, the next attempt is refused as well.
      batch_fault_ = cause_in(error.what());
    }
    if (options_.axes.empty()) {
      if (auto result = attempt(true)) return std::move(*result);
    }
    fail("the batch size cannot be freed\n  {}\n  instead: leave it as it is, with --axes height,width", batch_fault_);
  }

  /// Nothing if only the batch stands in the way.
  std::optional<Unfrozen> attempt(bool keep_batch) {
    const Problem problem(subject_, others_, options_, keep_batch);
    const std::unique_ptr<Attempt> found = search(problem);
    const Walk& walk = *found->walk;
    if (walk.obstacle && !walk.obstacle->only_batch) {
      const auto [node, complaint, advice] = refusal_of(walk);
      fail("this model cannot be made exact at other sizes\n  {} {}\n  instead: {}",
           with_source(describe(*node), node->source), complaint, advice);
    }
    if (walk.obstacle) {
      batch_fault_ =
          fmt::format("{} {}", describe(problem.graph().nodes[walk.obstacle->node]), walk.obstacle->complaint);
      return std::nullopt;
    }
    expect_statements_used(walk);
    ModelProto model = walk.editor.finish(dtypes_of(problem.graph(), problem.original.trace));
    refuse_unexplained_constants(walk, model.graph);
    const Graph graph = declare_shapes(model, problem);
    const Verification verification = verify_or_name_the_cause(walk, graph);
    if (!verification.batch_fault.empty()) {
      batch_fault_ = verification.batch_fault;
      return std::nullopt;
    }

    EditReport edits(stated_);
    edits.add_decisions(walk, verification.settlement);
    if (!problem.has_export_size()) edits.add_suspects(graph);
    Unfrozen result{edits.edits(), report(model, graph, edits, verification)};
    const auto shared = std::make_shared<const ModelProto>(std::move(model));
    result.bytes = [shared] {
      const std::string content = onnx::serialize(*shared);
      return std::vector(bytes_of(content).begin(), bytes_of(content).end());
    };
    result.save = [shared](const std::string& path) { save_model(*shared, path); };
    return result;
  }

  std::string report(const ModelProto& model, const Graph& graph, const EditReport& edits,
                     const Verification& verification) const {
    std::string text = describe_tensors("input", model.graph.inputs, graph, graph.inputs) +
                       describe_tensors("output", model.graph.outputs, graph, graph.outputs);
    for (const std::string& limit : verification.limits) text += fmt::format("sizes   {}\n", limit);
    const Dims& even_sides = verification.settlement.sides_never_odd;
    if (!verification.limits.empty() && others_.empty()) {
      text += "note    if the program takes other sizes too, an export at one of those shows how\n";
    } else if (verification.limits.empty() && !even_sides.empty()) {
      text += fmt::format(
          "note    a pad or crop that did nothing while {} was even has left no trace; an odd export would show it\n",
          to_string(even_sides[0]));
    }
    for (const std::string& warning : load_warnings_) text += fmt::format("note    {}\n", warning);
    if (loses_options_)
      text +=
          "note    ONNX cannot hold the engine file's --fit, --mean, --std and --match; `build --unfreeze` keeps "
          "them\n";
    if (!batch_fault_.empty()) text += fmt::format("note    the batch size stays fixed: {}\n", batch_fault_);
    if (first_opset_ != 0 && model.opsets.at("") != first_opset_) {
      text += fmt::format("note    the edits need opset {}, up from {}\n", model.opsets.at(""), first_opset_);
    }
    text += '\n' + edits.text() + '\n';
    for (const std::string& check : verification.checks) text += fmt::format("tested  {}\n", check);
    text += edits.advice();
    return text;
  }

  UnfreezeOptions options_;
  int first_opset_ = 0;
  bool loses_options_ = false;
  std::vector<std::string> load_warnings_;
  std::vector<Edit> stated_;
  std::shared_ptr<const Subject> subject_;
  std::vector<std::shared_ptr<const Subject>> others_;
  std::string batch_fault_;
};

}  // namespace
}  // namespace unfreezer

Unfrozen unfreeze(const ModelFile& model, const UnfreezeOptions& options) {
  return unfreezer::Repairer(model, options).repair();
}

}  // namespace anysize
