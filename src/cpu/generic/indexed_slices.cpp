// Gather, GatherND and ScatterND of four-byte elements. Each moves whole slices, which a few adjacent axes pick out.
#include <array>
#include <cstring>

#include "base/indexing.h"
#include "cpu/generic/scatter_update.h"
#include "cpu/lower.h"
#include "ops/elements.h"
#include "ops/gather.h"
#include "ops/scatter.h"

namespace anysize::cpu {
namespace {

/// Calls `visit(pick, the slice that it chooses)` for `count` tuples of indices.
template <class Lengths, class Visit>
[[gnu::always_inline]] inline void for_each_pick(const int64_t* index, int64_t count, const Lengths lengths,
                                                 const Visit& visit) {
  for (int64_t pick = 0; pick < count; ++pick) {
    int64_t chosen = 0;
    for (const int64_t length : lengths) chosen = chosen * length + checked_index(*index++, length);
    visit(pick, chosen);
  }
}

/// Its inputs are the indices and the data. All are dense, as is the output.
class GatherSlices final : public Kernel {
 public:
  GatherSlices(const Machine& machine, Range axes) : machine_(machine), axes_(axes) {}

  std::string name() const override { return "gather"; }

  void run(const Launch& launch) const override {
    const auto shape = launch.inputs[1].shape;
    const auto lengths = shape.subspan(axes_.begin, axes_.size());
    const int64_t choices = element_count(lengths);
    const int64_t slice = element_count(shape.subspan(axes_.end));
    const int64_t count = element_count(launch.inputs[0].shape) / axes_.size();
    const int64_t slices = element_count(shape.first(axes_.begin)) * count;
    machine_.split(slices, static_cast<double>(slices * (16 + slice)) / 4, [&](Range mine, int /*thread*/) {
      mine.for_each_line(count, [&](int64_t outer, Range picks) {
        const int64_t* index = launch.inputs[0].as<int64_t>() + picks.begin * axes_.size();
        const float* from = launch.inputs[1].as<float>() + outer * choices * slice;
        float* to = launch.outputs[0].as<float>() + (outer * count + picks.begin) * slice;
        const auto copy = [from, to](auto length) {
          return [=](int64_t pick, int64_t chosen) {
            std::memcpy(to + pick * length, from + chosen * length, length * sizeof(float));
          };
        };
        // With constant lengths, the loop over single elements has no call and no inner loop.
        if (slice == 1 && lengths.size() == 1)
          return for_each_pick(index, picks.size(), std::array{choices}, copy(std::integral_constant<int64_t, 1>()));
        for_each_pick(index, picks.size(), lengths, copy(slice));
      });
    });
  }

 private:
  const Machine& machine_;
  Range axes_;
};

/// Its inputs are the indices and the updates. All are dense, as is the output, which it finds filled with the data.
/// Updates of one place go in order, so it runs on one thread.
class ScatterSlices final : public Kernel {
 public:
  ScatterSlices(int64_t axes, ScatterReduction reduction) : axes_(axes), reduction_(reduction) {}

  std::string name() const override { return "scatter"; }

  void run(const Launch& launch) const override {
    const auto shape = launch.outputs[0].shape;
    const int64_t count = element_count(launch.inputs[0].shape) / axes_;
    with_update(reduction_, [&](const auto& update) {
      const int64_t slice = element_count(shape.subspan(axes_));
      const float* updates = launch.inputs[1].as<float>();
      float* data = launch.outputs[0].as<float>();
      for_each_pick(launch.inputs[0].as<int64_t>(), count, shape.first(axes_), [=](int64_t pick, int64_t chosen) {
        for (int64_t i = 0; i < slice; ++i) update(data + chosen * slice + i, updates + pick * slice + i);
      });
    });
  }

 private:
  int64_t axes_;
  ScatterReduction reduction_;
};

/// The axes that the node's indices pick along, if it is one that the kernel takes.
std::optional<Range> indexed_axes(const Node& node, const Lowering& lowering) {
  const auto* gather = op_as<Gather>(node);
  const auto* gather_nd = op_as<GatherND>(node);
  const auto* scatter = op_as<Scatter>(node);
  const bool has_tuples =
      (gather_nd != nullptr && gather_nd->batch_dims == 0) || (scatter != nullptr && !scatter->axis);
  if (gather == nullptr && !has_tuples) return std::nullopt;
  const Fact& data = lowering.fact(node.inputs[0]);
  const Fact& indices = lowering.fact(node.inputs[1]);
  if (!has_update(scatter, data.dtype) || indices.dtype != DType::int64) return std::nullopt;
  if (has_tuples) {
    const auto length = indices.shape.back().constant();
    return length > 0 ? std::optional(Range{0, *length}) : std::nullopt;
  }
  // One known index makes a view.
  if (indices.is_known() && product(indices.shape) == 1) return std::nullopt;
  const int64_t axis = normalize_axis(gather->axis, data.rank());
  return Range{axis, axis + 1};
}

}  // namespace

bool lower_indexed_slices(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto axes = indexed_axes(node, lowering);
  if (!axes) return false;
  const auto* scatter = op_as<Scatter>(node);
  const bool scatters = scatter != nullptr;
  Step step{nullptr,
            {lowering.dense(node.inputs[1]), lowering.dense(node.inputs[scatters ? 2 : 0])},
            {lowering.allocate_dense(node.outputs[0], row_major(lowering.fact(node.outputs[0]).rank()))}};
  if (scatters) {
    step.kernel = std::make_shared<ScatterSlices>(axes->size(), scatter->reduction);
    lowering.copy(lowering.view(node.inputs[0]), step.outputs[0]);
  } else {
    step.kernel = std::make_shared<GatherSlices>(machine, *axes);
  }
  lowering.emit(std::move(step));
  return true;
}

}  // namespace anysize::cpu
