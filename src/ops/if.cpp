// If. Its condition is the same at every size, a formula of the sizes, or known only from the data.
#include <algorithm>
#include <array>

#include "base/convert.h"
#include "base/fail.h"
#include "ops/formulas.h"
#include "ops/parameters.h"
#include "ops/subgraphs.h"
#include "ops/table.h"

namespace anysize {
namespace {

constexpr int then_branch = 0;
constexpr int else_branch = 1;

using Facts = std::vector<Fact>;

/// The outputs where only one branch can run. Unless that is certain before the run, they give no elements: the node
/// must then stay, to report the other branch.
void adopt(Inference& node, const Facts& branch, bool certain) {
  for (int64_t i = 0; i < node.output_count(); ++i) {
    if (!node.has_output(i)) continue;
    const Fact& fact = branch[i];
    if (certain && fact.constant) {
      node.set_output(i, fact);
      continue;
    }
    node.set_output(i, fact.dtype, outer_shape(node, fact.shape));
    if (auto elements = certain ? outer_scalars(node, fact) : std::nullopt) node.set_elements(i, std::move(*elements));
  }
}

void merge(Inference& node, int64_t index, std::optional<Expr> condition, const Fact& a, const Fact& b) {
  if (a.dtype != b.dtype) fail("output {} is {} or {}, after the branch", index, name_of(a.dtype), name_of(b.dtype));
  Dims shape;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    const Expr x = a.shape[axis];
    const Expr y = b.shape[axis];
    const bool has_formula = (condition || x == y) && node.is_outer(x) && node.is_outer(y);
    shape.push_back(has_formula ? select(condition.value_or(1), x, y) : node.unknown_length());
  }
  node.set_output(index, a.dtype, shape);

  auto elements = outer_scalars(node, a);
  const auto others = outer_scalars(node, b);
  if (!condition || !elements || !others || a.shape != b.shape) return;
  for (std::size_t i = 0; i < others->size(); ++i)
    (*elements)[i] = select_formula(*condition, (*elements)[i], (*others)[i]);
  node.set_elements(index, std::move(*elements));
}

/// The first output whose rank depends on the branch.
std::optional<int64_t> rank_conflict(const Inference& node, const Facts& a, const Facts& b) {
  for (int64_t i = 0; i < node.output_count(); ++i) {
    if (node.has_output(i) && a[i].rank() != b[i].rank()) return i;
  }
  return std::nullopt;
}

struct If final : Op {
  std::array<GraphPointer, 2> branches;

  Facts analyze_branch(Inference& node, int branch, std::optional<Expr> guard) const {
    const Graph& graph = *branches.at(branch);
    expect_outputs(node, graph);
    return output_facts(graph, node.analyze_subgraph(branch, with_captured({}, node, graph), guard));
  }

  void infer(Inference& node) const override {
    if (const int64_t given = own_input_count(node.input_count(), *branches[then_branch]); given != 1) {
      fail("it has {} inputs, not 1", given);
    }
    node.expect_dtype(0, {DType::boolean});
    const std::optional<Expr> condition = single_int(node, 0);
    if (condition && condition->is_constant()) {
      const int branch = never(*condition) ? else_branch : then_branch;
      adopt(node, analyze_branch(node, branch, 1), true);
      return node.mark_always_taken(branch);
    }

    const auto guard = [&](int branch) { return condition && branch == else_branch ? negate(*condition) : condition; };
    std::array<Facts, 2> results;
    std::optional<int> broken;
    std::string reason;
    for (const int branch : {then_branch, else_branch}) {
      try {
        results.at(branch) = analyze_branch(node, branch, guard(branch));
      } catch (const ModelError& error) {
        if (broken) fail("neither branch can run: {}; {}", reason, error.what());
        broken = branch;
        reason = error.what();
      }
    }
    if (const auto output = broken ? std::nullopt : rank_conflict(node, results[0], results[1])) {
      // A value has one rank. Exporters write such an If for "squeeze this axis if it is 1", which is meant to be
      // taken, and for "return a fixed answer in this odd case", which is not.
      const Fact& answer = results[then_branch][*output];
      broken = answer.constant || product(answer.shape) == 0 ? then_branch : else_branch;
      reason = fmt::format("output {} would have {} axes, where the other branch gives it {}", *output,
                           results.at(*broken)[*output].rank(), results.at(1 - *broken)[*output].rank());
    }

    if (broken) {
      node.mark_broken(*broken, reason);
      if (condition) node.require(*guard(1 - *broken), "would take a branch that cannot run (" + reason + ")");
      return adopt(node, results.at(1 - *broken), condition.has_value());
    }
    for (int64_t i = 0; i < node.output_count(); ++i) {
      if (node.has_output(i)) merge(node, i, condition, results[then_branch][i], results[else_branch][i]);
    }
  }

  void run(Call& call) const override {
    const Tensor& condition = call.input(0);
    if (condition.size() != 1) fail<Error>("its condition has {} elements; it must have 1", condition.size());
    const int branch = read_as<int64_t>(condition)[0] != 0 ? then_branch : else_branch;
    const std::vector<Tensor> results = call.subgraphs->run(branch, std::span(call.inputs).subspan(1));
    std::copy_n(results.begin(), call.outputs.size(), call.outputs.begin());
  }

  std::vector<GraphPointer> subgraphs() const override { return {branches.begin(), branches.end()}; }
};

}  // namespace

std::shared_ptr<const Op> make_if(const OpSpec& spec) {
  auto op = std::make_shared<If>();
  op->branches = {spec.attributes.get<GraphPointer>("then_branch"), spec.attributes.get<GraphPointer>("else_branch")};
  return op;
}

}  // namespace anysize
