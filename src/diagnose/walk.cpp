#include "diagnose/walk.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "diagnose/menders.h"
#include "graph/analyzer.h"

namespace anysize::diagnose {
namespace {

using Mender = void(Walk&);

Mender* mender_for(const std::string& type) {
  static const std::map<std::string, Mender*> menders = [] {
    std::map<std::string, Mender*> table = {
        {"Reshape", mend_reshape}, {"Flatten", mend_flatten},
        {"Squeeze", mend_squeeze}, {"Resize", mend_resize},
        {"Upsample", mend_resize}, {"AveragePool", mend_pool},
        {"MaxPool", mend_pool},    {"ConvTranspose", mend_transposed_convolution},
        {"Pad", mend_pad},         {"Slice", mend_slice},
        {"Split", mend_split},     {"Gather", mend_gather},
        {"Concat", mend_concat},   {"ScatterND", mend_scatter},
        {"Expand", mend_expand},   {"Tile", mend_expand},
    };
    for (const char* name : {"Conv", "FusedConv", "ConvInteger", "QLinearConv"}) table[name] = mend_convolution;
    for (const char* name : {"Add", "Sub",   "Mul",   "Div",        "Pow",       "Sum",         "Mean",           "Min",
                             "Max", "Where", "Equal", "Less",       "Greater",   "LessOrEqual", "GreaterOrEqual", "And",
                             "Or",  "Xor",   "Mod",   "QLinearAdd", "QLinearMul"}) {
      table[name] = mend_elementwise;
    }
    for (const char* name : {"LSTM", "GRU", "RNN"}) table[name] = mend_recurrent;
    table["Clip"] = [](Walk& walk) {
      if (walk.has_input(2) && walk.problem.subject().opset() >= 11) mend_number(walk, 2);
    };
    table["Softmax"] = doubt_attention_to_all;
    table["GatherND"] = mend_gather_nd;
    table["GatherElements"] = [](Walk& walk) { mend_lone_table(walk, 0); };
    table["GridSample"] = [](Walk& walk) { mend_lone_table(walk, 1); };
    return table;
  }();
  const auto found = menders.find(type);
  return found != menders.end() ? found->second : nullptr;
}

}  // namespace

Dims lengths_of(const Axes& axes) {
  Dims lengths;
  for (const Axis& axis : axes) lengths.push_back(axis.length);
  return lengths;
}

Walk::Walk(const Problem& given_problem, const Plan& given_plan)
    : problem(given_problem), plan(given_plan), editor(problem.subject()) {
  const Graph& graph = problem.graph();
  facts_.resize(graph.values.size());
  axes_.resize(graph.values.size());
  const auto define = [this](ValueId value, Fact fact) {
    for (const Expr length : fact.shape) axes_[value].push_back({length});
    facts_[value] = std::move(fact);
    publish(value);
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
    for (place_ = 0; place_ < ssize(graph.nodes); ++place_) {
      editor.start(node());
      replaced_.clear();
      has_outputs_ = false;
      if (const auto pool = pools.find(place_); pool != pools.end()) {
        mend_gathered_pool(*this, pool->second);
      } else if (!is_skipped[place_]) {
        visit();
      }
    }
    refuse_tables_as_outputs();
  } catch (const Obstacle& met) {
    obstacle = met;
  }
}

void Walk::visit() {
  const auto is_constant = [this](ValueId value) { return value == absent || facts_[value].constant; };
  if (!node().outputs.empty() && std::all_of(node().inputs.begin(), node().inputs.end(), is_constant) &&
      node().type != "Expand" && node().type != "Tile") {
    // Nothing here has changed, so the trace has the answer, folded already.
    for (const ValueId output : node().outputs) {
      if (output != absent)
        axes_[output] = inherited_axes((facts_[output] = problem.original.trace.facts[output]).shape);
    }
    return;
  }
  Mender* mend = mender_for(node().type);
  // Sizes that the data decides are beyond the menders, which need each length's value at the export size.
  const auto is_traced = [this](ValueId value) {
    if (value == absent) return true;
    const Shape now = shape_at(facts_[value].shape, problem.original.symbols);
    return to_shape(problem.original.trace.facts[value].shape) == now;
  };
  const auto has_traced_shape = [this](ValueId v) {
    return v == absent || to_shape(problem.original.trace.facts[v].shape);
  };
  if (problem.is_frozen && roll_up_loop(*this)) return publish(node().outputs[0]);
  if (mend != nullptr && (problem.is_frozen || is_resize(node())) && !node().outputs.empty() &&
      node().outputs[0] != absent && std::all_of(node().inputs.begin(), node().inputs.end(), is_traced) &&
      std::all_of(node().outputs.begin(), node().outputs.end(), has_traced_shape)) {
    mend(*this);
  }
  if (!has_outputs_) infer();
  for (const ValueId output : node().outputs) {
    if (output != absent) publish(output);
  }
}

void Walk::refuse_tables_as_outputs() const {
  for (const ValueId output : problem.graph().outputs) {
    if (!facts_[output].constant || facts_[output].elements) continue;
    for (const int64_t length : facts_[output].constant.shape()) {
      if (length <= 4 || known_lengths(length).empty()) continue;
      fail(
          "this model cannot be made exact at other sizes\n  output '{}' is a constant with an entry for each of {} "
          "positions\n  instead: remove that output, and compute it where it is used",
          problem.graph().values[output].name, to_string(known_lengths(length)[0]));
    }
  }
}

void Walk::publish(ValueId value) {
  editor.offer(problem.graph().values[value].name, facts_[value].shape);
  for (const Axis& axis : axes_[value]) {
    if (axis.length.is_constant() || !known_places_.emplace(axis.length.node(), known_.size()).second) continue;
    known_.push_back({axis.length, axis.factors, axis.pieces});
    known_values_.push_back(value_of(axis.length));
  }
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

Dims Walk::known_lengths(int64_t value, std::optional<Role> role) const {
  Dims lengths;
  for (std::size_t i = 0; i < known_.size(); ++i) {
    const Expr length = known_[i].length;
    if (known_values_[i] == value && problem.is_thawed(length) && (!role || problem.role_of(length) == role)) {
      lengths.push_back(length);
    }
  }
  return lengths;
}

Axis Walk::makeup_of(Expr length) const {
  const auto found = known_places_.find(length.node());
  return found != known_places_.end() ? known_[found->second] : Axis{length};
}

const Axes* Walk::axes_named(const std::string& tensor) const {
  for (ValueId value = 0; value < ssize(facts_); ++value) {
    if (problem.graph().values[value].name == tensor && problem.uses.producer(value) < place_) return &axes_[value];
  }
  return nullptr;
}

const Lesson* Walk::lesson(int64_t axis) const {
  const auto found = plan.lessons.find({place_, axis});
  return found != plan.lessons.end() ? &found->second : nullptr;
}

std::string Walk::proof_by(const Lesson& lesson) const {
  return describe(problem.graph().nodes[lesson.node]) + " joins it with a tensor of that size";
}

bool Walk::is_borne_out(const Reading& reading) const {
  return std::all_of(problem.others.begin(), problem.others.end(), [&](const Export& other) {
    const Node* twin = other.twins[place_];
    if (twin == nullptr || twin->outputs.empty() || twin->outputs[0] == absent) return true;
    const bool same_shape =
        to_shape(other.trace.facts[twin->outputs[0]].shape) == shape_at(reading.shape, other.symbols);
    return (same_shape || reading.shape.empty()) && (!reading.fits || reading.fits(other, *twin));
  });
}

Reading Walk::choose(std::vector<Reading> readings, Grounds grounds) {
  using Standing = Reading::Standing;
  Decision decision{.node = place_, .reason = std::move(grounds.proof), .by_elimination = grounds.by_elimination};
  const auto named = [](const std::vector<Reading>& list, const std::string& wanted) {
    return std::find_if(list.begin(), list.end(), [&wanted](const Reading& reading) { return reading.name == wanted; });
  };
  const auto& choices = problem.options.choose;
  for (const std::string& key : {node().name, std::string("*")}) {
    const auto choice = choices.find(key);
    if (choice == choices.end()) continue;
    if (const auto reading = named(readings, choice->second); reading != readings.end()) {
      decisions.push_back({place_, {*reading}, 0, Edit::Certainty::stated, "you chose it"});
      return *reading;
    }
  }
  for (Reading& reading : readings) {
    const auto same = [&reading](const Reading& r) { return r.shape == reading.shape && r.numbers == reading.numbers; };
    if (std::none_of(decision.readings.begin(), decision.readings.end(), same))
      decision.readings.push_back(std::move(reading));
  }

  // Where no reading fits the other exports, the fault lies before this node, and running them will show it.
  std::vector<Reading> fitting;
  std::copy_if(decision.readings.begin(), decision.readings.end(), std::back_inserter(fitting),
               [this](const Reading& reading) { return is_borne_out(reading); });
  if (!fitting.empty() && fitting.size() < decision.readings.size()) {
    const auto is_likely = [](const Reading& reading) { return reading.standing == Standing::likely; };
    if (std::none_of(fitting.begin(), fitting.end(), is_likely)) {
      for (Reading& reading : fitting) reading.standing = Standing::likely;
    }
    if (fitting.size() == 1 && decision.reason.empty())
      decision.reason = "the other exports rule out every other reading";
    decision.readings = std::move(fitting);
  }

  if (const auto planned = plan.readings.find(place_); planned != plan.readings.end()) {
    decision.taken = (named(decision.readings, planned->second) - decision.readings.begin()) % decision.readings.size();
    if (decision.taken != 0) decision.reason.clear();
  }
  if (!decision.reason.empty()) decision.certainty = Edit::Certainty::proved;
  decisions.push_back(std::move(decision));
  return decisions.back().readings[decisions.back().taken];
}

void Walk::record(std::string meaning, Edit::Certainty certainty, std::string reason) {
  decisions.push_back({place_, {{"", std::move(meaning)}}, 0, certainty, std::move(reason)});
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
      // Equal numbers are chance, unless they are in the same place.
      if (given.size() == shape.size() && given[axis].length == shape[axis]) source = &given[axis];
      for (const Axis& candidate : given) {
        if (source == nullptr && candidate.length == shape[axis] && !shape[axis].is_constant()) source = &candidate;
      }
    }
    result.push_back(source != nullptr ? *source : makeup_of(shape[axis]));
  }
  return result;
}

void Walk::infer() {
  has_outputs_ = true;
  Graph alone{.nodes = {node()}};
  std::vector<Fact> inputs;
  for (std::size_t i = 0; i < node().inputs.size(); ++i) {
    if (!has_input(i)) continue;
    alone.inputs.push_back(alone.nodes[0].inputs[i] = alone.add_value({}));
    inputs.push_back(input(i));
  }
  for (ValueId& output : alone.nodes[0].outputs) output = output == absent ? absent : alone.add_value({});

  // As for a subgraph, the rules are not taken for granted: this walk may be a wrong one, and the pool outlives it.
  Analysis analysis;
  try {
    analysis = Analyzer(problem.pool, true).analyze(alone, std::move(inputs));
  } catch (const ModelError& error) {
    const std::string message = error.what();
    give_up("fails once sizes are free" +
            message.substr(std::min(describe(node()).size(), message.size())).insert(0, ","));
  }
  for (const Rule& rule : analysis.rules) {
    if (bool only_batch = false; problem.freezes(rule, only_batch)) {
      give_up(fmt::format("needs {}", to_string(rule.alternatives[0])), "", only_batch);
    }
  }
  for (std::size_t i = 0; i < node().outputs.size(); ++i) {
    const ValueId output = node().outputs[i];
    if (output == absent) continue;
    facts_[output] = std::move(analysis.facts[alone.nodes[0].outputs[i]]);
    axes_[output] = inherited_axes(facts_[output].shape);
  }
}

void Walk::give_up(std::string complaint, std::string advice, bool only_batch) const {
  throw Obstacle{place_, std::move(complaint), std::move(advice), only_batch};  // NOLINT(hicpp-exception-baseclass)
}

}  // namespace anysize::diagnose
