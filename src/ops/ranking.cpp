// Operators that find the largest or smallest elements along an axis: ArgMax, ArgMin and TopK.
#include "ops/ranking.h"

#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

template <class Wide>
void search(const ArgExtreme& op, const Tensor& input, std::span<int64_t> places) {
  const auto [outer, length, inner] = AroundAxis(input.shape(), normalize_axis(op.axis, ssize(input.shape())));
  std::vector<Wide> values = read_as<Wide>(input);
  for (int64_t block = 0; block < outer; ++block) {
    // The first row holds the best so far.
    Wide* best = &values[block * length * inner];
    for (int64_t step = 1; step < length; ++step) {
      for (int64_t i = 0; i < inner; ++i) {
        const Wide value = best[step * inner + i];
        if ((op.largest ? value > best[i] : value < best[i]) || (op.last_of_equals && value == best[i])) {
          best[i] = value;
          places[block * inner + i] = step;
        }
      }
    }
  }
}

/// For each element of the result, its place along the axis.
template <class Wide>
std::vector<int64_t> places_of_top(const Tensor& input, const AroundAxis& view, int64_t k, bool largest) {
  struct Entry {
    Wide value;
    int64_t place;
  };
  const auto ranks_higher = [largest](const Entry& a, const Entry& b) {
    if (sorts_before(b.value, a.value)) return largest;
    return sorts_before(a.value, b.value) ? !largest : a.place < b.place;
  };
  const std::vector<Wide> values = read_as<Wide>(input);
  std::vector<Entry> line(view.length);
  std::vector<int64_t> places(view.outer * k * view.inner);
  for (int64_t block = 0; block < view.outer; ++block) {
    for (int64_t i = 0; i < view.inner; ++i) {
      for (int64_t at = 0; at < view.length; ++at) line[at] = {values[(block * view.length + at) * view.inner + i], at};
      std::partial_sort(line.begin(), line.begin() + k, line.end(), ranks_higher);
      for (int64_t at = 0; at < k; ++at) places[(block * k + at) * view.inner + i] = line[at].place;
    }
  }
  return places;
}

std::shared_ptr<const Op> make_arg_extreme(const OpSpec& spec, bool largest) {
  auto op = std::make_shared<ArgExtreme>();
  op->largest = largest;
  op->axis = spec.attributes.get<int64_t>("axis", 0);
  op->keepdims = spec.attributes.flag("keepdims", true);
  op->last_of_equals = spec.attributes.flag("select_last_index");
  return op;
}

}  // namespace

void ArgExtreme::infer(Inference& node) const {
  Dims shape = node.shape(0);
  const auto along = shape.begin() + normalize_axis(axis, ssize(shape));
  const Expr length = std::exchange(*along, 1);
  node.require_any({less(0, length), equal(product(shape), 0)}, "searches a {size} of {}", {length});
  if (!keepdims) shape.erase(along);
  node.set_output(0, DType::int64, shape);
}

void ArgExtreme::run(Call& call) const {
  fill(call.output());
  if (call.output().size() == 0) return;
  with_wide_type(call.input(0).dtype(),
                 [&]<class Wide>(Wide) { search<Wide>(*this, call.input(0), call.output().values<int64_t>()); });
}

void TopK::infer(Inference& node) const {
  Dims shape = node.shape(0);
  Expr& length = shape[normalize_axis(axis, ssize(shape))];
  const auto k = single_int(node, 1);
  if (k) node.require(less_equal(*k, length), "takes the top {} of {} elements", {*k, length});
  length = k ? *k : node.unknown_length({0, length.interval().max});
  node.set_output(0, node.dtype(0), shape);
  node.set_output(1, DType::int64, shape);
}

void TopK::run(Call& call) const {
  const Tensor& input = call.input(0);
  if (input.size() == 0) return;
  const AroundAxis view(input.shape(), normalize_axis(axis, ssize(input.shape())));
  const int64_t k = read_as<int64_t>(call.input(1))[0];
  std::vector<int64_t> places;
  with_wide_type(input.dtype(), [&]<class Wide>(Wide) { places = places_of_top<Wide>(input, view, k, largest); });
  if (call.has_output(1)) write_from(places, call.output(1));
  if (!call.has_output(0)) return;
  std::vector<int64_t> offsets = offsets_of({view.outer, k, view.inner}, {view.length * view.inner, 0, 1});
  for (std::size_t i = 0; i < offsets.size(); ++i) offsets[i] += places[i] * view.inner;
  copy_runs(input, offsets, 1, call.output(0));
}

std::shared_ptr<const Op> make_arg_max(const OpSpec& spec) { return make_arg_extreme(spec, true); }
std::shared_ptr<const Op> make_arg_min(const OpSpec& spec) { return make_arg_extreme(spec, false); }

std::shared_ptr<const Op> make_top_k(const OpSpec& spec) {
  auto op = std::make_shared<TopK>();
  op->axis = spec.attributes.get<int64_t>("axis", -1);
  op->largest = spec.attributes.flag("largest", true);
  return op;
}

}  // namespace anysize
