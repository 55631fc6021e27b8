// Shape and Size: where sizes become tensor values, and so where formulas enter the graph.
#include <algorithm>

#include "base/convert.h"
#include "ops/table.h"

namespace anysize {
namespace {

struct ShapeOf final : Op {
  int64_t start = 0;
  int64_t end = 0;

  template <class Length>
  std::vector<Length> chosen(const std::vector<Length>& shape) const {
    const int64_t rank = ssize(shape);
    const auto place = [rank](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    return {shape.begin() + place(start), shape.begin() + std::max(place(start), place(end))};
  }

  void infer(Inference& node) const override {
    const Dims lengths = chosen(node.shape(0));
    node.set_output(0, DType::int64, {ssize(lengths)});
    node.set_elements(0, {lengths.begin(), lengths.end()});
  }

  void run(Call& call) const override { write_from(chosen(call.input(0).shape()), call.output()); }
};

struct SizeOf final : Op {
  void infer(Inference& node) const override {
    node.set_output(0, DType::int64, {});
    node.set_elements(0, {product(node.shape(0))});
  }

  void run(Call& call) const override { call.output().values<int64_t>()[0] = call.input(0).size(); }
};

}  // namespace

std::shared_ptr<const Op> make_shape(const OpSpec& spec) {
  auto op = std::make_shared<ShapeOf>();
  op->start = spec.attributes.get<int64_t>("start", 0);
  op->end = spec.attributes.get<int64_t>("end", Interval::highest);
  return op;
}

std::shared_ptr<const Op> make_size(const OpSpec& /*spec*/) { return std::make_shared<SizeOf>(); }

}  // namespace anysize
