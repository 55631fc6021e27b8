#include "tiling/head_and_tail.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "passes/passes.h"

namespace anysize::tiling {
namespace {

/// Tells the formulas that have a value only once some node has run.
class LateFormulas {
 public:
  explicit LateFormulas(int input_symbols) : input_symbols_(input_symbols) {}

  bool are_in(const Fact& fact) {
    const auto is_late_scalar = [&](const Scalar& scalar) {
      return is_late(std::visit([](const auto& formula) { return formula.node(); }, scalar));
    };
    return std::ranges::any_of(fact.shape, [&](Expr length) { return is_late(length.node()); }) ||
           (fact.elements && std::ranges::any_of(*fact.elements, is_late_scalar));
  }

 private:
  bool is_late(const ExprNode* node) {
    if (node == nullptr) return false;
    if (node->kind == ExprKind::symbol) return node->constant >= input_symbols_;
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    const bool late = std::ranges::any_of(node->operands, [&](const ExprOperand& each) { return is_late(each.node); });
    return known_[node] = late;
  }

  int input_symbols_;
  std::unordered_map<const ExprNode*, bool> known_;
};

}  // namespace

HeadAndTail split_off_tail(Module module, int input_symbols) {
  const std::vector<Node> nodes = std::exchange(module.graph.nodes, {});
  HeadAndTail split{.outputs = std::exchange(module.graph.outputs, {})};
  Module tail = module;
  tail.graph.inputs.clear();

  LateFormulas late_formulas(input_symbols);
  std::vector<bool> is_late(module.graph.values.size());
  const auto comes_late = [&](ValueId value) { return value != absent && is_late[value]; };
  for (const Node& node : nodes) {
    const auto has_late_formulas = [&](ValueId value) {
      return value != absent && late_formulas.are_in(module.fact(value));
    };
    const bool is_in_tail = module.analysis.of(node) != nullptr || std::ranges::any_of(node.inputs, comes_late) ||
                            std::ranges::any_of(node.outputs, has_late_formulas);
    if (!is_in_tail) module.graph.nodes.push_back(node);
    // What the sizes alone decide costs nothing in either.
    if (!is_in_tail && !is_known(node, module)) continue;
    tail.graph.nodes.push_back(node);
    for (const ValueId output : node.outputs) {
      if (output != absent) is_late[output] = is_in_tail;
    }
    for (const ValueId input : node.inputs) {
      const bool is_handed_over = input != absent && !is_late[input] && !module.fact(input).is_known();
      if (is_handed_over && std::ranges::count(tail.graph.inputs, input) == 0) tail.graph.inputs.push_back(input);
    }
  }
  std::ranges::copy_if(split.outputs, std::back_inserter(tail.graph.outputs), comes_late);
  if (!tail.graph.outputs.empty()) split.tail = std::move(tail);
  split.head = std::move(module);
  return split;
}

bool take_branches(Module& module, std::span<const int64_t> symbols, std::vector<bool>& taken) {
  const std::size_t before = taken.size();
  for (const Node& node : module.graph.nodes) {
    const NodeAnalysis* analysis = module.analysis.of(node);
    if (analysis == nullptr || analysis->subgraphs.size() != 2 || !analysis->binds.empty()) continue;
    const std::optional<Scalar> condition = module.fact(node.inputs[0]).element(0);
    const int64_t holds = condition ? evaluate(std::get<Expr>(*condition), symbols) : no_value;
    const int branch = holds != 0 ? 0 : 1;
    if (holds == no_value || !analysis->subgraphs[branch].analysis) continue;
    const ValueId first_output = *std::ranges::find_if(node.outputs, [](ValueId value) { return value != absent; });
    module.analysis.nodes.at(first_output).subgraphs[branch].always_taken = true;
    taken.push_back(holds != 0);
  }
  return taken.size() > before;
}

}  // namespace anysize::tiling
