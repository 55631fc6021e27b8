#include "unfreeze/solver/walk.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/analyzer.h"
#include "unfreeze/solver/holes.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

using RepairRule = void(Walk&);

RepairRule* repair_rule_for(const std::string& type) {
  static const std::map<std::string, RepairRule*> rules = [] {
    std::map<std::string, RepairRule*> table = {
        {"Reshape", repair_reshape}, {"Flatten", repair_flatten},
        {"Squeeze", repair_squeeze}, {"Resize", repair_resize},
        {"Upsample", repair_resize}, {"AveragePool", repair_pool},
        {"MaxPool", repair_pool},    {"ConvTranspose", repair_transposed_convolution},
        {"Pad", repair_pad},         {"Slice", repair_slice},
        {"Split", repair_split},     {"Gather", repair_gather},
        {"Concat", repair_concat},   {"ScatterND", repair_scatter},
        {"Expand", repair_expand},   {"Tile", repair_expand},
    };
    for (const char* name : {"Conv", "FusedConv", "ConvInteger", "QLinearConv"}) table[name] = repair_convolution;
    for (const char* name : {"Add", "Sub",   "Mul",   "Div",        "Pow",       "Sum",         "Mean",           "Min",
                             "Max", "Where", "Equal", "Less",       "Greater",   "LessOrEqual", "GreaterOrEqual", "And",
                             "Or",  "Xor",   "Mod",   "QLinearAdd", "QLinearMul"}) {
      table[name] = repair_elementwise;
    }
    for (const char* name : {"LSTM", "GRU", "RNN"}) table[name] = repair_recurrent;
    for (const char* name : {"If", "Loop", "Scan"}) table[name] = repair_bodies;
    table["Clip"] = [](Walk& walk) {
      for (const std::size_t limit : {1, 2}) {
        if (walk.has_input(limit) && walk.problem.subject().opset() >= 11) repair_number(walk, limit);
      }
    };
    table["LayerNormalization"] = repair_layer_norm;
    table["Identity"] = repair_constant_output;
    table["Softmax"] = flag_global_attention;
    table["GatherND"] = repair_gather_nd;
    table["GatherElements"] = [](Walk& walk) { repair_lone_table(walk, 0); };
    table["ScatterElements"] = repair_scatter_elements;
    table["GridSample"] = [](Walk& walk) { repair_lone_table(walk, 1); };
    return table;
  }();
  const auto found = rules.find(type);
  return found != rules.end() ? found->second : nullptr;
}

/// Of a node whose inputs are all constants.
bool may_follow_the_size(const Walk& walk, bool is_in_a_body) {
  const Node& node = walk.node();
  if (node.type == "Identity") return !is_in_a_body && walk.problem.uses.is_output(node.outputs[0]);
  return (node.type == "Expand" || node.type == "Tile") && !only_builds_indices(walk);
}

}  // namespace

Dims lengths_of(const Axes& axes) {
  Dims lengths;
  for (const Axis& axis : axes) lengths.push_back(axis.length);
  return lengths;
}

Axes plain_axes(const Dims& shape) {
  Axes axes;
  for (const Expr length : shape) axes.push_back({length});
  return axes;
}

Walk::Walk(const Problem& given_problem, const Hints& given_hints, const Walk* outer)
    : problem(given_problem),
      hints(given_hints),
      editor(problem.subject(), outer != nullptr ? &outer->editor : nullptr),
      outer_(outer) {
  if (outer != nullptr) {
    known_ = outer->known_;
    known_values_ = outer->known_values_;
    known_indices_ = outer->known_indices_;
    maps_ = outer->maps_;
    formulas_taken = outer->formulas_taken;
  }
  const Graph& graph = problem.graph();
  facts_.resize(graph.values.size());
  axes_.resize(graph.values.size());
  const auto define = [this](ValueId value, Fact fact) {
    for (const Expr length : fact.shape) axes_[value].push_back(structure_of(length));
    facts_[value] = std::move(fact);
    record_lengths(value);
  };
  for (ValueId value = 0; value < ssize(graph.values); ++value) {
    if (graph.values[value].constant) define(value, Fact::of(graph.values[value].constant));
  }
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) define(graph.inputs[i], problem.inputs[i]);
  try {
    // Some runs of nodes are replaced as a whole, when the last of them is reached.
    std::vector<bool> is_skipped = nodes_in_loops(problem);
    std::map<int, GatheredPool> pools;
    for (const GatheredPool& pool : find_gathered_pools(problem)) {
      for (const int step : pool.steps) is_skipped[step] = true;
      pools[pool.last] = pool;
    }
    for (node_index_ = 0; node_index_ < ssize(graph.nodes); ++node_index_) {
      editor.start(node());
      replaced_.clear();
      has_outputs_ = false;
      if (const auto pool = pools.find(node_index_); pool != pools.end()) {
        repair_gathered_pool(*this, pool->second);
      } else if (!is_skipped[node_index_]) {
        visit();
      }
    }
  } catch (const Obstacle& met) {
    obstacle = met;
  }
}

void Walk::visit() {
  const auto is_constant = [this](ValueId value) { return value == absent || facts_[value].constant; };
  if (!node().outputs.empty() && std::ranges::all_of(node().inputs, is_constant) &&
      !may_follow_the_size(*this, outer_ != nullptr)) {
    // Its inputs are unchanged constants, so its outputs are those folded at the export size.
    for (const ValueId output : node().outputs) {
      if (output != absent)
        axes_[output] = inherited_axes((facts_[output] = problem.original.trace.facts[output]).shape);
    }
    return;
  }
  RepairRule* repair_rule = repair_rule_for(node().type);
  // Sizes that the data decides are beyond most repair rules, which need each length's value at the export size.
  const auto is_traced = [this](ValueId value) {
    if (value == absent) return true;
    const Shape now = shape_at(facts_[value].shape, problem.original.symbols);
    return to_shape(problem.original.trace.facts[value].shape) == now;
  };
  const auto has_traced_shape = [this](ValueId v) {
    return v == absent || to_shape(problem.original.trace.facts[v].shape);
  };
  if (problem.is_frozen && roll_up_loop(*this)) return record_lengths(node().outputs[0]);
  if ((problem.is_frozen || is_resize(node())) && !node().outputs.empty() && node().outputs[0] != absent) {
    if (std::ranges::all_of(node().inputs, is_traced) && std::ranges::all_of(node().outputs, has_traced_shape)) {
      if (repair_rule != nullptr) repair_rule(*this);
      if (problem.has_export_size()) repair_size_operands(*this);
    } else if (repair_rule == repair_elementwise) {
      repair_numbers(*this);
    } else if (repair_rule == repair_bodies) {
      repair_bodies(*this);
    }
  }
  if (!has_outputs_) infer();
  for (const ValueId output : node().outputs) {
    if (output != absent) record_lengths(output);
  }
}

const Node& Walk::node_of(const Decision& decision) const {
  return decision.inner != nullptr ? *decision.inner : problem.graph().nodes[decision.node];
}

void Walk::record_lengths(ValueId value) {
  editor.offer(problem.graph().values[value].name, facts_[value].shape);
  for (const Axis& axis : axes_[value]) {
    if (axis.length.is_constant() || !known_indices_.emplace(axis.length.node(), known_.size()).second) continue;
    known_.push_back({axis.length, axis.factors, axis.pieces});
    known_values_.push_back(value_of(axis.length));
  }
  const Dims& shape = facts_[value].shape;
  const auto side = [&shape](AxisRole role) {
    return std::ranges::find_if(shape, [role](Expr length) { return role_of(length) == role; });
  };
  const auto height = side(AxisRole::height);
  const auto width = side(AxisRole::width);
  if (height != shape.end() && width != shape.end() && std::ranges::count(maps_, std::pair{*height, *width}) == 0)
    maps_.emplace_back(*height, *width);
}

const Fact& Walk::input(std::size_t index) const {
  const auto replaced = replaced_.find(index);
  return replaced != replaced_.end() ? replaced->second.first : facts_.at(node().input(index));
}

const Axes& Walk::axes(std::size_t index) const {
  const auto replaced = replaced_.find(index);
  return replaced != replaced_.end() ? replaced->second.second : axes_.at(node().input(index));
}

Operands Walk::operands() const {
  std::vector<const Fact*> facts;
  for (std::size_t i = 0; i < node().inputs.size(); ++i) facts.push_back(has_input(i) ? &input(i) : nullptr);
  return Operands(std::move(facts));
}

Shape Walk::traced_output(std::size_t index) const {
  return to_shape(problem.original.trace.facts[node().outputs[index]].shape).value_or(Shape());
}

Dims Walk::known_lengths(int64_t value, std::optional<AxisRole> role) const {
  Dims lengths;
  for (std::size_t i = 0; i < known_.size(); ++i) {
    const Expr length = known_[i].length;
    if (known_values_[i] == value && problem.is_freed(length) && (!role || role_of(length) == role)) {
      lengths.push_back(length);
    }
  }
  return lengths;
}

Axis Walk::structure_of(Expr length) const {
  const auto found = known_indices_.find(length.node());
  return found != known_indices_.end() ? known_[found->second] : Axis{length};
}

std::optional<ValueId> Walk::value_named(const std::string& tensor) const {
  for (ValueId value = 0; value < ssize(facts_); ++value) {
    if (problem.graph().values[value].name == tensor && problem.uses.producer(value) < node_index_) return value;
  }
  return std::nullopt;
}

const Axes* Walk::axes_named(const std::string& tensor) const {
  const auto value = value_named(tensor);
  return value ? &axes_[*value] : nullptr;
}

const Fact* Walk::fact_named(const std::string& tensor) const {
  if (const auto value = value_named(tensor)) return &facts_[*value];
  return outer_ != nullptr ? outer_->fact_named(tensor) : nullptr;
}

const LearnedConstraint* Walk::constraint(int64_t axis) const {
  const auto found = hints.constraints.find({node_index_, axis});
  return found != hints.constraints.end() ? &found->second : nullptr;
}

Proof Walk::proof_by(const LearnedConstraint& constraint) const {
  return Proof::others_fail_at_join(
      constraint.node, describe(problem.graph().nodes[constraint.node]) + " joins it with a tensor of that size");
}

bool Walk::agrees_with_other_exports(const Candidate& candidate) const {
  return std::all_of(problem.others.begin(), problem.others.end(), [&](const Export& other) {
    const Node* counterpart = other.counterparts[node_index_];
    if (other.has_dropped(node())) {
      const Dims& before = input(0).shape;
      return candidate.shape.empty() ? candidate.name != "keep"
                                     : shape_at(candidate.shape, other.symbols) == shape_at(before, other.symbols);
    }
    if (counterpart == nullptr || counterpart->outputs.empty() || counterpart->outputs[0] == absent) return true;
    const bool same_shape =
        to_shape(other.trace.facts[counterpart->outputs[0]].shape) == shape_at(candidate.shape, other.symbols);
    return (same_shape || candidate.shape.empty()) && (!candidate.fits || candidate.fits(other, *counterpart));
  });
}

void Walk::narrow_by_exports(Decision& decision, bool has_unlisted_rival) const {
  using Likelihood = Candidate::Likelihood;
  std::vector<Candidate> fitting;
  std::ranges::copy_if(decision.candidates, std::back_inserter(fitting),
                       [this](const Candidate& candidate) { return agrees_with_other_exports(candidate); });
  if (fitting.size() == decision.candidates.size()) return;
  if (fitting.empty() || fitting[0].name != decision.candidates[0].name) decision.proof.reset();
  // The fault may lie before this node, or in the choice of its counterpart. Running the exports will show it.
  decision.is_contradicted = fitting.empty();
  if (fitting.empty()) return;
  if (std::ranges::count(fitting, Likelihood::likely, &Candidate::likelihood) == 0) {
    for (Candidate& candidate : fitting) candidate.likelihood = Likelihood::likely;
  }
  // That a rule has listed no other candidate proves nothing. The grammar must have none either.
  const bool is_sole = fitting.size() == 1 && !decision.proof;
  const auto has_rival = [&] { return takes_sizes(node()) && has_rival_formula(*this, fitting[0]); };
  if (is_sole && (fitting[0].name == "keep" || !(has_unlisted_rival || has_rival())))
    decision.proof = Proof::others_contradict_an_export();
  decision.candidates = std::move(fitting);
}

Candidate Walk::choose(std::vector<Candidate> candidates, Justification justification) {
  Decision decision{.node = node_index_,
                    .proof = std::move(justification.proof),
                    .doubt = justification.doubt,
                    .by_elimination = justification.by_elimination};
  const auto named = [](const std::vector<Candidate>& list, const std::string& wanted) {
    return std::find_if(list.begin(), list.end(),
                        [&wanted](const Candidate& candidate) { return candidate.name == wanted; });
  };
  const auto& choices = problem.options.choose;
  for (const std::string& key : {node().name, std::string("*")}) {
    const auto choice = choices.find(key);
    if (choice == choices.end()) continue;
    if (const auto candidate = named(candidates, choice->second); candidate != candidates.end()) {
      decisions.push_back(
          {.node = node_index_, .candidates = {*candidate}, .is_stated = true, .reason = "you chose it"});
      return *candidate;
    }
  }
  for (Candidate& candidate : candidates) {
    const auto same = [&candidate](const Candidate& r) {
      return r.shape == candidate.shape && r.numbers == candidate.numbers;
    };
    if (std::none_of(decision.candidates.begin(), decision.candidates.end(), same))
      decision.candidates.push_back(std::move(candidate));
  }

  narrow_by_exports(decision, justification.has_unlisted_rival);
  if (const auto hinted = hints.candidates.find(node_index_); hinted != hints.candidates.end()) {
    decision.taken =
        (named(decision.candidates, hinted->second) - decision.candidates.begin()) % decision.candidates.size();
    if (decision.taken != 0) decision.proof.reset();
  }
  decisions.push_back(std::move(decision));
  return decisions.back().candidates[decisions.back().taken];
}

void Walk::record(std::string meaning, Proof proof) {
  decisions.push_back({.node = node_index_, .candidates = {{"", std::move(meaning)}}, .proof = std::move(proof)});
}

void Walk::record_guess(std::string meaning, std::string reason) {
  decisions.push_back({.node = node_index_, .candidates = {{"", std::move(meaning)}}, .reason = std::move(reason)});
}

void Walk::record_stated(std::string meaning) {
  record_guess(std::move(meaning), "you stated it");
  decisions.back().is_stated = true;
}

void Walk::adopt_decisions(const Walk& inner, const Graph& body) {
  for (Decision decision : inner.decisions) {
    if (decision.inner == nullptr) decision.inner = &body.nodes[decision.node];
    decision.node = node_index_;
    decision.by_elimination = false;
    // The search of the body has withdrawn any proof that rested on a guess there.
    if (decision.proof) decision.proof = Proof::others_fail_at_other_sizes(decision.proof->reason());
    decisions.push_back(std::move(decision));
  }
}

const Decision* Walk::own_decision() const {
  return !decisions.empty() && decisions.back().node == node_index_ ? &decisions.back() : nullptr;
}

std::optional<Decision> Walk::withdraw_decision() {
  if (own_decision() == nullptr) return std::nullopt;
  Decision last = std::move(decisions.back());
  decisions.pop_back();
  return last;
}

void Walk::replace_input(std::size_t index, Fact fact, Axes axes) {
  replaced_[index] = {std::move(fact), std::move(axes)};
}

void Walk::set_output(std::size_t index, Axes axes) {
  has_outputs_ = true;
  const ValueId output = node().outputs[index];
  if (output == absent) return;
  facts_[output] = {problem.original.trace.facts[output].dtype, lengths_of(axes)};
  axes_[output] = std::move(axes);
}

Axes Walk::inherited_axes(const Dims& shape) const {
  Axes result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Axis* source = nullptr;
    for (std::size_t i = 0; i < node().inputs.size() && source == nullptr; ++i) {
      if (!has_input(i)) continue;
      const Axes& given = axes(i);
      // Equal constants are a coincidence, unless they are on the same axis.
      if (given.size() == shape.size() && given[axis].length == shape[axis]) source = &given[axis];
      for (const Axis& candidate : given) {
        if (source == nullptr && candidate.length == shape[axis] && !shape[axis].is_constant()) source = &candidate;
      }
    }
    result.push_back(source != nullptr ? *source : structure_of(shape[axis]));
  }
  return result;
}

std::pair<Graph, std::vector<Fact>> Walk::node_alone(const std::map<std::size_t, Fact>& replacements) const {
  Graph alone{.nodes = {node()}};
  std::vector<Fact> inputs;
  for (std::size_t i = 0; i < node().inputs.size(); ++i) {
    if (!has_input(i)) continue;
    alone.inputs.push_back(alone.nodes[0].inputs[i] = alone.add_value({}));
    inputs.push_back(replacements.contains(i) ? replacements.at(i) : input(i));
  }
  for (ValueId& output : alone.nodes[0].outputs) output = output == absent ? absent : alone.add_value({});
  return {std::move(alone), std::move(inputs)};
}

Dims Walk::shape_with(const std::map<std::size_t, Fact>& replacements) const {
  auto [alone, inputs] = node_alone(replacements);
  try {
    return Analyzer(problem.pool, true).analyze(alone, std::move(inputs)).facts[alone.nodes[0].outputs[0]].shape;
  } catch (const ModelError&) {
    return {};
  }
}

void Walk::mark_new_lengths_as_chosen() {
  for (int64_t axis = 0; axis < ssize(output_axes()); ++axis) {
    Axis& made = output_axes()[axis];
    if (!made.length.is_constant() && std::ranges::count(input(0).shape, made.length) == 0)
      made.chosen_by = {{node_index_, axis}};
  }
}

void Walk::infer() {
  auto [alone, inputs] = node_alone({});
  infer(alone, std::move(inputs));
}

void Walk::infer(const Graph& alone, std::vector<Fact> inputs) {
  has_outputs_ = true;
  // As for a subgraph, the rules are not taken for granted: this walk may be a wrong one, and the pool outlives it.
  Analysis analysis;
  try {
    analysis = Analyzer(problem.pool, true).analyze(alone, std::move(inputs));
  } catch (const ModelError& error) {
    give_up(
        fmt::format("fails once sizes are free{} {}", error.cause() == Cause::size_rule ? "," : ":", error.reason()));
  }
  for (const Rule& rule : analysis.rules) {
    if (bool only_batch = false; problem.freezes(rule, only_batch)) {
      give_up(fmt::format("needs {}", to_string(rule.alternatives[0])), "", only_batch);
    }
    if (problem.limits(rule)) limiting_nodes.insert(node_index_);
  }
  for (std::size_t i = 0; i < node().outputs.size(); ++i) {
    const ValueId output = node().outputs[i];
    if (output == absent) continue;
    facts_[output] = std::move(analysis.facts[alone.nodes[0].outputs[i]]);
    axes_[output] = inherited_axes(facts_[output].shape);
  }
}

void Walk::give_up_on_indices(std::string complaint) const {
  throw Obstacle{
      .node = node_index_, .complaint = std::move(complaint), .is_a_table = true};  // NOLINT(hicpp-exception-baseclass)
}

void Walk::give_up(std::string complaint, std::string advice, bool only_batch) const {
  throw Obstacle{node_index_, std::move(complaint), std::move(advice),
                 only_batch};  // NOLINT(hicpp-exception-baseclass)
}

}  // namespace anysize::unfreezer
