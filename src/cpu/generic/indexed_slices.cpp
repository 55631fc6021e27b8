// Gather, GatherND and ScatterND of four-byte elements. Each moves whole slices, which a few adjacent axes pick out.
#include <array>
#include <cstring>

#include "base/indexing.h"
#include "cpu/lower.h"
#include "ops/elements.h"
#include "ops/gather.h"
#include "ops/scatter.h"

namespace anysize::cpu {
namespace {

template <bool Scatters, class Lengths>
[[gnu::always_inline]] inline void move_slices(const int64_t* index, int64_t count, const Lengths lengths,
                                               int64_t slice, const float* from, float* to) {
  for (int64_t pick = 0; pick < count; ++pick) {
    int64_t chosen = 0;
    for (const int64_t length : lengths) chosen = chosen * length + checked_index(*index++, length);
    std::memcpy(to + (Scatters ? chosen : pick) * slice, from + (Scatters ? pick : chosen) * slice,
                slice * sizeof(float));
  }
}

/// Its inputs are the indices, and the data or for a scatter the updates. All are dense, as is the output, which a
/// scatter finds filled.
class IndexedSlices final : public Kernel {
 public:
  IndexedSlices(const Machine& machine, Range axes, bool scatters)
      : machine_(machine), axes_(axes), scatters_(scatters) {}

  std::string name() const override { return scatters_ ? "scatter" : "gather"; }

  void run(const Launch& launch) const override {
    const auto shape = scatters_ ? launch.outputs[0].shape : launch.inputs[1].shape;
    const auto lengths = shape.subspan(axes_.begin, axes_.size());
    const int64_t choices = element_count(lengths);
    const int64_t slice = element_count(shape.subspan(axes_.end));
    const int64_t count = element_count(launch.inputs[0].shape) / axes_.size();
    const Range slices = {0, element_count(shape.first(axes_.begin)) * count};
    const auto move = [&](Range mine, int /*thread*/) {
      mine.for_each_line(count, [&](int64_t outer, Range picks) {
        const int64_t* index = launch.inputs[0].as<int64_t>() + picks.begin * axes_.size();
        const float* from = launch.inputs[1].as<float>();
        float* to = launch.outputs[0].as<float>();
        const int64_t in_data = outer * choices * slice;
        const int64_t in_list = (outer * count + picks.begin) * slice;
        from += scatters_ ? in_list : in_data;
        to += scatters_ ? in_data : in_list;
        if (scatters_) return move_slices<true>(index, picks.size(), lengths, slice, from, to);
        // With constant lengths, the loop over single elements has no call and no inner loop.
        if (slice == 1 && lengths.size() == 1)
          return move_slices<false>(index, picks.size(), std::array{choices}, 1, from, to);
        move_slices<false>(index, picks.size(), lengths, slice, from, to);
      });
    };
    if (slices.size() == 0) return;
    // The last update of a place wins, so they go in order.
    if (scatters_) return move(slices, 0);
    machine_.split(slices.size(), static_cast<double>(slices.size() * (16 + slice)) / 4, move);
  }

 private:
  const Machine& machine_;
  Range axes_;
  bool scatters_;
};

/// The axes that the node's indices pick along, if it is one that the kernel takes.
std::optional<Range> indexed_axes(const Node& node, const Lowering& lowering) {
  const auto* gather = op_as<Gather>(node);
  const auto* gather_nd = op_as<GatherND>(node);
  const auto* scatter = op_as<Scatter>(node);
  const bool has_tuples = (gather_nd != nullptr && gather_nd->batch_dims == 0) ||
                          (scatter != nullptr && !scatter->axis && scatter->reduction == ScatterReduction::none);
  if (gather == nullptr && !has_tuples) return std::nullopt;
  const Fact& data = lowering.fact(node.inputs[0]);
  const Fact& indices = lowering.fact(node.inputs[1]);
  if ((data.dtype != DType::float32 && data.dtype != DType::int32) || indices.dtype != DType::int64)
    return std::nullopt;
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
  const bool scatters = op_as<Scatter>(node) != nullptr;
  Step step{std::make_shared<IndexedSlices>(machine, *axes, scatters),
            {lowering.dense(node.inputs[1]), lowering.dense(node.inputs[scatters ? 2 : 0])},
            {lowering.allocate_dense(node.outputs[0], row_major(lowering.fact(node.outputs[0]).rank()))}};
  if (scatters) lowering.copy(lowering.view(node.inputs[0]), step.outputs[0]);
  lowering.emit(std::move(step));
  return true;
}

}  // namespace anysize::cpu
