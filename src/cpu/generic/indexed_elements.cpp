// GatherElements and ScatterElements of four-byte elements. They read their indices through strides, so the Expand that
// usually makes them is never carried out.
#include <array>

#include "base/indexing.h"
#include "cpu/generic/scatter_update.h"
#include "cpu/lower.h"
#include "lower/recipes/loop_nest.h"
#include "ops/elements.h"
#include "ops/scatter.h"

namespace anysize::cpu {
namespace {

using IndexNest = LoopNest<3>;

/// Pairs each element of a dense list, which has the shape of the indices, with the element of the data that it names.
class ElementPairs {
 public:
  ElementPairs(const Array& list, const Array& data, const Array& indices, int64_t axis)
      : list_(list.as<float>()),
        data_(data.as<float>()),
        indices_(indices.as<int64_t>()),
        length_(data.shape[axis]),
        index_stride_(data.strides[axis]),
        nest_(nest_of(list, data, indices, axis)) {}

  int64_t count() const { return nest_.trips(0); }

  /// Calls `visit(in the list, in the data)` for these elements of the list, in order.
  template <class Visit>
  void for_each(Range elements, const Visit& visit) const {
    elements.for_each_line(nest_[0].length, [&](int64_t line, Range mine) {
      const IndexNest::Strides offsets = nest_.offsets(1, line);
      const IndexNest::Strides steps = nest_[0].strides;
      float* list = list_ + offsets[0];
      float* data = data_ + offsets[1];
      const int64_t* places = indices_ + offsets[2];
      for (int64_t i = mine.begin, stride = index_stride_, end = length_; i < mine.end; ++i)
        visit(list + i, data + i * steps[1] + checked_index(places[i * steps[2]], end) * stride);
    });
  }

 private:
  /// The loops move through the data along every other axis, and the indices along this one.
  static IndexNest nest_of(const Array& list, const Array& data, const Array& indices, int64_t axis) {
    std::array<int64_t, IndexNest::most_axes> strides = {};
    std::copy(data.strides.begin(), data.strides.end(), strides.begin());
    strides[axis] = 0;
    return {list, std::array{Array{.strides = strides}, indices}};
  }

  float* list_;
  float* data_;
  const int64_t* indices_;
  int64_t length_;
  int64_t index_stride_;
  IndexNest nest_;
};

/// Its inputs are the data and the indices.
class GatherElementsKernel final : public Kernel {
 public:
  GatherElementsKernel(const Machine& machine, int64_t axis) : machine_(machine), axis_(axis) {}

  std::string name() const override { return "gather"; }

  void run(const Launch& launch) const override {
    const ElementPairs pairs(launch.outputs[0], launch.inputs[0], launch.inputs[1], axis_);
    machine_.split(pairs.count(), 2 * static_cast<double>(pairs.count()), [&](Range elements, int /*thread*/) {
      pairs.for_each(elements, [](float* to, const float* from) { std::memcpy(to, from, sizeof(float)); });
    });
  }

 private:
  const Machine& machine_;
  int64_t axis_;
};

/// Its inputs are the updates and the indices. It finds its output filled with the data.
class ScatterElementsKernel final : public Kernel {
 public:
  ScatterElementsKernel(const Machine& machine, int64_t axis, ScatterReduction reduction)
      : machine_(machine), axis_(axis), reduction_(reduction) {}

  std::string name() const override { return "scatter"; }

  void run(const Launch& launch) const override {
    const Array& updates = launch.inputs[0];
    if (element_count(updates.shape) == 0) return;
    const ElementPairs pairs(updates, launch.outputs[0], launch.inputs[1], axis_);
    // Updates can meet only within such a group, so each stays on one thread and in order.
    const int64_t group = element_count(updates.shape.subspan(axis_));
    machine_.split(pairs.count() / group, 2 * static_cast<double>(pairs.count()), [&](Range groups, int /*thread*/) {
      with_update(reduction_, [&](const auto& update) {
        pairs.for_each({groups.begin * group, groups.end * group},
                       [&](const float* given, float* element) { update(element, given); });
      });
    });
  }

 private:
  const Machine& machine_;
  int64_t axis_;
  ScatterReduction reduction_;
};

}  // namespace

bool lower_indexed_elements(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* gather = op_as<GatherElements>(node);
  const auto* scatter = op_as<Scatter>(node);
  if (gather == nullptr && (scatter == nullptr || !scatter->axis)) return false;
  const Fact& data = lowering.fact(node.inputs[0]);
  if (!has_update(scatter, data.dtype) || data.rank() > IndexNest::most_axes ||
      lowering.fact(node.inputs[1]).dtype != DType::int64)
    return false;
  const int64_t axis = normalize_axis(gather != nullptr ? gather->axis : *scatter->axis, data.rank());
  const View source = lowering.view(node.inputs[0]);
  const View indices = lowering.view(node.inputs[1]);
  const View output = lowering.allocate_dense(node.outputs[0], row_major(data.rank()));
  if (gather != nullptr) {
    lowering.emit({std::make_shared<GatherElementsKernel>(machine, axis), {source, indices}, {output}});
    return true;
  }
  const View updates = lowering.dense(node.inputs[2]);
  lowering.copy(source, output);
  lowering.emit(
      {std::make_shared<ScatterElementsKernel>(machine, axis, scatter->reduction), {updates, indices}, {output}});
  return true;
}

}  // namespace anysize::cpu
