// ReverseSequence: reverses the first steps of each sequence in a batch, as many as input 1 says.
#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "ops/elements.h"
#include "ops/parameters.h"
#include "ops/table.h"

namespace anysize {
namespace {

struct ReverseSequence final : Op {
  /// 0 or 1; time runs along the other.
  int64_t batch_axis = 1;

  void infer(Inference& node) const override {
    node.expect_min_rank(0, 2);
    expect_indices(node, 1);
    node.expect_rank(1, 1);
    node.require_equal(node.shape(0)[batch_axis], node.shape(1)[0], "has {} sequences and {} lengths");
    node.set_output(0, node.dtype(0), node.shape(0));
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t steps = shape[1 - batch_axis];
    const std::vector<int64_t> lengths = read_as<int64_t>(call.input(1));
    for (const int64_t length : lengths) {
      if (length < 0 || length > steps) fail<Error>("a sequence of {} steps is given a length of {}", steps, length);
    }
    const int64_t inner = element_count(shape, 2, ssize(shape));
    std::vector<int64_t> offsets;
    for_each_index(std::span(shape).first(2), [&](Shape index, int64_t /*position*/) {
      int64_t& step = index[1 - batch_axis];
      if (const int64_t length = lengths[index[batch_axis]]; step < length) step = length - 1 - step;
      offsets.push_back((index[0] * shape[1] + index[1]) * inner);
    });
    copy_runs(call.input(0), offsets, inner, call.output());
  }
};

}  // namespace

std::shared_ptr<const Op> make_reverse_sequence(const OpSpec& spec) {
  auto op = std::make_shared<ReverseSequence>();
  op->batch_axis = spec.attributes.get<int64_t>("batch_axis", 1);
  const auto time_axis = spec.attributes.get<int64_t>("time_axis", 0);
  if (std::min(op->batch_axis, time_axis) != 0 || std::max(op->batch_axis, time_axis) != 1) {
    fail("its batch and time axes are {} and {}; they must be the first two", op->batch_axis, time_axis);
  }
  return op;
}

}  // namespace anysize
