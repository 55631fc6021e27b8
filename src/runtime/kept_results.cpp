#include "runtime/kept_results.h"

#include <algorithm>
#include <set>

#include "base/dtype.h"

namespace anysize {
namespace {

/// By buffer. One that several steps write, as a Concat's is, varies if any of them does, and then so do they all.
std::vector<bool> varying_buffers(const LoweredGraph& graph) {
  std::vector<bool> varies;
  for (const Buffer& buffer : graph.buffers) {
    const bool is_fixed = buffer.kind == Buffer::Kind::constant || buffer.kind == Buffer::Kind::sizes;
    varies.push_back(buffer.stage > 0 || (!is_fixed && buffer.kind != Buffer::Kind::arena));
  }
  const auto is_varying = [&](const View& view) { return view.buffer >= 0 && varies[view.buffer]; };
  for (bool has_spread = true; std::exchange(has_spread, false);) {
    for (const Stage& stage : graph.stages) {
      for (const Step& step : stage.steps) {
        if (&stage == graph.stages.data() && std::ranges::none_of(step.inputs, is_varying) &&
            std::ranges::none_of(step.outputs, is_varying))
          continue;
        for (const View& output : step.outputs) {
          if (output.buffer >= 0 && !varies[output.buffer]) varies[output.buffer] = has_spread = true;
        }
      }
    }
  }
  return varies;
}

}  // namespace

KeptResults find_kept_results(const LoweredGraph& graph, std::span<const int64_t> typical) {
  // A device replays a run's launches as they were recorded.
  if (std::ranges::any_of(graph.buffers, [](const Buffer& buffer) { return buffer.place == Place::device; })) return {};
  const std::vector<bool> varies = varying_buffers(graph);
  const auto is_made_once = [&](const View& view) {
    return view.buffer >= 0 && !varies[view.buffer] && graph.buffers[view.buffer].kind == Buffer::Kind::arena;
  };

  std::vector<bool> steps;
  std::set<BufferId> kept;
  const auto keep_any_of = [&](const std::vector<View>& inputs) {
    for (const View& input : inputs) {
      if (is_made_once(input)) kept.insert(input.buffer);
    }
  };
  for (const Stage& stage : graph.stages) {
    for (const Step& step : stage.steps) {
      steps.push_back(std::ranges::any_of(step.outputs, is_made_once));
      if (!steps.back()) keep_any_of(step.inputs);
    }
    if (stage.binding_point) keep_any_of(stage.binding_point->inputs);
  }
  steps.resize(graph.stages[0].steps.size());

  double kept_bytes = 0;
  double largest = 0;
  for (BufferId id = 0; !kept.empty() && id < ssize(graph.buffers); ++id) {
    const Buffer& buffer = graph.buffers[id];
    if (buffer.stage > 0 || (!varies[id] && !kept.contains(id))) continue;
    const double bytes =
        static_cast<double>(evaluate(buffer.size, typical)) * static_cast<double>(size_of(buffer.dtype));
    if (varies[id]) largest = std::max(largest, bytes);
    kept_bytes += varies[id] ? 0 : bytes;
  }
  if (kept.empty() || kept_bytes > largest) return {};
  return {std::move(steps), {kept.begin(), kept.end()}};
}

}  // namespace anysize
