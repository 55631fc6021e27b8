// Operators that keep as many elements as the data tells them to: Compress, NonZero and Unique.
#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/table.h"

namespace anysize {
namespace {

std::vector<int64_t> nonzero_positions(const Tensor& tensor) {
  const Tensor truth = converted(tensor, DType::boolean);
  const auto* holds = static_cast<const std::uint8_t*>(truth.data());
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < truth.size(); ++i) {
    if (holds[i] != 0) positions.push_back(i);
  }
  return positions;
}

/// Works on the slices along one axis, or with none on the elements of the flattened input.
struct AlongOptionalAxis : Op {
  std::optional<int64_t> axis;

  int64_t along(int64_t rank) const { return axis ? normalize_axis(*axis, rank) : 0; }
  Dims shape_of(const Fact& input) const { return axis ? input.shape : Dims{product(input.shape)}; }
  Tensor view_of(const Tensor& input) const { return axis ? input : input.reshaped({input.size()}); }

  Tensor slices(const Tensor& view, const std::vector<int64_t>& places) const {
    Shape shape = view.shape();
    shape[along(ssize(shape))] = ssize(places);
    Tensor result(view.dtype(), shape);
    take(view, along(ssize(shape)), places, result);
    return result;
  }
};

struct Compress final : AlongOptionalAxis {
  void infer(Inference& node) const override {
    node.expect_dtype(1, {DType::boolean});
    node.expect_rank(1, 1);
    Dims shape = shape_of(node.input(0));
    Expr& length = shape[along(ssize(shape))];
    if (const Tensor& condition = node.input(1).constant) {
      const std::vector<int64_t> kept = nonzero_positions(condition);
      if (!kept.empty()) node.require(less(kept.back(), length), "keeps place {} of {}", {kept.back(), length});
      length = ssize(kept);
    } else {
      length = node.unknown_length({0, length.interval().max});
    }
    node.set_output(0, node.dtype(0), shape);
  }

  void run(Call& call) const override {
    const Tensor view = view_of(call.input(0));
    take(view, along(ssize(view.shape())), nonzero_positions(call.input(1)), call.output());
  }

  bool moves_input(int64_t index) const override { return index == 0; }
};

/// As in ONNX Runtime, a scalar counts as a list of one.
struct NonZero final : Op {
  void infer(Inference& node) const override {
    const Expr count = node.unknown_length({0, product(node.shape(0)).interval().max});
    node.set_output(0, DType::int64, {std::max<int64_t>(node.rank(0), 1), count});
  }

  void run(Call& call) const override {
    const Shape shape = call.input(0).shape().empty() ? Shape{1} : call.input(0).shape();
    std::vector<int64_t> positions = nonzero_positions(call.input(0));
    call.output() = Tensor(DType::int64, {ssize(shape), ssize(positions)});
    const std::span<int64_t> coordinates = call.output().values<int64_t>();
    for (int64_t axis = ssize(shape) - 1; axis >= 0; --axis) {
      for (int64_t i = 0; i < ssize(positions); ++i) {
        coordinates[axis * ssize(positions) + i] = positions[i] % shape[axis];
        positions[i] /= shape[axis];
      }
    }
  }
};

/// Sets of equal slices, in the slices' order, each with its places ascending.
template <class Wide>
std::vector<std::vector<int64_t>> equal_slices(const Tensor& tensor, const AroundAxis& view) {
  const std::vector<Wide> values = read_as<Wide>(tensor);
  const std::vector<int64_t> offsets = offsets_of({view.outer, view.inner}, {view.length * view.inner, 1});
  const auto before = [&](int64_t a, int64_t b) {
    for (const int64_t offset : offsets) {
      const Wide x = values[offset + a * view.inner];
      const Wide y = values[offset + b * view.inner];
      if (sorts_before(x, y) || sorts_before(y, x)) return sorts_before(x, y);
    }
    return false;
  };
  std::vector<int64_t> order(view.length);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), before);
  std::vector<std::vector<int64_t>> sets;
  for (const int64_t place : order) {
    if (sets.empty() || before(sets.back().front(), place)) sets.emplace_back();
    sets.back().push_back(place);
  }
  return sets;
}

struct Unique final : AlongOptionalAxis {
  bool sorted = true;

  void infer(Inference& node) const override {
    Dims shape = shape_of(node.input(0));
    Expr& length = shape[along(ssize(shape))];
    node.set_output(2, DType::int64, {length});
    if (!node.has_output(0) && !node.has_output(1) && !node.has_output(3)) return;
    length = node.unknown_length({0, length.interval().max});
    node.set_output(0, node.dtype(0), shape);
    node.set_output(1, DType::int64, {length});
    node.set_output(3, DType::int64, {length});
  }

  void run(Call& call) const override {
    const Tensor input = view_of(call.input(0));
    const AroundAxis view(input.shape(), along(ssize(input.shape())));
    std::vector<std::vector<int64_t>> sets;
    with_wide_type(input.dtype(), [&]<class Wide>(Wide) { sets = equal_slices<Wide>(input, view); });
    if (!sorted) std::sort(sets.begin(), sets.end());

    std::vector<int64_t> firsts;
    std::vector<int64_t> counts;
    std::vector<int64_t> inverse(view.length);
    for (const std::vector<int64_t>& places : sets) {
      for (const int64_t place : places) inverse[place] = ssize(firsts);
      firsts.push_back(places.front());
      counts.push_back(ssize(places));
    }
    call.output(0) = slices(input, firsts);
    if (call.outputs.size() > 1) call.output(1) = make_tensor(DType::int64, {ssize(sets)}, firsts);
    if (call.has_output(2)) write_from(inverse, call.output(2));
    if (call.outputs.size() > 3) call.output(3) = make_tensor(DType::int64, {ssize(sets)}, counts);
  }
};

}  // namespace

std::shared_ptr<const Op> make_compress(const OpSpec& spec) {
  auto op = std::make_shared<Compress>();
  op->axis = spec.attributes.find<int64_t>("axis");
  return op;
}

std::shared_ptr<const Op> make_non_zero(const OpSpec& /*spec*/) { return std::make_shared<NonZero>(); }

std::shared_ptr<const Op> make_unique(const OpSpec& spec) {
  auto op = std::make_shared<Unique>();
  op->axis = spec.attributes.find<int64_t>("axis");
  op->sorted = spec.attributes.flag("sorted", true);
  return op;
}

}  // namespace anysize
