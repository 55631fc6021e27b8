// The gathers, and the scatters that reduce nothing. Views bring them all to one form, over the shape of the elements
// that are moved.
#include <algorithm>
#include <array>

#include "cuda/launch_loops.h"
#include "cuda/machine.h"
#include "ops/gather.h"
#include "ops/scatter.h"

namespace anysize::cuda {
namespace {

struct IndexedViews {
  /// Where each moved element would lie in the data if its indices were 0, and where the first of those lies.
  View data;
  View indices;
  /// The step to an element's next index; then the data's length and stride for each.
  Dims parameters;
};

/// Gather: the axes of the indices take the place of `axis`.
IndexedViews slices_along(View data, const View& indices, int64_t axis, const Dims& shape) {
  const Dims parameters = {0, data.shape[axis], data.strides[axis]};
  data.strides.insert(data.strides.erase(data.strides.begin() + axis), indices.rank(), 0);
  data.shape = shape;
  View spread = indices;
  spread.strides.insert(spread.strides.begin(), axis, 0);
  spread.strides.resize(shape.size(), 0);
  spread.shape = shape;
  return {data, spread, parameters};
}

IndexedViews elements_along(View data, const View& indices, int64_t axis) {
  const Dims parameters = {0, data.shape[axis], data.strides[axis]};
  data.strides[axis] = 0;
  data.shape = indices.shape;
  return {data, indices, parameters};
}

IndexedViews slices_at_tuples(View data, View indices, int64_t batch_axes, const Dims& shape) {
  const int64_t depth = indices.shape.back().constant().value();
  Dims parameters = {indices.strides.back()};
  for (int64_t axis = batch_axes; axis < batch_axes + depth; ++axis)
    parameters.insert(parameters.end(), {data.shape[axis], data.strides[axis]});
  const auto first = data.strides.begin() + batch_axes;
  data.strides.insert(data.strides.erase(first, first + depth), indices.rank() - 1 - batch_axes, 0);
  indices.strides.pop_back();
  indices.strides.resize(shape.size(), 0);
  data.shape = indices.shape = shape;
  return {data, indices, parameters};
}

/// Its inputs are what it reads and the indices. A scatter has the size of its output as a last parameter.
class IndexingKernel final : public Kernel {
 public:
  /// `checked` describes the node, unless a rule has tested its indices.
  IndexingKernel(const Gpu& gpu, bool scatters, std::string checked)
      : entry_(gpu.entry("move_indexed")), scatters_(scatters), checked_(std::move(checked)) {}

  std::string name() const override { return scatters_ ? "cuda-scatter" : "cuda-gather"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    return scatters_ ? checked_multiply(launch.parameters.back(), sizeof(int)) : 0;
  }

  void run(const Launch& launch) const override {
    using Task = IndexArguments::Task;
    const Array& listed = scatters_ ? launch.inputs[0] : launch.outputs[0];
    const std::array others = {scatters_ ? launch.outputs[0] : launch.inputs[0], launch.inputs[1]};
    const Nest nest(listed, others);
    const LaunchLoops inner(nest, 1, 1);
    IndexArguments arguments = {.loops = inner.loops,
                                .index_stride = launch.parameters[0],
                                .depth = narrowed((ssize(launch.parameters) - 1) / 2),
                                .claims = scatters_ ? reinterpret_cast<int*>(launch.scratch) : nullptr};
    for (int i = 0; i < arguments.depth; ++i) {
      arguments.lengths[i] = launch.parameters[1 + 2 * i];
      arguments.strides[i] = launch.parameters[2 + 2 * i];
    }
    StreamQueue& queue = queue_of(launch);
    if (!checked_.empty()) std::tie(arguments.failed_check, arguments.check) = queue.add_index_check(checked_);
    const auto send = [&](Task task) {
      arguments.task = task;
      queue.launch(entry_, blocks_for(inner.loops.items), arguments);
    };
    for (int64_t i = 0; i < inner.launches(); ++i) {
      arguments.listed = inner.strided(listed, 0, i);
      arguments.indexed = inner.strided(others[0], 1, i);
      arguments.indices = inner.strided(others[1], 2, i);
      if (scatters_) {
        for (const Task task : {Task::clear_claims, Task::claim, Task::scatter}) send(task);
      } else {
        send(Task::gather);
      }
    }
  }

 private:
  Entry entry_;
  bool scatters_;
  std::string checked_;
};

bool can_index(const Node& node, const Lowering& lowering, bool has_tuples) {
  const Fact& indices = lowering.fact(node.inputs[1]);
  return is_number(lowering.fact(node.inputs[0]).dtype) && is_number(indices.dtype) &&
         lowering.fact(node.outputs[0]).rank() <= Nest::most_axes &&
         (!has_tuples || indices.shape.back().interval().max <= IndexArguments::most_indices);
}

std::shared_ptr<const Kernel> make_indexing(const Node& node, const Lowering& lowering, const Machine& machine,
                                            bool has_tuples) {
  const bool has_a_rule = !has_tuples && lowering.fact(node.inputs[1]).is_known();
  return std::make_shared<IndexingKernel>(machine.gpu, op_as<Scatter>(node) != nullptr,
                                          has_a_rule ? "" : describe(node));
}

bool lower_scatter(const Node& node, const Scatter& op, Lowering& lowering, const Machine& machine) {
  const Dims& shape = lowering.fact(node.inputs[2]).shape;
  // The items of one launch must count all the updates, in their order.
  if (op.reduction != ScatterReduction::none || !can_index(node, lowering, !op.axis) || ssize(shape) > most_loops)
    return false;
  const View output = lowering.allocate_dense(node.outputs[0], row_major(lowering.fact(node.outputs[0]).rank()));
  lowering.copy(lowering.view(node.inputs[0]), output);
  const View indices = lowering.view(node.inputs[1]);
  IndexedViews views = op.axis ? elements_along(output, indices, normalize_axis(*op.axis, output.rank()))
                               : slices_at_tuples(output, indices, 0, shape);
  views.parameters.push_back(product(output.shape));
  lowering.emit({make_indexing(node, lowering, machine, !op.axis),
                 {lowering.dense(node.inputs[2]), views.indices},
                 {views.data},
                 views.parameters});
  return true;
}

}  // namespace

bool lower_indexing(const Node& node, Lowering& lowering, const Machine& machine) {
  if (const auto* scatter = op_as<Scatter>(node)) return lower_scatter(node, *scatter, lowering, machine);
  const auto* slices = op_as<Gather>(node);
  const auto* elements = op_as<GatherElements>(node);
  const auto* tuples = op_as<GatherND>(node);
  if ((slices == nullptr && elements == nullptr && tuples == nullptr) || !can_index(node, lowering, tuples != nullptr))
    return false;
  // One index that is known makes a view.
  const Fact& given = lowering.fact(node.inputs[1]);
  if (slices != nullptr && given.is_known() && product(given.shape) == 1) return false;

  const Dims& shape = lowering.fact(node.outputs[0]).shape;
  const View data = lowering.view(node.inputs[0]);
  const View indices = lowering.view(node.inputs[1]);
  const IndexedViews views =
      slices != nullptr     ? slices_along(data, indices, normalize_axis(slices->axis, data.rank()), shape)
      : elements != nullptr ? elements_along(data, indices, normalize_axis(elements->axis, data.rank()))
                            : slices_at_tuples(data, indices, tuples->batch_dims, shape);
  const Order order = data.rank() == ssize(shape) ? lowering.order_of(data) : row_major(ssize(shape));
  lowering.emit({make_indexing(node, lowering, machine, tuples != nullptr),
                 {views.data, views.indices},
                 {lowering.allocate(node.outputs[0], order)},
                 views.parameters});
  return true;
}

}  // namespace anysize::cuda
