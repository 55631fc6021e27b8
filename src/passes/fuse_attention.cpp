// Attention, as exporters spell it: MatMul(Softmax(MatMul(q, k)), v), with scales on q, k or the scores, and with
// biases and masks added to the scores. Heads may lie in any way, since views take care of that.
#include "passes/fuse_attention.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "ops/compose.h"
#include "ops/expand.h"
#include "ops/fused_attention.h"
#include "ops/matmul.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "passes/passes.h"
#include "passes/pointwise_forms.h"
#include "passes/rewriter.h"

namespace anysize {
namespace {

/// A MatMul of two batches of float32 matrices with no bias and no function, though perhaps with a scale.
const MatMul* as_plain_gemm(const Rewriter& graph, const Node* node) {
  const auto* op = node != nullptr ? op_as<MatMul>(*node) : nullptr;
  if (op == nullptr || node->input(2) != absent || op->activation.function || op->activation.shift != 0) return nullptr;
  const bool are_matrices = graph.fact(node->inputs[0]).rank() >= 2 && graph.fact(node->inputs[1]).rank() >= 2;
  return are_matrices && graph.fact(node->inputs[0]).dtype == DType::float32 ? op : nullptr;
}

bool swaps_last_axes(const Rewriter& graph, const Node* node) {
  const auto* op = node != nullptr ? op_as<Transpose>(*node) : nullptr;
  if (op == nullptr) return false;
  Shape order = op->permutation(graph.fact(node->inputs[0]).rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return std::is_sorted(order.begin(), order.end());
}

class AttentionMatcher {
 public:
  explicit AttentionMatcher(Rewriter& graph) : graph_(graph) {}

  /// Follows the weights of the second GEMM back to the first.
  bool match(ValueId weights) {
    const Node* node = graph_.private_producer(weights);
    if (node == nullptr) return false;
    const Node* softmax = function_of(*node) == Function::where ? softmax_without_nan(*node) : node;
    const auto* op = softmax != nullptr ? op_as<Softmax>(*softmax) : nullptr;
    const int64_t rank = graph_.fact(weights).rank();
    if (op == nullptr || op->kind != Softmax::Kind::softmax ||
        graph_.fact(softmax->outputs[0]).shape != graph_.fact(weights).shape)
      return false;
    op_.zeroes_nan_weights = softmax != node;
    return normalize_axis(op->axis, rank) == rank - 1 && match_scores(softmax->inputs[0], 0);
  }

  /// The length of a query, once there is a match.
  Expr depth() const { return graph_.fact(first_gemm_->inputs[0]).shape.back(); }

  /// `last` is the second GEMM.
  Node fused(const Node& last, ValueId values) {
    Node node = {.type = "Attention", .name = last.name, .source = last.source};
    node.inputs = {unscaled(first_gemm_->inputs[0]), unscaled(first_gemm_->inputs[1]), values};
    for (const Node* scaling : scalings_) node.inputs[0] = scaled_like(*scaling, node.inputs[0]);
    for (const Mask& mask : masks_) {
      node.inputs.push_back(mask.split != nullptr  ? repeated(last, mask)
                            : mask.fill != nullptr ? as_addend(mask)
                                                   : mask.value);
    }
    node.op = std::make_shared<FusedAttention>(op_);
    node.outputs = last.outputs;
    return node;
  }

 private:
  struct Mask {
    ValueId value = absent;
    /// The Reshape that split the scores' first axis in two before this was added, as Swin's does into images and
    /// windows.
    const Node* split = nullptr;
    /// Where it is set, the mask is still to be made: this Where, with zeros in place of the scores at `scores_input`.
    const Node* fill = nullptr;
    int scores_input = 0;
  };

  /// PyTorch's Where(IsNaN(softmax), 0, softmax).
  const Node* softmax_without_nan(const Node& where) const {
    const Node* test = graph_.private_producer(where.inputs[0]);
    const ValueId weights = where.inputs[2];
    const bool fits = test != nullptr && function_of(*test) == Function::is_nan && test->inputs[0] == weights &&
                      graph_.scalar(where.inputs[1]) == 0.0F && graph_.reader_count(weights) == 2;
    return fits ? graph_.producer(weights) : nullptr;
  }

  bool match_scores(ValueId scores, int depth) {
    const Node* node = graph_.private_producer(scores);
    if (node == nullptr || depth > 6) return false;
    if (const MatMul* gemm = as_plain_gemm(graph_, node)) {
      first_gemm_ = node;
      op_.scale *= gemm->activation.scale;
      return true;
    }
    // A scale that comes after a mask would scale that too, so the masks have to be the later ones.
    if (const auto factor = factor_of(*node)) {
      const std::size_t masks = masks_.size();
      if (!match_scores(factor->first, depth + 1)) return false;
      op_.scale *= factor->second;
      return factor->second == 1 || masks_.size() == masks || fail_match();
    }
    if (function_of(*node) == Function::multiply || function_of(*node) == Function::divide)
      return match_scaling(*node, depth);
    if (function_of(*node) == Function::where) return match_fill(*node, depth);
    if (op_as<Reshape>(*node) != nullptr) return match_windows(*node, depth);
    return match_sum(node,
                     [&](ValueId term, ValueId mask) { return match_scores(term, depth + 1) && add_mask({mask}); });
  }

  /// Tries `match(term, mask)` on the two inputs of an Add, both ways round.
  template <class Match>
  bool match_sum(const Node* sum, const Match& match) {
    if (sum == nullptr || function_of(*sum) != Function::add || sum->inputs.size() != 2) return false;
    for (const int side : {0, 1}) {
      const bool keeps_shape = graph_.fact(sum->inputs[side]).shape == graph_.fact(sum->outputs[0]).shape;
      if (!has_failed_ && keeps_shape && match(sum->inputs[side], sum->inputs[1 - side])) return true;
    }
    return false;
  }

  /// A computed factor, or one for each head, can go to the queries if it is the same for all keys.
  bool match_scaling(const Node& scaling, int depth) {
    const Dims& factor = graph_.fact(scaling.inputs[1]).shape;
    const bool is_for_whole_matrices = std::all_of(factor.end() - std::min<int64_t>(ssize(factor), 2), factor.end(),
                                                   [](Expr length) { return length == 1; });
    const std::size_t masks = masks_.size();
    if (!is_for_whole_matrices || !match_scores(scaling.inputs[0], depth + 1)) return false;
    scalings_.push_back(&scaling);
    const Dims& queries = graph_.fact(first_gemm_->inputs[0]).shape;
    const Dims& scores = graph_.fact(scaling.outputs[0]).shape;
    const bool keeps_batch =
        queries.size() == scores.size() && std::equal(queries.begin(), queries.end() - 2, scores.begin());
    return (masks_.size() == masks && keeps_batch) || fail_match();
  }

  /// PyTorch's masked_fill, with a number so low that adding a score to it changes nothing.
  bool match_fill(const Node& where, int depth) {
    for (const int scores : {1, 2}) {
      const bool hides = graph_.scalar(where.inputs[3 - scores]).value_or(0) <= -1e30F;
      if (hides && graph_.fact(where.inputs[scores]).shape == graph_.fact(where.outputs[0]).shape) {
        return match_scores(where.inputs[scores], depth + 1) && add_mask({.fill = &where, .scores_input = scores});
      }
    }
    return false;
  }

  bool match_windows(const Node& join, int depth) {
    return match_sum(graph_.private_producer(join.inputs[0]), [&](ValueId term, ValueId mask) {
      const Node* split = graph_.private_producer(term);
      if (split == nullptr || op_as<Reshape>(*split) == nullptr) return false;
      const Dims& windows = graph_.fact(term).shape;
      const auto has_them_joined = [&](ValueId value) {
        const Dims& shape = graph_.fact(value).shape;
        return shape.size() >= 3 && shape.size() + 1 == windows.size() &&
               std::equal(shape.begin() + 1, shape.end(), windows.begin() + 2);
      };
      return has_them_joined(split->inputs[0]) && has_them_joined(join.outputs[0]) &&
             match_scores(split->inputs[0], depth + 1) && add_mask({mask, split});
    });
  }

  bool add_mask(Mask mask) {
    masks_.push_back(mask);
    return ssize(masks_) <= FusedAttention::most_masks || fail_match();
  }

  /// Once the first GEMM has been found there is no going back to try another way.
  bool fail_match() {
    has_failed_ = true;
    return false;
  }

  /// The input and the factor of a node that only multiplies by a number.
  std::optional<std::pair<ValueId, float>> factor_of(const Node& node) const {
    const auto affine = as_affine(node, graph_.module());
    if (!affine || !affine->is_uniform() || affine->shift[0] != 0) return std::nullopt;
    return std::pair(affine->input, static_cast<float>(affine->scale[0]));
  }

  ValueId unscaled(ValueId value) {
    const Node* node = graph_.private_producer(value);
    const auto factor = node != nullptr ? factor_of(*node) : std::nullopt;
    if (!factor || !std::isnormal(op_.scale * factor->second)) return value;
    op_.scale *= factor->second;
    return factor->first;
  }

  ValueId scaled_like(Node scaling, ValueId queries) {
    scaling.inputs[0] = queries;
    return graph_.add_node(std::move(scaling), graph_.fact(queries).shape);
  }

  ValueId as_addend(const Mask& mask) {
    Node where = *mask.fill;
    where.inputs[mask.scores_input] = graph_.add_constant(where.name + "/zero", Tensor(DType::float32, {}));
    const float lowest = graph_.scalar(where.inputs[3 - mask.scores_input]).value();
    where.inputs[3 - mask.scores_input] =
        graph_.add_constant(where.name + "/lowest", make_tensor<float>(DType::float32, {}, {lowest}));
    const Dims shape = graph_.fact(where.inputs[0]).shape;
    return graph_.add_node(std::move(where), shape);
  }

  /// A mask for windows, repeated for each image, so that it suits the scores whose first axis is not split.
  ValueId repeated(const Node& last, const Mask& mask) {
    const Dims windows = graph_.fact(mask.split->outputs[0]).shape;
    Dims shape = graph_.fact(mask.value).shape;
    shape.insert(shape.begin(), windows.size() - shape.size(), 1);
    std::copy_n(windows.begin(), 2, shape.begin());
    const ValueId all = graph_.add_node(last, "Expand", std::make_shared<Expand>(), {mask.value}, shape);
    shape.erase(shape.begin());
    shape[0] = graph_.fact(mask.split->inputs[0]).shape[0];
    return graph_.add_node(last, "Reshape", std::make_shared<Reshape>(), {all}, shape);
  }

  Rewriter& graph_;
  FusedAttention op_;
  const Node* first_gemm_ = nullptr;
  std::vector<const Node*> scalings_;
  std::vector<Mask> masks_;
  bool has_failed_ = false;
};

std::optional<Node> recognize_attention(Rewriter& graph, const Node& node, const AttentionLimits& limits) {
  const MatMul* op = as_plain_gemm(graph, &node);
  if (op == nullptr || !op->activation.is_identity() || graph.module().analysis.of(node) != nullptr)
    return std::nullopt;
  const Dims shape = graph.fact(node.outputs[0]).shape;
  const auto fits = [&](const AttentionMatcher& matcher, Expr channels) {
    return ssize(shape) <= limits.highest_rank && matcher.depth().interval().max <= limits.longest_head &&
           channels.interval().max <= limits.longest_head;
  };
  if (AttentionMatcher matcher(graph); matcher.match(node.inputs[0]) && fits(matcher, shape.back()))
    return matcher.fused(node, node.inputs[1]);

  // With channels first, as in YOLO, the second GEMM is that of the transposes: v @ weights^T.
  const Node* swap = graph.private_producer(node.inputs[1]);
  AttentionMatcher matcher(graph);
  if (!swaps_last_axes(graph, swap) || !matcher.match(swap->inputs[0]) || !fits(matcher, shape.end()[-2]))
    return std::nullopt;
  const auto swapped = [&](int64_t rank) { return moving_axis(rank, rank - 1, rank - 2); };
  const Node attention =
      matcher.fused(node, graph.add_transpose(node, node.inputs[0], swapped(graph.fact(node.inputs[0]).rank())));
  const ValueId result = graph.add_node(attention, reordered(shape, swapped(ssize(shape))));
  return graph.forwarding(node, graph.add_transpose(node, result, swapped(ssize(shape))));
}

}  // namespace

void fuse_attention_within(Module& module, const AttentionLimits& limits) {
  Rewriter::apply(module, [&](Rewriter& graph, const Node& node) { return recognize_attention(graph, node, limits); });
}

void fuse_attention(Module& module) { fuse_attention_within(module, {}); }

}  // namespace anysize
