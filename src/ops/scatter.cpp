// The scatters, and the gathers that are their inverses: each pair finds its places in the data in one way.
#include "ops/scatter.h"

#include <utility>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

/// Runs of elements in the data, by where they start.
struct Places {
  std::vector<int64_t> offsets;
  int64_t run_length = 1;
};

void require_same_shape(Inference& node, const Dims& a, const Dims& b) {
  if (a.size() != b.size()) fail("its updates are {}; they must be {}", to_string(a), to_string(b));
  for (std::size_t axis = 0; axis < a.size(); ++axis) node.require_equal(a[axis], b[axis]);
}

/// Each index replaces its own coordinate along `axis`.
void check_element_indices(Inference& node, int64_t axis) {
  const int64_t along = normalize_axis(axis, node.rank(0));
  node.expect_rank(1, node.rank(0));
  require_in_range(node, 1, node.shape(0)[along]);
  for (int64_t a = 0; a < node.rank(0); ++a) {
    const Dims lengths = {node.shape(1)[a], node.shape(0)[a]};
    if (a != along) node.require(less_equal(lengths[0], lengths[1]), "has {} indices for a {size} of {}", lengths);
  }
}

Places element_places(const Tensor& data, const Tensor& indices, int64_t axis) {
  const int64_t along = normalize_axis(axis, ssize(data.shape()));
  Shape strides = dense_strides(data.shape());
  const int64_t stride = std::exchange(strides[along], 0);
  std::vector<int64_t> offsets = offsets_of(indices.shape(), strides);
  const Tensor wide = converted(indices, DType::int64);
  const std::span<const int64_t> values = wide.values<int64_t>();
  for (std::size_t i = 0; i < values.size(); ++i) offsets[i] += checked_index(values[i], data.shape()[along]) * stride;
  return {std::move(offsets), 1};
}

/// The last axis of the indices holds coordinates, which follow `batch_dims` shared axes. Returns the shape of all
/// the slices that they name.
Dims check_tuple_indices(Inference& node, int64_t batch_dims) {
  expect_indices(node, 1);
  node.expect_min_rank(1, checked_add(batch_dims, 1));
  const Dims& data = node.shape(0);
  Dims shape = node.shape(1);
  const auto depth = shape.back().constant();
  if (!depth || *depth > ssize(data) - batch_dims) {
    fail("indices of {} do not suit data of {}", to_string(shape), to_string(data));
  }
  for (int64_t axis = 0; axis < batch_dims; ++axis) shape[axis] = node.require_equal(shape[axis], data[axis]);
  shape.pop_back();
  shape.insert(shape.end(), data.begin() + batch_dims + *depth, data.end());
  return shape;
}

Places tuple_places(const Tensor& data, const Tensor& indices, int64_t batch_dims) {
  const Shape& shape = data.shape();
  const Shape strides = dense_strides(shape);
  const int64_t depth = indices.shape().back();
  const Shape tuples(indices.shape().begin(), indices.shape().end() - 1);
  Shape batch_strides(strides.begin(), strides.begin() + batch_dims);
  batch_strides.resize(tuples.size(), 0);
  std::vector<int64_t> offsets = offsets_of(tuples, batch_strides);
  const Tensor wide = converted(indices, DType::int64);
  const int64_t* value = wide.values<int64_t>().data();
  for (int64_t& offset : offsets) {
    for (int64_t axis = batch_dims; axis < batch_dims + depth; ++axis) {
      offset += checked_index(*value++, shape[axis]) * strides[axis];
    }
  }
  return {std::move(offsets), element_count(shape, batch_dims + depth, ssize(shape))};
}

template <class Wide>
void accumulate(const Tensor& updates, const Places& places, ScatterReduction reduction, Tensor& output) {
  std::vector<Wide> values = read_as<Wide>(output);
  const std::vector<Wide> changes = read_as<Wide>(updates);
  auto change = changes.begin();
  for (const int64_t offset : places.offsets) {
    for (Wide& value : std::span(values).subspan(offset, places.run_length)) {
      const Wide other = *change++;
      switch (reduction) {
        case ScatterReduction::add: value = wrapping_add(value, other); break;
        case ScatterReduction::mul: value = wrapping_multiply(value, other); break;
        case ScatterReduction::max: value = larger_of(value, other); break;
        default: value = smaller_of(value, other);
      }
    }
  }
  write_from(values, output);
}

/// The data's own element counts too. Integers are summed without overflow, and their mean is rounded down.
template <class Wide>
void average_into(const Tensor& updates, const Places& places, Tensor& output) {
  using Sum = std::conditional_t<std::is_integral_v<Wide>, __int128_t, double>;
  std::vector<Wide> values = read_as<Wide>(output);
  std::vector<Sum> sums(values.begin(), values.end());
  std::vector<int64_t> counts(values.size(), 1);
  const std::vector<Wide> changes = read_as<Wide>(updates);
  auto change = changes.begin();
  for (const int64_t offset : places.offsets) {
    for (int64_t i = offset; i < offset + places.run_length; ++i) {
      sums[i] += *change++;
      ++counts[i];
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    Sum mean = sums[i] / static_cast<Sum>(counts[i]);
    if constexpr (std::is_integral_v<Wide>) mean -= mean * counts[i] > sums[i] ? 1 : 0;
    values[i] = static_cast<Wide>(mean);
  }
  write_from(values, output);
}

void scatter(const Tensor& data, const Tensor& updates, const Places& places, ScatterReduction reduction,
             Tensor& output) {
  convert(data, output);
  if (updates.size() == 0) return;
  if (reduction == ScatterReduction::mean) {
    return with_wide_type(data.dtype(), [&]<class Wide>(Wide) { average_into<Wide>(updates, places, output); });
  }
  if (reduction != ScatterReduction::none) {
    return with_wide_type(data.dtype(),
                          [&]<class Wide>(Wide) { accumulate<Wide>(updates, places, reduction, output); });
  }
  place_runs(updates, places.offsets, places.run_length, output);
}

struct TensorScatter final : Op {
  int64_t axis = -2;
  bool circular = false;

  void infer(Inference& node) const override {
    const int64_t along = normalize_axis(axis, node.rank(0));
    if (along == 0) fail("its axis must not be the batch axis");
    node.expect_same_dtype(1, 0);
    node.expect_rank(1, node.rank(0));
    Dims update = node.shape(0);
    const Dims lengths = {node.shape(1)[along], update[along]};
    node.require(less_equal(lengths[0], lengths[1]), "writes {} places of {}", lengths);
    update[along] = lengths[0];
    require_same_shape(node, node.shape(1), update);
    if (node.has_input(2)) {
      expect_indices(node, 2);
      node.expect_rank(2, 1);
      node.require_equal(node.shape(2)[0], update[0]);
    }
    node.set_output(0, node.dtype(0), node.shape(0));
  }

  void run(Call& call) const override {
    const Tensor& cache = call.input(0);
    const int64_t along = normalize_axis(axis, ssize(cache.shape()));
    const auto [outer, length, inner] = AroundAxis(cache.shape(), along);
    const int64_t count = call.input(1).shape()[along];
    const Shape starts = call.has_input(2) ? read_as<int64_t>(call.input(2)) : Shape(cache.shape()[0], 0);
    Places places{{}, inner};
    for (int64_t row = 0; row < outer && count > 0; ++row) {
      const int64_t start = starts[row / (outer / ssize(starts))];
      if (!circular && (start < 0 || start > length - count)) {
        fail<Error>("{} places from {} on do not fit an axis of {}", count, start, length);
      }
      for (int64_t i = 0; i < count; ++i) {
        places.offsets.push_back((row * length + (floor_mod(start, length) + i) % length) * inner);
      }
    }
    scatter(cache, call.input(1), places, ScatterReduction::none, call.output());
  }
};

std::shared_ptr<const Op> make_scatter(const OpSpec& spec, std::optional<int64_t> axis) {
  auto op = std::make_shared<Scatter>();
  op->axis = axis;
  op->reduction = spec.attributes.choice<ScatterReduction>("reduction", {"none", "add", "mul", "max", "min", "mean"});
  return op;
}

}  // namespace

void GatherElements::infer(Inference& node) const {
  check_element_indices(node, axis);
  node.set_output(0, node.dtype(0), node.shape(1));
}

void GatherElements::run(Call& call) const {
  copy_runs(call.input(0), element_places(call.input(0), call.input(1), axis).offsets, 1, call.output());
}

void GatherND::infer(Inference& node) const {
  node.set_output(0, node.dtype(0), check_tuple_indices(node, batch_dims));
}

void GatherND::run(Call& call) const {
  const Places places = tuple_places(call.input(0), call.input(1), batch_dims);
  copy_runs(call.input(0), places.offsets, places.run_length, call.output());
}

void Scatter::infer(Inference& node) const {
  node.expect_same_dtype(2, 0);
  if (reduction == ScatterReduction::mean && node.dtype(0) == DType::boolean) fail("it cannot take a mean of bools");
  if (axis) check_element_indices(node, *axis);
  require_same_shape(node, node.shape(2), axis ? node.shape(1) : check_tuple_indices(node, 0));
  node.set_output(0, node.dtype(0), node.shape(0));
}

void Scatter::run(Call& call) const {
  const Tensor& data = call.input(0);
  const Places places = axis ? element_places(data, call.input(1), *axis) : tuple_places(data, call.input(1), 0);
  scatter(data, call.input(2), places, reduction, call.output());
}

std::shared_ptr<const Op> make_gather_elements(const OpSpec& spec) {
  auto op = std::make_shared<GatherElements>();
  op->axis = spec.attributes.get<int64_t>("axis", 0);
  return op;
}

std::shared_ptr<const Op> make_gather_nd(const OpSpec& spec) {
  auto op = std::make_shared<GatherND>();
  op->batch_dims = spec.attributes.get<int64_t>("batch_dims", 0);
  if (op->batch_dims < 0) fail("attribute 'batch_dims' is {}; it must not be negative", op->batch_dims);
  return op;
}

std::shared_ptr<const Op> make_scatter_elements(const OpSpec& spec) {
  return make_scatter(spec, spec.attributes.get<int64_t>("axis", 0));
}

std::shared_ptr<const Op> make_scatter_nd(const OpSpec& spec) { return make_scatter(spec, std::nullopt); }

std::shared_ptr<const Op> make_tensor_scatter(const OpSpec& spec) {
  auto op = std::make_shared<TensorScatter>();
  op->axis = spec.attributes.get<int64_t>("axis", -2);
  op->circular = spec.attributes.choice<bool>("mode", {"linear", "circular"});
  return op;
}

}  // namespace anysize
