#include "check/reach.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "passes/passes.h"
#include "passes/quantization.h"
#include "tiling/head_and_tail.h"
#include "tiling/reach.h"

namespace anysize::checker {
namespace {

/// Far more than the reach of any network in use.
constexpr int64_t long_side = 4096;
/// Each takes a walk through the graph.
constexpr std::size_t most_outputs = 64;

Shape large_size(const Examined& model, Shape symbols) {
  std::vector<int> sides;
  for (int symbol = 0; symbol < ssize(symbols); ++symbol) {
    if (is_side(model.pool.symbols()[symbol].role)) sides.push_back(symbol);
  }
  const SizeSearch search(model.sizes.rules().rules(), group_alike(sides, model.pool, symbols));
  const std::vector<SizeSearch::Goal> goals(search.sides().size(), {long_side, {1, 4 * long_side}});
  const std::optional<Shape> lengths = search.nearest(symbols, goals, Prefer::larger);
  for (std::size_t side = 0; lengths && side < lengths->size(); ++side) {
    for (const int symbol : search.sides()[side]) symbols[symbol] = (*lengths)[side];
  }
  symbols.resize(model.pool.symbols().size(), no_value);
  return symbols;
}

Reach reach_at(const Examined& model, const Shape& symbols) {
  const Graph& graph = model.subject->graph;
  Module module{graph, model.analysis, {symbols}};
  fold(module);
  for (std::vector<bool> taken; tiling::take_branches(module, symbols, taken);) fold(module);
  expand_composites(module);
  expand_quantized(module, [](const Node& /*node*/, const Module& /*module*/) { return true; });

  auto [head, tail, outputs] = tiling::split_off_tail(std::move(module), static_cast<int>(model.sizes.axes().size()));
  std::vector<std::string> names;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (tail && std::ranges::count(tail->graph.outputs, outputs[i]) > 0) continue;
    head.graph.outputs.push_back(outputs[i]);
    names.push_back(graph.values[graph.outputs[i]].name);
  }
  if (tail) head.graph.outputs.insert(head.graph.outputs.end(), tail->graph.inputs.begin(), tail->graph.inputs.end());
  std::vector<Fact> inputs;
  for (const ValueId input : graph.inputs) inputs.push_back(model.analysis.facts[input]);
  const tiling::SizedModel sized(head, input_specs(graph, inputs), symbols);

  Reach reach;
  for (std::size_t i = 0; i < std::min(names.size(), most_outputs); ++i) {
    if (auto sides = tiling::reach_of(sized, sized.module.graph.outputs[i]); !sides.empty())
      reach.outputs.emplace_back(names[i], std::move(sides));
  }
  std::set<std::string> seen;
  const auto add = [&](const Node& node) {
    if (seen.insert(node.name).second) reach.global_nodes.push_back(describe(node));
  };
  for (const int node : tiling::nodes_that_look_at_everything(sized)) add(sized.node(node));
  if (!tail) return reach;
  for (const Node& node : tail->graph.nodes) {
    if (tail->analysis.of(node) != nullptr) add(node);
  }
  return reach;
}

}  // namespace

Reach find_reach(const Examined& model) {
  const std::optional<Shape>& example = model.sizes.example();
  try {
    return example ? reach_at(model, large_size(model, *example)) : Reach();
  } catch (const Error& error) {
    if (error.cause() != Error::Cause::overflow) throw;
    return {};
  }
}

std::string in_words(const std::vector<std::optional<int64_t>>& reach) {
  const auto amount = [](std::optional<int64_t> pixels) {
    return !pixels ? "all" : fmt::format("{} pixel{}", *pixels, *pixels == 1 ? "" : "s");
  };
  if (std::ranges::count(reach, reach[0]) == ssize(reach)) return reach[0] ? amount(reach[0]) : "the whole picture";
  const std::vector<AxisRole> roles = picture_roles(reach.size() + 2, ChannelOrder::first);
  std::vector<std::string> sides;
  for (std::size_t side = 0; side < reach.size(); ++side)
    sides.push_back(fmt::format("{} of the {}", amount(reach[side]), noun_of(roles[side + 2])));
  return join_in_words(sides);
}

}  // namespace anysize::checker
