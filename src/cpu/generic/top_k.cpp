// TopK of floats. Nearly all elements fail one comparison with the worst of the best so far, and cost no more.
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "cpu/lower.h"
#include "lower/recipes/reduction_axes.h"
#include "ops/ranking.h"

namespace anysize::cpu {
namespace {

/// A value and its place as one number, which is larger for the one that ranks higher.
using Rank = __uint128_t;

/// From `ReductionAxes` to the values and the places, both a dense [outer, k, inner].
class TopKKernel final : public Kernel {
 public:
  TopKKernel(const Machine& machine, bool largest) : machine_(machine), largest_(largest) {}

  std::string name() const override { return "top-k"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    return checked_multiply(checked_multiply(room(launch), sizeof(Rank)), machine_.threads());
  }

  void run(const Launch& launch) const override {
    const Array& input = launch.inputs[0];
    const int64_t inner = input.shape[2];
    const int64_t k = launch.parameters[0];
    const int64_t lines = input.shape[0] * inner;
    machine_.split(lines, static_cast<double>(lines * (input.shape[1] + 100 * k)), [&](Range mine, int thread) {
      const std::span ranks(reinterpret_cast<Rank*>(launch.scratch) + thread * room(launch), room(launch));
      for (int64_t index = mine.begin; index < mine.end; ++index) {
        const Source line = {input.as<float>() + index / inner * input.strides[0] + index % inner, input.strides[1]};
        select(line, input.shape[1], k, ranks);
        for (int64_t i = 0, to = index / inner * k * inner + index % inner; i < k; ++i, to += inner) {
          launch.outputs[0].as<float>()[to] = *line[place_of(ranks[i])];
          launch.outputs[1].as<int64_t>()[to] = place_of(ranks[i]);
        }
      }
    });
  }

 private:
  /// For the best so far, and as many new ones as repay sifting them.
  static int64_t room(const Launch& launch) { return 2 * launch.parameters[0] + 16; }

  static int64_t place_of(Rank rank) { return ~static_cast<int64_t>(rank); }

  Rank rank_of(float value, int64_t place) const {
    // Adding 0 turns -0 into 0. The bits of a negative number grow as it falls.
    const auto bits = std::bit_cast<std::uint32_t>(value + 0.0F);
    const std::uint32_t order = std::isnan(value) ? ~0U : value < 0 ? ~bits : bits | 1U << 31;
    return Rank{largest_ ? order : ~order} << 64 | ~static_cast<std::uint64_t>(place);
  }

  /// Leaves the `k` best at the front of `ranks`, in order.
  void select(Source line, int64_t length, int64_t k, std::span<Rank> ranks) const {
    const float sign = largest_ ? 1 : -1;
    // No value is at or below NaN.
    float worst = std::numeric_limits<float>::quiet_NaN();
    auto end = ranks.begin();
    for (int64_t place = 0; place < length; ++place) {
      if (sign * *line[place] <= worst) continue;
      *end++ = rank_of(*line[place], place);
      if (end != ranks.end()) continue;
      std::nth_element(ranks.begin(), ranks.begin() + k - 1, end, std::greater());
      worst = sign * *line[place_of(ranks[k - 1])];
      end = ranks.begin() + k;
    }
    std::nth_element(ranks.begin(), ranks.begin() + k - 1, end, std::greater());
    std::sort(ranks.begin(), ranks.begin() + k, std::greater());
  }

  const Machine& machine_;
  bool largest_;
};

}  // namespace

bool lower_top_k(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<TopK>(node);
  if (op == nullptr || lowering.fact(node.inputs[0]).dtype != DType::float32) return false;
  const int64_t axis = normalize_axis(op->axis, lowering.fact(node.inputs[0]).rank());
  const Dims& shape = lowering.fact(node.outputs[0] != absent ? node.outputs[0] : node.outputs[1]).shape;
  const ReductionAxes merged = merge_reduction_axes(lowering.view(node.inputs[0]), {axis}, lowering);
  const std::vector results = {lowering.temporary(DType::float32, shape, merged.order),
                               lowering.temporary(DType::int64, shape, merged.order)};
  lowering.emit({std::make_shared<TopKKernel>(machine, op->largest), {merged.view}, results, {shape[axis]}});
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != absent) lowering.define(node.outputs[i], results[i]);
  }
  return true;
}

}  // namespace anysize::cpu
