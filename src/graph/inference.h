// What a shape rule sees of its node, and how it answers.
//
//   void Concat::infer(Inference& node) const {
//     ...
//     shape[other_axis] = node.require_equal(shape[other_axis], node.shape(i)[other_axis]);
//     node.set_output(0, node.dtype(0), shape);
//   }
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/fact.h"

namespace anysize {

struct Analysis;
struct Graph;
class Analyzer;

/// The facts of a node's inputs. Asking for one that the node lacks is a ModelError.
class Operands {
 public:
  explicit Operands(std::vector<const Fact*> facts) : facts_(std::move(facts)) {}

  int64_t input_count() const { return ssize(facts_); }
  bool has_input(int64_t index) const { return index < input_count() && facts_[index] != nullptr; }
  const Fact& input(int64_t index) const;
  DType dtype(int64_t index) const { return input(index).dtype; }
  const Dims& shape(int64_t index) const { return input(index).shape; }
  int64_t rank(int64_t index) const { return input(index).rank(); }

  // An input's elements, or nothing where only a run will tell. The first two need an integer or boolean tensor.
  std::optional<std::vector<Expr>> ints(int64_t index) const;
  std::optional<std::vector<int64_t>> constant_ints(int64_t index) const;
  std::optional<std::vector<Real>> reals(int64_t index) const;

  /// How many elements an input has, where that decides a rank and so must be fixed.
  int64_t fixed_size(int64_t index) const;

  // Each of these throws a ModelError that says what was expected and what came.
  void expect_rank(int64_t index, int64_t rank) const;
  void expect_min_rank(int64_t index, int64_t rank) const;
  void expect_dtype(int64_t index, std::initializer_list<DType> allowed) const;
  void expect_float(int64_t index) const;
  void expect_same_dtype(int64_t index, int64_t other) const;

 private:
  std::vector<const Fact*> facts_;
};

/// An axis counted from either end, as one counted from the front. Out of range is a ModelError.
int64_t normalize_axis(int64_t axis, int64_t rank);

/// The same for several, which must differ.
std::vector<int64_t> normalize_axes(std::vector<int64_t> axes, int64_t rank);

class Inference : public Operands {
 public:
  /// `wanted` tells, for each of the node's outputs, whether it is there.
  Inference(Analyzer& analyzer, std::vector<const Fact*> inputs, std::vector<bool> wanted);

  int64_t output_count() const { return ssize(wanted_); }
  bool has_output(int64_t index) const { return index < output_count() && wanted_[index]; }

  /// Does nothing for an output that the node leaves out.
  void set_output(int64_t index, DType dtype, Dims shape);
  void set_output(int64_t index, Fact fact);
  /// Gives the elements of an output, as formulas, after `set_output`. Does nothing if it cannot carry them.
  void set_elements(int64_t index, std::vector<Scalar> elements);

  /// A condition is proved and dropped, refuted with a ModelError, or kept as a rule. Afterwards it may be relied on.
  /// `complaint` goes after the node's name when it fails; see Rule.
  void require(Expr condition, std::string_view complaint, std::vector<Expr> values = {});
  void require_any(std::vector<Expr> alternatives, std::string_view complaint, std::vector<Expr> values = {});
  /// Returns the simpler of the two.
  Expr require_equal(Expr a, Expr b, std::string_view complaint = "joins {sizes} {} and {}");

  /// NumPy's broadcasting.
  Dims broadcast(const Dims& a, const Dims& b);
  /// Requires that `shape` broadcasts to `target` and does not enlarge it.
  void require_broadcasts_to(const Dims& shape, const Dims& target);

  /// A length that only a run will tell. It must be used, as it is, as an axis of an output. When the node runs, this
  /// rule is run again with every input constant; if it gives numbers then, the kernel gets sized outputs as usual.
  Expr unknown_length(Interval range = {0, Interval::highest});
  Dims unknown_shape(int64_t rank);

  /// Analyses one of `Op::subgraphs()`. A later call for the same one replaces the earlier.
  /// A length in `inputs` may be a `subgraph_length()`, for what differs from one run of the subgraph to the next.
  /// `guard` is the condition on sizes under which it runs, or nothing where the data decides. With a guard, its rules
  /// are also tested when the node's graph is bound.
  const Analysis& analyze_subgraph(int subgraph, std::vector<Fact> inputs, std::optional<Expr> guard);
  Expr subgraph_length();
  /// Whether `length` can be evaluated outside the subgraphs that this node has analysed.
  bool is_outer(Expr length) const;
  /// Declares that a subgraph cannot run, for a reason that is to be reported if a run reaches it.
  void mark_broken(int subgraph, std::string reason);
  /// Declares that the node is the same as one run of this subgraph on the captured inputs, so it can be inlined.
  void mark_always_taken(int subgraph);

  /// What the rule has given so far; an output that it has not set is empty.
  std::vector<std::optional<Fact>>& results() { return results_; }

 private:
  Analyzer& analyzer_;
  std::vector<bool> wanted_;
  std::vector<std::optional<Fact>> results_;
};

}  // namespace anysize
