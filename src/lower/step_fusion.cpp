#include "lower/step_fusion.h"

#include <limits>
#include <set>

namespace anysize {
namespace {

constexpr int nobody = -1;
constexpr int several = -2;

/// Steps are known by their place in their stage.
struct BufferUse {
  int writer = nobody;
  int reader = nobody;
  int last_reader = nobody;
};

void add_user(int& user, int step) { user = user == nobody || user == step ? step : several; }

std::vector<BufferUse> buffer_uses(const LoweredGraph& graph) {
  std::vector<BufferUse> uses(graph.buffers.size());
  for (int stage = 0; stage < ssize(graph.stages); ++stage) {
    const std::vector<Step>& steps = graph.stages[stage].steps;
    const auto read = [&](const std::vector<View>& views, int step) {
      for (const View& view : views) {
        if (view.buffer < 0) continue;
        const bool outlives_its_stage = graph.buffers[view.buffer].stage != stage || step == ssize(steps);
        add_user(uses[view.buffer].reader, outlives_its_stage ? several : step);
        uses[view.buffer].last_reader = outlives_its_stage ? std::numeric_limits<int>::max() : step;
      }
    };
    for (int step = 0; step < ssize(steps); ++step) {
      read(steps[step].inputs, step);
      for (const View& view : steps[step].outputs) {
        if (view.buffer >= 0)
          add_user(uses[view.buffer].writer, graph.buffers[view.buffer].stage == stage ? step : several);
      }
    }
    if (const auto& point = graph.stages[stage].binding_point) read(point->inputs, static_cast<int>(steps.size()));
  }
  return uses;
}

class StepFuser {
 public:
  StepFuser(LoweredGraph& graph, const Backend& backend, const TypicalSizes& typical)
      : buffers_(graph.buffers), backend_(backend), typical_(typical), uses_(buffer_uses(graph)) {}

  void fuse_all(std::vector<Step>& steps) {
    for (int consumer = 0; consumer < ssize(steps); ++consumer) {
      while (absorb_a_producer(steps, consumer)) continue;
    }
    const auto is_gone = [](const Step& step) { return step.kernel == nullptr; };
    std::erase_if(steps, is_gone);
    for (std::size_t i = 1; i < steps.size(); ++i) {
      Step& writer = steps[i - 1];
      if (writer.outputs.size() != 1 || writer.place != steps[i].place) continue;
      if (auto both = owner_of(writer).take_along(writer, steps[i])) replace(writer, steps[i], std::move(*both));
    }
    std::erase_if(steps, is_gone);
  }

 private:
  const Backend& owner_of(const Step& step) const { return step.place == Place::host ? backend_.host() : backend_; }

  /// `fused` takes the place of the later step.
  static void replace(Step& earlier, Step& later, Step fused) {
    fused.label = earlier.label + ", " + later.label;
    fused.flops = earlier.flops + later.flops;
    fused.place = later.place;
    earlier = {};
    later = std::move(fused);
  }

  bool absorb_a_producer(std::vector<Step>& steps, int index) {
    Step& consumer = steps[index];
    for (const View& input : consumer.inputs) {
      if (input.buffer < 0 || buffers_[input.buffer].kind != Buffer::Kind::arena) continue;
      const BufferUse use = uses_[input.buffer];
      if (use.reader != index || use.writer < 0) continue;
      Step& producer = steps[use.writer];
      if (producer.outputs.size() != 1 || producer.place != consumer.place || !can_wait(producer, use.writer, index))
        continue;
      std::optional<Step> fused = owner_of(consumer).fuse(producer, consumer, typical_);
      if (!fused) continue;

      move_reads(producer, use.writer, index);
      replace(producer, consumer, std::move(*fused));
      return true;
    }
    return false;
  }

  /// A step that runs later keeps its inputs alive in place of its output. That must not take more memory.
  bool can_wait(const Step& step, int from, int until) const {
    if (until == from + 1) return true;
    std::set<BufferId> kept;
    for (const View& input : step.inputs) {
      if (input.buffer < 0 || buffers_[input.buffer].kind != Buffer::Kind::arena) continue;
      if (uses_[input.buffer].last_reader < until) kept.insert(input.buffer);
    }
    int64_t room = typical_(buffers_[step.outputs[0].buffer].size);
    for (const BufferId buffer : kept) room -= typical_(buffers_[buffer].size);
    return room >= 0;
  }

  void move_reads(const Step& step, int from, int to) {
    for (const View& input : step.inputs) {
      if (input.buffer < 0) continue;
      BufferUse& use = uses_[input.buffer];
      if (use.reader == from) use.reader = to;
      use.last_reader = std::max(use.last_reader, to);
    }
  }

  const std::vector<Buffer>& buffers_;
  const Backend& backend_;
  const TypicalSizes& typical_;
  std::vector<BufferUse> uses_;
};

}  // namespace

void fuse_steps(LoweredGraph& graph, const Backend& backend, const TypicalSizes& typical) {
  StepFuser fuser(graph, backend, typical);
  for (Stage& stage : graph.stages) fuser.fuse_all(stage.steps);
}

}  // namespace anysize
