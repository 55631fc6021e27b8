// One pass over a frozen graph that follows each length as a formula, and rewrites the constants that were lengths.
//
// The number 14 in a Reshape says little by itself. The walk adds where each axis comes from: this one is ceil(H/16)
// rows of ceil(W/16) pixels, that one is one class token followed by all the pixels. Where a node's constants could
// mean several things, its repair rule lists the candidates and the walk takes one. A wrong one shows later, as a node
// that works only at the export size. The search (search.h) then walks again with another.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>

#include "unfreeze/edit/editor.h"
#include "unfreeze/solver/problem.h"
#include "unfreeze/solver/proof.h"

namespace anysize::unfreezer {

/// One axis of the output of one node, by the node's index.
using OutputAxis = std::pair<int, int64_t>;

/// What one axis of a tensor is made of.
struct Axis {
  Expr length;
  /// The axes that were merged into this one, outermost first; or none.
  Dims factors;
  /// The axes that were concatenated into this one; or none.
  std::vector<Axis> pieces;
  /// The outputs whose nodes chose this length without proof. A join with a length that is certain constrains them.
  std::vector<OutputAxis> chosen_by;

  Dims all_factors() const { return factors.empty() ? Dims{length} : factors; }
};

using Axes = std::vector<Axis>;

Dims lengths_of(const Axes& axes);
/// Axes of which nothing is known but their lengths.
Axes plain_axes(const Dims& shape);

/// One thing that a node's constants may have meant.
struct Candidate {
  /// What the user calls it to choose it. "keep" leaves the node as it is.
  std::string name;
  /// What the node would then do, as "resizes to [H, W]".
  std::string meaning;
  /// Of the node's first output.
  Dims shape;
  /// For the repair rule's own use. Candidates with the same shape and numbers are one.
  Dims numbers;

  enum class Likelihood {
    /// A candidate that is not taken, but likely, makes the one that is taken a guess.
    likely,
    /// Taken only where the likely ones fail at a later node.
    fallback,
    /// Taken only if another export or the user asks for it.
    unlikely,
  };
  Likelihood likelihood = Likelihood::likely;
  /// Whether the constants of this node's counterpart in another export agree. Shapes are compared in any case.
  std::function<bool(const Export& other, const Node& counterpart)> fits;
  /// Whether it puts back a step that the file lacks, because it did nothing at the export size.
  bool adds_a_step = false;
  /// Whether any of the grammar's formulas that fits as well is likelier, as it is than a ratio of 21/64.
  bool is_far_fetched = false;
  /// At any size, where `numbers` only tell the candidate from the others.
  std::function<std::vector<double>(std::span<const int64_t> symbols)> values_at;
};

/// What a formula does to a length, whichever side that is: the kind of its term, its operation, and its literal.
using FormulaForm = std::array<int64_t, 3>;

struct TakenFormula {
  /// In each export, without their signs.
  Shape values;
  FormulaForm form;
};

/// How much speaks against a constant that is kept without proof.
enum class Doubt {
  /// Nearly every network has such constants, as the 2 of a pool. It is not reported.
  none,
  /// It is a guess, but a healthy dynamic file would hold it too, as a scale of 2.
  slight,
  /// It is a guess, and `check` warns of it.
  strong,
};

/// What a repair rule knows beyond its list of candidates.
struct Justification {
  /// For the first candidate. Without a proof even a sole candidate is a guess.
  std::optional<Proof> proof;
  Doubt doubt = Doubt::slight;
  /// Whether it also counts as proved if every other candidate fails at a later node.
  bool by_elimination = false;
  /// Whether the program may have done something that no edit can write, and that exports cannot tell from the rest.
  bool has_unlisted_rival = false;
};

struct Decision {
  int node = 0;
  std::vector<Candidate> candidates;
  std::size_t taken = 0;
  std::optional<Proof> proof;
  Doubt doubt = Doubt::slight;
  bool by_elimination = false;
  bool is_stated = false;
  /// Whether no candidate fits the other exports.
  bool is_contradicted = false;
  /// For what is not proved: why it was taken.
  std::string reason;
  /// Set if it is about a node inside one of the bodies of node `node`.
  const Node* inner = nullptr;

  bool keeps() const { return candidates[taken].name == "keep"; }
  /// False for a constant that stays, and that there is no cause to doubt.
  bool is_reported() const { return is_stated || !keeps() || (!proof && doubt != Doubt::none); }
  Edit::Certainty certainty() const {
    return is_stated ? Edit::Certainty::stated : proof ? Edit::Certainty::proved : Edit::Certainty::guess;
  }
};

/// The length that a later node requires of an output axis.
struct LearnedConstraint {
  Expr length;
  /// The join that requires it.
  int node = 0;
  /// False if that length was itself chosen without proof.
  bool is_certain = false;
  bool operator==(const LearnedConstraint& other) const = default;
};

/// What earlier walks pass on to the next.
struct Hints {
  /// By node: the name of the candidate to take.
  std::map<int, std::string> candidates;
  std::map<OutputAxis, LearnedConstraint> constraints;
};

/// How a map was enlarged to whole windows, for the node that must undo it.
struct Filling {
  enum class Method { pad, pad_after_shift, resize };
  struct Side {
    int64_t axis = 0;
    int64_t window = 0;
    int64_t shift = 0;
  };

  Method method = Method::pad;
  /// The map with its merged axes taken apart: as it was, and filled.
  Dims map;
  Dims filled;
  std::vector<Side> sides;
  /// The Reshape that puts the windows together again.
  int merge = 0;
};

/// A node that works only at the export size, under the candidates that were taken.
struct Obstacle {
  int node = 0;
  std::string complaint;
  std::string advice;
  bool only_batch = false;
  /// Whether it is a table of indices, with which the file runs at other sizes too, but wrongly.
  bool is_a_table = false;
};

class Walk {
 public:
  /// For a body, `outer` is the walk that has come to the body's node.
  Walk(const Problem& problem, const Hints& hints, const Walk* outer);

  const Problem& problem;
  const Hints& hints;
  Editor editor;

  // What the walk found.
  std::vector<Decision> decisions;
  std::map<OutputAxis, LearnedConstraint> constraints;
  /// By their `merge`.
  std::map<int, Filling> fillings;
  std::vector<TakenFormula> formulas_taken;
  /// Those that refuse some of the larger sizes.
  std::set<int> limiting_nodes;
  std::optional<Obstacle> obstacle;
  const Node& node_of(const Decision& decision) const;
  const Fact& fact_of(ValueId value) const { return facts_[value]; }
  const Axes& axes_of(ValueId value) const { return axes_[value]; }

  // The rest is for the repair rules, and concerns the node at hand.

  int node_index() const { return node_index_; }
  const Node& node() const { return problem.graph().nodes[node_index_]; }
  bool has_input(std::size_t index) const { return node().input(index) != absent; }
  const Fact& input(std::size_t index) const;
  const Axes& axes(std::size_t index) const;
  const std::string& name(std::size_t index) const { return problem.graph().values[node().input(index)].name; }
  Operands operands() const;
  /// At the export size.
  Operands traced_inputs() const { return problem.original.trace.operands(node()); }
  Shape traced_output(std::size_t index = 0) const;
  int64_t value_of(Expr length) const { return problem.value_of(length); }

  /// The lengths met so far that were `value` at the export size, earliest first. None of them is the batch size.
  Dims known_lengths(int64_t value, std::optional<AxisRole> role = {}) const;
  const Axes& known_axes() const { return known_; }
  /// The height and the width of each tensor met so far that has one of each, earliest first.
  const std::vector<std::pair<Expr, Expr>>& known_maps() const { return maps_; }
  /// What a length was made of when it was first met.
  Axis structure_of(Expr length) const;
  const Axes* axes_named(const std::string& tensor) const;
  /// Also of a tensor in an outer graph.
  const Fact* fact_named(const std::string& tensor) const;
  /// What a later join required of an axis of this node's output, in an earlier walk.
  const LearnedConstraint* constraint(int64_t axis) const;
  Proof proof_by(const LearnedConstraint& constraint) const;

  /// Takes the user's choice, or the hinted one, or else the first candidate that agrees with the other exports.
  Candidate choose(std::vector<Candidate> candidates, Justification justification = {});
  // Each of these records a change that involves no choice.
  void record(std::string meaning, Proof proof);
  void record_guess(std::string meaning, std::string reason);
  void record_stated(std::string meaning);
  /// Records what the walk of one of the node's bodies decided.
  void adopt_decisions(const Walk& inner, const Graph& body);
  /// The latest decision, if it is about the node at hand.
  const Decision* own_decision() const;
  /// Takes that decision back, to be made again among more candidates.
  std::optional<Decision> withdraw_decision();

  /// Lets the node's shape rule see another tensor in place of an input.
  void replace_input(std::size_t index, Fact fact, Axes axes);
  /// Sets an output directly, in place of running the node's shape rule.
  void set_output(std::size_t index, Axes axes);
  /// Runs the node's shape rule. What the outputs' axes are made of can then be refined through `output_axes`.
  void infer();
  /// The same, with a graph that stands for the node.
  void infer(const Graph& alone, std::vector<Fact> inputs);
  /// What the rule would give the first output if the node had these inputs; no axes if it would fail.
  Dims shape_with(const std::map<std::size_t, Fact>& replacements) const;
  /// Lets a later join constrain those lengths of the first output that the first input does not have.
  void mark_new_lengths_as_chosen();
  Axes& output_axes(std::size_t index = 0) { return axes_[node().outputs[index]]; }

  [[noreturn]] void give_up(std::string complaint, std::string advice = {}, bool only_batch = false) const;
  [[noreturn]] void give_up_on_indices(std::string complaint) const;

 private:
  void visit();
  std::pair<Graph, std::vector<Fact>> node_alone(const std::map<std::size_t, Fact>& replacements) const;
  std::optional<ValueId> value_named(const std::string& tensor) const;
  Axes inherited_axes(const Dims& shape) const;
  void record_lengths(ValueId value);
  bool agrees_with_other_exports(const Candidate& candidate) const;
  void narrow_by_exports(Decision& decision, bool has_unlisted_rival) const;

  const Walk* outer_;
  int node_index_ = 0;
  bool has_outputs_ = false;
  std::vector<Fact> facts_;
  std::vector<Axes> axes_;
  std::map<std::size_t, std::pair<Fact, Axes>> replaced_;
  Axes known_;
  Shape known_values_;
  std::map<const ExprNode*, std::size_t> known_indices_;
  std::vector<std::pair<Expr, Expr>> maps_;
};

/// "[N, 64, H, W]"
inline std::string in_brackets(const Dims& dims) { return to_string(std::span(dims)); }

}  // namespace anysize::unfreezer
