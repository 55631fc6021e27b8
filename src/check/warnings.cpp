#include "check/warnings.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "unfreeze/solver/search.h"
#include "unfreeze/suspects.h"
#include "unfreeze/traced_size.h"

namespace anysize::checker {
namespace {

using unfreezer::depends_on_side;
using unfreezer::TracedSize;

Finding finding_at(const Node& node, std::string kind, std::string message, std::string fix) {
  return {std::move(kind), describe(node), node.source, std::move(message), std::move(fix)};
}

void warn_of_fixed_inputs(const Examined& model, std::vector<Finding>& warnings) {
  const Graph& graph = model.subject->graph;
  const auto is_fixed = [&model](ValueId input) { return to_shape(model.analysis.facts[input].shape).has_value(); };
  const bool all_fixed = std::all_of(graph.inputs.begin(), graph.inputs.end(), is_fixed);
  for (const ValueId input : graph.inputs) {
    // Beside an input that is free, a fixed one of few axes is a parameter. One free side, as in text, is a choice.
    const Dims& shape = model.analysis.facts[input].shape;
    const bool has_fixed_sides = shape.size() >= 4 && to_shape(std::span(shape).subspan(1));
    if (!has_fixed_sides && !(all_fixed && shape.size() == 3)) continue;
    warnings.push_back({"fixed-input", fmt::format("input '{}'", graph.values[input].name), "",
                        "has the fixed size " + to_string(shape), model.unfreeze_command});
  }
}

/// The node that wrote a constant size into what `node` joins: the nearest one before it that makes a free side fixed.
const Node& freezing_node(const Examined& model, const Node& node) {
  const Graph& graph = model.subject->graph;
  const Uses uses(graph);
  const auto has_free_side = [&model](ValueId value) {
    const Dims& shape = model.analysis.facts[value].shape;
    return std::any_of(shape.begin(), shape.end(),
                       [&model](Expr length) { return depends_on_side(length, model.pool); });
  };
  for (ValueId value : node.inputs) {
    while (value != absent && !has_free_side(value) && uses.producer(value) >= 0) {
      const Node& producer = graph.nodes[uses.producer(value)];
      value = producer.input(0);
      const bool sets_sizes = is_resize(producer) || producer.type == "Reshape" || producer.type == "Expand";
      if (sets_sizes && value != absent && has_free_side(value)) return producer;
    }
  }
  return node;
}

void warn_of_one_size(const Examined& model, std::vector<Finding>& warnings) {
  const auto& example = model.sizes.example();
  if (!example) return;
  const auto traced = unfreezer::find_traced_size(model.subject->graph, model.analysis, model.pool, model.sizes);
  if (traced && traced->node != nullptr) {
    const std::string shape = to_string(model.analysis.facts[traced->node->outputs[0]].shape);
    const std::string message =
        traced->clue == TracedSize::Clue::reshape
            ? fmt::format(
                  "has a constant target and gives {}: another size fails, or silently becomes another batch size",
                  shape)
            : "has a constant scale that is one length over another: at other sizes it misses the length that was "
              "meant";
    warnings.push_back(finding_at(*traced->node, "frozen-constant", message, model.unfreeze_command));
    return;
  }
  std::vector<std::string> pinned;
  const Rule* cause = nullptr;
  for (int symbol = 0; symbol < ssize(*example); ++symbol) {
    const Symbol& about = model.pool.symbols()[symbol];
    if (about.role == AxisRole::channels || about.role == AxisRole::other || !model.sizes.is_pinned(symbol)) continue;
    pinned.push_back(fmt::format("{} = {}", about.name, (*example)[symbol]));
    Shape larger = *example;
    larger[symbol] *= 2;
    if (cause == nullptr) cause = model.sizes.broken(larger);
  }
  if (cause == nullptr) return;
  const Node& joint = model.subject->graph.nodes.at(cause->node_index);
  const Node& node = freezing_node(model, joint);
  const std::string need = "needs " + need_of(*cause);
  warnings.push_back(finding_at(
      node, "one-size",
      fmt::format("{}, so the model, though declared dynamic, works only at about {}",
                  &node == &joint ? need : fmt::format("gives a constant size, and {} then {}", cause->node, need),
                  join_in_words(pinned)),
      model.unfreeze_command));
}

/// Each further node that a repair would change, or the one that prevents it. It needs the size of the trace, which a
/// model that has been found frozen shows, and which the user must state for any other.
void warn_of_frozen_nodes(const Examined& model, const std::map<std::string, Shape>& exported_at,
                          std::vector<Finding>& warnings) {
  const UnfreezeOptions options{.exported_at = exported_at};
  const unfreezer::Problem problem(model.subject, {}, options, true);
  const auto found = search(problem);
  if (found->walk->obstacle && !warnings.empty()) {
    const unfreezer::Refusal refusal = refusal_of(*found->walk);
    for (Finding& warning : warnings) warning.fix = "`anysize unfreeze` cannot mend it as it is; " + refusal.advice;
    warnings.push_back(finding_at(*refusal.node, "beyond-repair", refusal.complaint, warnings[0].fix));
    return;
  }
  if (const auto& obstacle = found->walk->obstacle; obstacle && obstacle->is_a_table) {
    warnings.push_back(finding_at(problem.graph().nodes[obstacle->node], "frozen-constant",
                                  "may be frozen at the export size: it " + obstacle->complaint,
                                  "export the model again, with this table computed from the input's shape"));
  }
  const Finding last = warnings.empty() ? Finding() : warnings.back();
  const std::string kind = last.kind == "one-size" ? "one-size" : "frozen-constant";
  for (const unfreezer::Decision& decision : found->walk->decisions) {
    const unfreezer::Candidate& taken = decision.candidates[decision.taken];
    const Node& node = found->walk->node_of(decision);
    if (!decision.is_reported() || taken.adds_a_step || describe(node) == last.node) continue;
    std::string message =
        fmt::format("{} frozen at the export size; mended, it {}", decision.proof ? "is" : "seems", taken.meaning);
    if (decision.keeps()) {
      if (exported_at.empty() || decision.doubt != unfreezer::Doubt::strong) continue;
      const bool has_other = decision.candidates.size() > 1;
      message = fmt::format("may be frozen at the export size: {} {}", has_other ? "mended, it" : "it",
                            decision.candidates[has_other && decision.taken == 0 ? 1 : 0].meaning);
    }
    warnings.push_back(finding_at(node, kind, message, model.unfreeze_command));
  }
}

void warn_of_suspects(const Examined& model, std::vector<Finding>& warnings) {
  const std::string fix = model.unfreeze_command + " --exported-at SHAPE";
  const Rule* rule = unfreezer::rule_that_ties_batch_to_sides(model.sizes, model.pool);
  if (rule != nullptr && std::ranges::count(warnings, rule->node, &Finding::node) == 0)
    warnings.push_back({"frozen-constant", rule->node, rule->source, "takes some sizes only in a larger batch", fix});
  for (const auto& [node, form] : unfreezer::find_suspects(model.subject->graph, model.analysis, model.pool)) {
    if (std::ranges::count(warnings, describe(*node), &Finding::node) != 0) continue;
    warnings.push_back(finding_at(*node, "frozen-constant", form, fix));
  }
}

/// Sizes that work and differ from each other in every free axis, as far as the model allows.
std::vector<Shape> sample_sizes(const WorkingSizes& sizes, const SizePool& pool) {
  std::vector<Shape> samples;
  if (!sizes.example()) return samples;
  samples.push_back(*sizes.example());
  for (int round = 0; round < 2; ++round) {
    Shape symbols = samples.back();
    for (int symbol = 0; symbol < ssize(symbols); ++symbol) {
      Shape start = symbols;
      start[symbol] += start[symbol] * (symbol + 1) / 4;
      symbols[symbol] = find_neighbours(sizes.rules(), pool, start, {&symbol, 1}).above.value_or(symbols[symbol]);
    }
    samples.push_back(symbols);
  }
  return samples;
}

void warn_of_declared_shapes(const Examined& model, std::vector<Finding>& warnings) {
  const Graph& graph = model.subject->graph;
  std::multimap<std::string, Expr> named;
  for (const ValueId input : graph.inputs) {
    const std::vector<DeclaredDim>& dims = graph.values[input].declared_shape.value();
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].name.empty()) named.emplace(dims[axis].name, model.analysis.facts[input].shape[axis]);
    }
  }
  const std::vector<Shape> samples = sample_sizes(model.sizes, model.pool);
  const auto differ = [&samples](Expr a, Expr b) {
    return std::any_of(samples.begin(), samples.end(), [&](const Shape& at) {
      const std::vector<int> symbols = symbols_in(a);
      return (symbols.empty() || symbols.back() < ssize(at)) && evaluate(a, at) != evaluate(b, at);
    });
  };
  const Uses uses(graph);
  for (const ValueId output : graph.outputs) {
    const auto& declared = graph.values[output].declared_shape;
    const Dims& derived = model.analysis.facts[output].shape;
    if (!declared || uses.producer(output) < 0) continue;
    bool contradicts = declared->size() != derived.size();
    std::vector<std::string> parts;
    for (const DeclaredDim& dim : *declared) {
      const Expr length = parts.size() < derived.size() ? derived[parts.size()] : 0;
      const auto [first, last] = named.equal_range(dim.name);
      if (dim.length && differ(length, *dim.length)) contradicts = true;
      if (first != last && std::all_of(first, last, [&](const auto& input) { return differ(length, input.second); }))
        contradicts = true;
      parts.push_back(dim.length ? std::to_string(*dim.length) : dim.name.empty() ? "?" : dim.name);
    }
    if (!contradicts) continue;
    const Node& node = graph.nodes[uses.producer(output)];
    std::string fix = model.unfreeze_command;
    if (is_resize(node))
      fix += fmt::format("\nIf its scale was worked out from the size, add how, as in --resize {}=longest:1024",
                         node.name);
    warnings.push_back(finding_at(node, "declared-shape",
                                  fmt::format("gives output '{}' the shape {}, but the file declares [{}]",
                                              graph.values[output].name, to_string(derived), join(parts, ", ")),
                                  fix));
  }
}

void warn_of_old_coordinates(const Examined& model, std::vector<Finding>& warnings) {
  if (!model.subject->is_from_pytorch()) return;
  for (const Node& node : model.subject->graph.nodes) {
    if (!unfreezer::has_old_coordinates(model.subject->proto, model.subject->proto_of(node))) continue;
    warnings.push_back(finding_at(
        node, "old-coordinates",
        fmt::format("is bilinear in opset {}, which has no half-pixel coordinates: its results are not PyTorch's",
                    model.subject->opset()),
        model.unfreeze_command + " --match pytorch"));
  }
}

}  // namespace

std::vector<Finding> size_warnings(const Examined& model, const std::map<std::string, Shape>& exported_at) {
  std::vector<Finding> warnings;
  warn_of_fixed_inputs(model, warnings);
  warn_of_one_size(model, warnings);
  try {
    if (!warnings.empty() || !exported_at.empty()) warn_of_frozen_nodes(model, exported_at, warnings);
  } catch (const ModelError& refusal) {
    warnings.push_back({.kind = "beyond-repair", .message = refusal.what()});
  }
  warn_of_declared_shapes(model, warnings);
  if (exported_at.empty()) warn_of_suspects(model, warnings);
  warn_of_old_coordinates(model, warnings);
  return warnings;
}

}  // namespace anysize::checker
