#include "unfreeze/suspects.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/convert.h"
#include "base/fail.h"
#include "unfreeze/traced_size.h"

namespace anysize::unfreezer {
namespace {

// No picture was traced with a shorter side, so a smaller number is a weight or a count of cells.
constexpr int64_t shortest_traced_side = 16;

class SuspectFinder {
 public:
  SuspectFinder(const Graph& graph, const Analysis& analysis, const SizePool& pool)
      : graph_(graph), facts_(analysis.facts), pool_(pool), uses_(graph) {}

  std::optional<std::string> form_of(const Node& node) const {
    if (is_resize(node)) return final_resize(node);
    if (node.type != "Div" && node.type != "Mul" && node.type != "Mod") return std::nullopt;
    const std::size_t data = node.type == "Mul" && facts_[node.inputs[0]].constant ? 1 : 0;
    const Tensor& number = facts_[node.inputs[1 - data]].constant;
    if (!number || number.size() != 1) return std::nullopt;
    const double written = read_as<double>(number)[0];
    const double divisor = node.type == "Mul" ? 1 / written : written;
    if (!(divisor >= shortest_traced_side && std::abs(divisor / std::round(divisor) - 1) < 1e-6)) return std::nullopt;
    const ValueId source = before_casts(node.inputs[data]);
    if (uses_.producer(source) < 0) return std::nullopt;
    const Node& producer = graph_.nodes[uses_.producer(source)];
    if (const auto count = summed_count(producer); count && node.type != "Mod" && depends_on_side(*count, pool_))
      return fmt::format("divides a sum over {} elements by the constant {:.0f}", to_string(*count), divisor);
    // An axis of 80 classes for each pixel is rightly split by 80.
    const auto length = indexed_length(producer, source);
    if (length && depends_on_side(*length, pool_) && divisor < longest_image_side &&
        !exact_quotient(*length, std::llround(divisor)))
      return fmt::format("splits an index into {} positions by the constant {:.0f}", to_string(*length), divisor);
    return std::nullopt;
  }

 private:
  /// The value that this one is a copy of, in another type or shape.
  ValueId before_casts(ValueId value) const {
    while (uses_.producer(value) >= 0) {
      const Node& node = graph_.nodes[uses_.producer(value)];
      const auto copies = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"};
      if (std::ranges::count(copies, node.type) == 0) break;
      value = node.inputs[0];
    }
    return value;
  }

  std::optional<Expr> summed_count(const Node& node) const {
    if (node.type == "MatMul") return facts_[node.inputs[0]].shape.back();
    const bool sums = node.type == "ReduceSum" || node.type == "ReduceSumSquare" || node.type == "ReduceL1";
    return sums ? lost_length(node) : std::nullopt;
  }

  std::optional<Expr> indexed_length(const Node& node, ValueId value) const {
    if (node.type.starts_with("ArgM")) return lost_length(node);
    if (node.type != "TopK" || value == node.outputs[0]) return std::nullopt;
    const Dims& input = facts_[node.inputs[0]].shape;
    const auto axis = std::ranges::mismatch(input, facts_[value].shape).in1;
    return axis != input.end() ? std::optional(*axis) : std::nullopt;
  }

  /// How many elements of its input a reduction makes into one.
  std::optional<Expr> lost_length(const Node& node) const {
    return exact_quotient(product(facts_[node.inputs[0]].shape), product(facts_[node.outputs[0]].shape));
  }

  /// A network may begin by resizing its picture to a size of its own. One that ends so has lost the picture's size.
  std::optional<std::string> final_resize(const Node& node) const {
    const Dims sides = new_constant_sides(node);
    const auto has_those_sides = [&](ValueId output) {
      const Dims& shape = facts_[output].shape;
      return std::search(shape.begin(), shape.end(), sides.begin(), sides.end()) != shape.end();
    };
    if (sides.size() < 2 || !follows_a_layer(node) || std::ranges::none_of(graph_.outputs, has_those_sides))
      return std::nullopt;
    return fmt::format("resizes a map of any size to the constant {}, which an output then has",
                       to_string(std::span(sides)));
  }

  Dims new_constant_sides(const Node& resize) const {
    const Dims& before = facts_[resize.inputs[0]].shape;
    const Dims& after = facts_[resize.outputs[0]].shape;
    Dims sides;
    for (std::size_t axis = 0; axis < before.size(); ++axis) {
      if (depends_on_side(before[axis], pool_) && after[axis].constant() >= shortest_traced_side)
        sides.push_back(after[axis]);
    }
    return sides;
  }

  bool follows_a_layer(const Node& node) const {
    return std::any_of(graph_.nodes.data(), &node, [](const Node& earlier) {
      return earlier.type.find("Conv") != std::string::npos || earlier.type.ends_with("Pool") ||
             earlier.type == "MatMul";
    });
  }

  const Graph& graph_;
  const std::vector<Fact>& facts_;
  const SizePool& pool_;
  Uses uses_;
};

}  // namespace

std::vector<Suspect> find_suspects(const Graph& graph, const Analysis& analysis, const SizePool& pool) {
  const SuspectFinder finder(graph, analysis, pool);
  std::vector<Suspect> suspects;
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty() || node.outputs[0] == absent) continue;
    if (auto form = finder.form_of(node)) suspects.push_back({&node, std::move(*form)});
    const NodeAnalysis* known = analysis.of(node);
    for (std::size_t body = 0; known != nullptr && body < known->subgraphs.size(); ++body) {
      if (const auto& inner = known->subgraphs[body].analysis)
        std::ranges::move(find_suspects(*node.op->subgraphs()[body], *inner, pool), std::back_inserter(suspects));
    }
  }
  return suspects;
}

}  // namespace anysize::unfreezer
