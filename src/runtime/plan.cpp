#include "runtime/plan.h"

#include <algorithm>

namespace anysize {
namespace {

// Scratch is sized only at bind. A guess serves here, since it only decides where the block lies in the stack.
constexpr int64_t typical_scratch_bytes = 512 << 10;

/// When each buffer is first and last used, counted in steps over all stages. Unused ones keep `first` negative.
std::vector<Lifetime> lifetimes_of(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size(), {-1, -1});
  int time = 0;
  const auto touch = [&](const std::vector<View>& views) {
    for (const View& view : views) {
      if (view.buffer < 0) continue;
      if (lifetimes[view.buffer].first < 0) lifetimes[view.buffer].first = time;
      lifetimes[view.buffer].last = time;
    }
  };
  for (const Stage& stage : plan.stages) {
    for (const Step& step : stage.steps) {
      touch(step.inputs);
      touch(step.outputs);
      ++time;
    }
    if (stage.binding_point) touch(stage.binding_point->inputs);
  }
  return lifetimes;
}

void add_numbers(Stage& stage, const std::vector<View>& views) {
  for (const View& view : views) {
    stage.numbers.push_back(stage.program.add(view.offset));
    for (const Expr length : view.shape) stage.numbers.push_back(stage.program.add(length));
    for (const Expr stride : view.strides) stage.numbers.push_back(stage.program.add(stride));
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

void prepare_for_binding(Plan& plan, std::span<const int64_t> typical) {
  const std::vector<Lifetime> lifetimes = lifetimes_of(plan);
  std::vector<std::vector<Lifetime>> blocks(plan.stages.size());
  int end_of_time = 1;
  for (const Stage& stage : plan.stages) end_of_time += static_cast<int>(stage.steps.size());
  // A device's blocks live as if after all of the host's, so that neither kind is stacked on the other.
  const auto add_block = [&](std::size_t stage, Lifetime lifetime, Place place) {
    const int delay = place == Place::device ? end_of_time : 0;
    blocks[stage].push_back({lifetime.first + delay, lifetime.last + delay});
    plan.stages[stage].block_places.push_back(place);
  };
  for (BufferId id = 0; id < ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    Stage& stage = plan.stages[buffer.stage];
    if (lifetimes[id].first < 0) continue;
    if (buffer.kind == Buffer::Kind::sizes)
      stage.size_tensors.emplace_back(id, add_elements(stage.program, buffer.elements));
    if (buffer.kind == Buffer::Kind::arena) {
      stage.arena_buffers.push_back(id);
      stage.arena_sizes.push_back(stage.program.add(buffer.size * static_cast<int64_t>(size_of(buffer.dtype))));
      add_block(buffer.stage, lifetimes[id], buffer.place);
    }
  }
  for (int index = 0; index < ssize(plan.outputs); ++index) {
    const View& output = plan.outputs[index];
    Stage& stage = plan.stages[plan.buffers[output.buffer].stage];
    stage.output_shapes.emplace_back(index, add_elements(stage.program, {output.shape.begin(), output.shape.end()}));
  }

  int time = 0;
  for (std::size_t index = 0; index < plan.stages.size(); ++index) {
    Stage& stage = plan.stages[index];
    std::vector<int64_t> results;
    stage.program.run(typical, results);
    std::vector<int64_t> bytes;
    for (const SizeProgram::Slot slot : stage.arena_sizes) bytes.push_back(results[slot]);
    for (const Step& step : stage.steps) {
      add_numbers(stage, step.inputs);
      add_numbers(stage, step.outputs);
      for (const Expr parameter : step.parameters) stage.numbers.push_back(stage.program.add(parameter));
      add_block(index, {time, time}, step.place);
      bytes.push_back(typical_scratch_bytes);
      ++time;
    }
    if (stage.binding_point) add_numbers(stage, stage.binding_point->inputs);
    stage.arena = ArenaLayout(blocks[index], bytes);
  }
}

}  // namespace anysize
