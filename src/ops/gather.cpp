#include "ops/gather.h"

#include "base/convert.h"
#include "ops/elements.h"
#include "ops/formulas.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

/// Follows a list of known elements through indices that depend on the sizes.
void follow(Inference& node) {
  if (node.rank(0) != 1 || node.input(1).constant) return;
  const auto inputs = followed_inputs(node);
  if (!inputs || (*inputs)[0].empty()) return;
  std::vector<Scalar> picked;
  for (const Scalar& element : (*inputs)[1]) {
    const Expr index = std::get<Expr>(element);
    picked.push_back(pick((*inputs)[0], select(less(index, 0), index + node.shape(0)[0], index)));
  }
  node.set_elements(0, picked);
}

}  // namespace

void Gather::infer(Inference& node) const {
  Dims shape = node.shape(0);
  const int64_t along = normalize_axis(axis, ssize(shape));
  require_in_range(node, 1, shape[along]);
  shape.insert(shape.erase(shape.begin() + along), node.shape(1).begin(), node.shape(1).end());
  node.set_output(0, node.dtype(0), shape);
  follow(node);
}

void Gather::run(Call& call) const {
  const Tensor& data = call.input(0);
  const int64_t along = normalize_axis(axis, ssize(data.shape()));
  std::vector<int64_t> places = read_as<int64_t>(call.input(1));
  for (int64_t& place : places) place = checked_index(place, data.shape()[along]);
  take(data, along, places, call.output());
}

std::shared_ptr<const Op> make_gather(const OpSpec& spec) {
  auto op = std::make_shared<Gather>();
  op->axis = spec.attributes.get<int64_t>("axis", 0);
  return op;
}

}  // namespace anysize
