#include "ops/expand.h"

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/text.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {

void Expand::infer(Inference& node) const {
  if (const auto target = listed_lengths(node, 1)) {
    return node.set_output(0, node.dtype(0), node.broadcast(node.shape(0), *target));
  }
  // Whatever the target, only an axis that may be 1 can grow.
  const Dims& input = node.shape(0);
  const int64_t count = node.fixed_size(1);
  Dims shape = node.unknown_shape(std::max<int64_t>(count - ssize(input), 0));
  for (int64_t axis = 0; axis < ssize(input); ++axis) {
    const bool stays = axis < ssize(input) - count || never(equal(input[axis], 1));
    shape.push_back(stays ? input[axis] : node.unknown_length());
  }
  node.set_output(0, node.dtype(0), shape);
}

void Expand::run(Call& call) const {
  // A target that can change no length has not been through the shape rule.
  const Shape target = read_as<int64_t>(call.input(1));
  const auto fits = [](int64_t wanted, int64_t length) { return wanted == length || wanted == 1; };
  if (!std::equal(target.rbegin(), target.rend(), call.output().shape().rbegin(), fits)) {
    fail<Error>("{} cannot be expanded to {}", describe_shape(call.input(0).shape()), describe_list(target));
  }
  broadcast_into(call.input(0), call.output());
}

void Tile::infer(Inference& node) const {
  expect_size(node, 1, node.rank(0));
  const auto repeats = node.ints(1);
  if (!repeats) return node.set_output(0, node.dtype(0), node.unknown_shape(node.rank(0)));
  Dims shape = node.shape(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    node.require(less_equal(0, (*repeats)[axis]), "repeats an axis {} times", {(*repeats)[axis]});
    shape[axis] *= (*repeats)[axis];
  }
  node.set_output(0, node.dtype(0), shape);
}

void Tile::run(Call& call) const {
  const Tensor& input = call.input(0);
  Tensor& output = call.output();
  if (output.size() == 0) return;
  // Tiling is broadcasting along a new axis before each of the input's.
  Shape once;
  Shape repeated;
  for (std::size_t axis = 0; axis < input.shape().size(); ++axis) {
    const int64_t length = input.shape()[axis];
    once.insert(once.end(), {1, length});
    repeated.insert(repeated.end(), {output.shape()[axis] / length, length});
  }
  Tensor target = output.reshaped(repeated);
  broadcast_into(input.reshaped(once), target);
}

std::shared_ptr<const Op> make_expand(const OpSpec& /*spec*/) { return std::make_shared<Expand>(); }
std::shared_ptr<const Op> make_tile(const OpSpec& /*spec*/) { return std::make_shared<Tile>(); }

}  // namespace anysize
