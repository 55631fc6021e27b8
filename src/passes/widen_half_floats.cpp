#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "ops/cast.h"
#include "ops/conv.h"
#include "ops/depth_to_space.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/softmax.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace anysize {
namespace {

template <class... Ops>
bool is_one_of(const Node& node) {
  return ((op_as<Ops>(node) != nullptr) || ...);
}

class Widener {
 public:
  explicit Widener(Module& module) : module_(module), twins_(module.graph.values.size(), absent) {}

  /// Returns whether it changed anything.
  bool run() {
    bool changed = false;
    for (Node& node : std::exchange(module_.graph.nodes, {})) {
      const bool widens = should_widen(node);
      widens ? widen(std::move(node)) : module_.graph.nodes.push_back(std::move(node));
      changed = changed || widens;
    }
    return changed;
  }

 private:
  bool is_half(ValueId value) const {
    return value != absent &&
           (module_.fact(value).dtype == DType::float16 || module_.fact(value).dtype == DType::bfloat16);
  }

  bool should_widen(const Node& node) const {
    if (node.inputs.empty() || node.outputs.empty() || !is_half(node.outputs[0]) ||
        module_.analysis.of(node) != nullptr)
      return false;
    // Moving elements is no cheaper in float32, but it keeps a run of widened nodes unbroken.
    if (node.op->moves_input(0) || op_as<DepthToSpace>(node) != nullptr) {
      return std::any_of(node.inputs.begin(), node.inputs.end(),
                         [&](ValueId v) { return is_half(v) && twins_[v] != absent; });
    }
    return is_one_of<Convolution, MatMul, Gemm, Pool, GlobalPool, Elementwise, Resize, Reduce, Softmax,
                     BatchNormalization, LayerNormalization, InstanceNormalization, GroupNormalization, Recurrent>(
        node);
  }

  ValueId add_twin(ValueId value) {
    const Fact& fact = module_.fact(value);
    Fact wide = {DType::float32, fact.shape, fact.constant ? converted(fact.constant, DType::float32) : Tensor()};
    return twins_[value] = module_.add_value(module_.graph.values[value].name + "/float32", std::move(wide));
  }

  void add_cast(ValueId from, ValueId to) {
    auto cast = std::make_shared<Cast>();
    cast->to = module_.fact(to).dtype;
    module_.graph.nodes.push_back(
        {.type = "Cast", .name = module_.graph.values[to].name, .op = cast, .inputs = {from}, .outputs = {to}});
  }

  void widen(Node node) {
    for (ValueId& input : node.inputs) {
      if (!is_half(input)) continue;
      if (twins_[input] == absent && !module_.fact(add_twin(input)).constant) add_cast(input, twins_[input]);
      input = twins_[input];
    }
    std::vector<ValueId> narrow;
    for (ValueId& output : node.outputs) {
      if (is_half(output)) output = add_twin(narrow.emplace_back(output));
    }
    module_.graph.nodes.push_back(std::move(node));
    for (const ValueId output : narrow) add_cast(twins_[output], output);
  }

  Module& module_;
  /// Each half-precision value's float32 counterpart, once it has one.
  std::vector<ValueId> twins_;
};

}  // namespace

void widen_half_floats(Module& module) {
  // Most of the casts back to half precision have no reader.
  if (Widener(module).run()) Rewriter::remove_dead_nodes(module);
}

}  // namespace anysize
