#include "runtime/plan.h"

#include <algorithm>

namespace anysize {
namespace {

// Scratch is sized only at bind. A guess serves here, since it only decides where the block lies in the stack.
constexpr int64_t typical_scratch_bytes = 512 << 10;

/// When each buffer is first and last used, counted in steps over all stages. Unused ones keep `first` negative.
std::vector<Lifetime> lifetimes_of(const LoweredGraph& graph) {
  std::vector<Lifetime> lifetimes(graph.buffers.size(), {-1, -1});
  int time = 0;
  const auto touch = [&](const std::vector<View>& views) {
    for (const View& view : views) {
      if (view.buffer < 0) continue;
      if (lifetimes[view.buffer].first < 0) lifetimes[view.buffer].first = time;
      lifetimes[view.buffer].last = time;
    }
  };
  for (const Stage& stage : graph.stages) {
    for (const Step& step : stage.steps) {
      touch(step.inputs);
      touch(step.outputs);
      ++time;
    }
    if (stage.binding_point) touch(stage.binding_point->inputs);
  }
  return lifetimes;
}

void add_numbers(StageLayout& layout, const std::vector<View>& views) {
  for (const View& view : views) {
    layout.numbers.push_back(layout.program.add(view.offset));
    for (const Expr length : view.shape) layout.numbers.push_back(layout.program.add(length));
    for (const Expr stride : view.strides) layout.numbers.push_back(layout.program.add(stride));
  }
}

std::vector<SizeProgram::Slot> add_elements(SizeProgram& program, const std::vector<Scalar>& elements) {
  std::vector<SizeProgram::Slot> slots;
  slots.reserve(elements.size());
  for (const Scalar& element : elements) {
    slots.push_back(std::visit([&](const auto& formula) { return program.add(formula); }, element));
  }
  return slots;
}

}  // namespace

Plan::Plan(std::shared_ptr<const LoweredGraph> graph, std::span<const int64_t> typical)
    : lowered(std::move(graph)), kept(find_kept_results(*lowered, typical)), layouts(lowered->stages.size()) {
  std::vector<Lifetime> lifetimes = lifetimes_of(*lowered);
  std::vector<std::vector<Lifetime>> blocks(lowered->stages.size());
  int end_of_time = 1;
  for (const Stage& stage : lowered->stages) end_of_time += static_cast<int>(stage.steps.size());
  for (const BufferId id : kept.buffers) lifetimes[id] = {0, end_of_time - 1};
  // A device's blocks live as if after all of the host's, so that neither kind is stacked on the other.
  const auto add_block = [&](std::size_t stage, Lifetime lifetime, Place place) {
    const int delay = place == Place::device ? end_of_time : 0;
    blocks[stage].push_back({lifetime.first + delay, lifetime.last + delay});
    layouts[stage].block_places.push_back(place);
  };
  for (BufferId id = 0; id < ssize(lowered->buffers); ++id) {
    const Buffer& buffer = lowered->buffers[id];
    StageLayout& layout = layouts[buffer.stage];
    if (lifetimes[id].first < 0) continue;
    if (buffer.kind == Buffer::Kind::sizes)
      layout.size_tensors.emplace_back(id, add_elements(layout.program, buffer.elements));
    if (buffer.kind == Buffer::Kind::arena) {
      layout.arena_buffers.push_back(id);
      layout.arena_sizes.push_back(layout.program.add(buffer.size * static_cast<int64_t>(size_of(buffer.dtype))));
      add_block(buffer.stage, lifetimes[id], buffer.place);
    }
  }
  for (int index = 0; index < ssize(lowered->outputs); ++index) {
    const View& output = lowered->outputs[index];
    StageLayout& layout = layouts[lowered->buffers[output.buffer].stage];
    layout.output_shapes.emplace_back(index, add_elements(layout.program, {output.shape.begin(), output.shape.end()}));
  }

  int time = 0;
  for (std::size_t index = 0; index < lowered->stages.size(); ++index) {
    const Stage& stage = lowered->stages[index];
    StageLayout& layout = layouts[index];
    std::vector<int64_t> results;
    layout.program.run(typical, results);
    std::vector<int64_t> bytes;
    for (const SizeProgram::Slot slot : layout.arena_sizes) bytes.push_back(results[slot]);
    for (const Step& step : stage.steps) {
      add_numbers(layout, step.inputs);
      add_numbers(layout, step.outputs);
      for (const Expr parameter : step.parameters) layout.numbers.push_back(layout.program.add(parameter));
      add_block(index, {time, time}, step.place);
      bytes.push_back(typical_scratch_bytes);
      ++time;
    }
    layout.arena = ArenaLayout(blocks[index], bytes);
    if (!stage.binding_point) continue;
    add_numbers(layout, stage.binding_point->inputs);
    for (const BindingPoint::Subgraph& subgraph : stage.binding_point->subgraphs)
      layout.subplans.push_back(subgraph.lowered ? std::make_unique<Plan>(subgraph.lowered, typical) : nullptr);
  }
}

}  // namespace anysize
