#include "unfreeze/solver/problem.h"

#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "base/text.h"
#include "graph/inputs.h"
#include "shape/working_sizes.h"
#include "unfreeze/traced_size.h"

namespace anysize::unfreezer {
namespace {

/// What `UnfreezeOptions::axes` calls it.
std::string word_for(AxisRole role) { return role == AxisRole::batch ? "batch" : std::string(noun_of(role)); }

/// The values of the file's free axes at the shapes that the user says it was traced at.
Shape stated_symbols(const Graph& graph, const std::vector<Fact>& inputs, const WorkingSizes& sizes,
                     std::map<std::string, Shape> stated) {
  if (const auto unnamed = stated.extract(""); unnamed && !inputs.empty())
    stated.emplace(graph.values[graph.inputs[0]].name, unnamed.mapped());
  Shape symbols = sizes.example().value();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph.values[graph.inputs[i]].name;
    const Dims& shape = inputs[i].shape;
    const auto given = stated.extract(name);
    if (!given && to_shape(shape)) continue;
    if (!given) fail<Error>("the export size lacks input '{}', which is {}", name, to_string(shape));
    const Shape& lengths = given.mapped();
    for (std::size_t axis = 0; axis < std::min(shape.size(), lengths.size()); ++axis) {
      if (!shape[axis].is_constant())
        symbols[symbols_in(shape[axis])[0]] = std::clamp<int64_t>(lengths[axis], 1, longest_image_side);
    }
    if (shape_at(shape, symbols) != lengths)
      fail<Error>("input '{}' is {}, so it cannot have been exported at {}", name, to_string(shape),
                  describe_shape(lengths));
  }
  if (!stated.empty())
    fail<Error>("the export size names input '{}', which the model does not have", stated.begin()->first);
  if (const Rule* rule = sizes.broken(symbols))
    fail<Error>("the model cannot have been exported at that size: {}", explain(*rule, symbols));
  return symbols;
}

/// The shapes that a file was made for. `was_free` gets, for each axis, whether it really works at other lengths.
std::vector<Shape> export_shapes(const Graph& graph, const std::map<std::string, Shape>& stated,
                                 std::vector<std::vector<bool>>& was_free) {
  SizePool pool;
  const std::vector<Fact> inputs = input_facts(graph, pool);
  const std::size_t symbol_count = pool.symbols().size();
  const Analysis analysis = analyze(graph, inputs, pool);
  const WorkingSizes sizes(analysis.rules, pool, symbol_count);
  if (!sizes.example()) fail("the model works at no input size, so the size that it was exported at is unknown");
  std::optional<Shape> traced_at;
  if (!stated.empty()) {
    traced_at = stated_symbols(graph, inputs, sizes, stated);
  } else if (const auto found = find_traced_size(graph, analysis, pool, sizes)) {
    traced_at = found->symbols;
  }
  std::vector<Shape> shapes;
  for (const Fact& input : inputs) {
    shapes.push_back(shape_at(input.shape, traced_at ? *traced_at : *sizes.example()));
    std::vector<bool>& axes = was_free.emplace_back();
    for (const Expr length : input.shape) {
      axes.push_back(!length.is_constant() && !sizes.is_pinned(symbols_in(length)[0]) &&
                     !(traced_at && depends_on_side(length, pool)));
    }
  }
  return shapes;
}

/// The roles that can be freed by name. Every other axis is `other`.
std::vector<AxisRole> roles_to_free(const Graph& graph, const Uses& uses, std::size_t input, const Shape& shape) {
  std::vector<AxisRole> roles(shape.size(), AxisRole::other);
  const bool is_bare_picture = shape.size() == 3 && graph.inputs.size() == 1 && (shape[0] == 3 || shape[2] == 3);
  if (shape.size() >= 4 || is_bare_picture) {
    const std::vector<std::optional<int64_t>> lengths(shape.begin(), shape.end());
    roles = picture_roles(shape.size(), channel_order_of(graph, uses, graph.inputs[input], lengths));
    std::ranges::replace_if(roles, std::not_fn(is_height_or_width), AxisRole::other);
  }
  if (shape.size() >= 2 && !is_bare_picture) roles[0] = AxisRole::batch;
  return roles;
}

/// Whether an axis that has no name in `UnfreezeOptions::axes` runs along a sequence or a depth, and not over channels.
bool is_sequence_or_depth(const Graph& graph, const Uses& uses, std::size_t input, const Shape& shape,
                          std::size_t axis) {
  if (shape.size() < 4) return axis + 1 < shape.size() && !(axis == 0 && shape[0] == 3);
  const std::vector<std::optional<int64_t>> lengths(shape.begin(), shape.end());
  return picture_roles(shape.size(), channel_order_of(graph, uses, graph.inputs[input], lengths))[axis] ==
         AxisRole::depth;
}

/// Nodes are matched by their place among those of their type, or by name where a loop has changed that count.
std::vector<const Node*> find_counterparts(const Graph& graph, const Graph& other) {
  std::map<std::string, std::vector<const Node*>> own;
  std::map<std::string, std::vector<const Node*>> theirs;
  for (const Node& node : graph.nodes) own[node.type].push_back(&node);
  for (const Node& node : other.nodes) theirs[node.type].push_back(&node);
  std::vector<const Node*> counterparts(graph.nodes.size());
  for (const auto& [type, nodes] : own) {
    const std::vector<const Node*>& candidates = theirs[type];
    std::map<std::string, const Node*> named;
    for (const Node* node : candidates) named[node->name] = node;
    const bool same_count = candidates.size() == nodes.size();
    const bool same_names =
        std::all_of(nodes.begin(), nodes.end(), [&](const Node* n) { return named.contains(n->name); });
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      // A name such as /stem/Conv stays the same when other nodes are added. One such as Conv_12 does not.
      const bool by_name = same_count ? same_names : nodes[i]->name.rfind('/') + 1 > 1;
      counterparts[nodes[i] - graph.nodes.data()] = by_name      ? named[nodes[i]->name]
                                                    : same_count ? candidates[i]
                                                                 : nullptr;
    }
  }
  return counterparts;
}

bool holds_at(const Rule& rule, const Shape& symbols) {
  const auto is_true = [&symbols](Expr condition) { return evaluate(condition, symbols) == 1; };
  return !is_true(rule.guard) || std::ranges::any_of(rule.alternatives, is_true);
}

Export body_of(const Export& file, const Node& node, std::size_t body) {
  return {std::make_shared<const Subject>(*file.subject, node, body), file.shapes, *trace_of_body(file, node, body),
          file.symbols};
}

}  // namespace

bool Export::has_dropped(const Node& node) const {
  return node.type == "Pad" && std::ranges::count(subject->graph.nodes, node.type, &Node::type) == 0;
}

const Analysis* trace_of_body(const Export& file, const Node& node, std::size_t body) {
  const NodeAnalysis* known = file.trace.of(node);
  return known != nullptr && body < known->subgraphs.size() ? known->subgraphs[body].analysis.get() : nullptr;
}

std::vector<std::string> sides_that_work(const Graph& graph) {
  std::vector<std::vector<bool>> was_free;
  export_shapes(graph, {}, was_free);
  std::vector<std::string> sides;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value& input = graph.values[graph.inputs[i]];
    for (std::size_t axis = 1; axis < was_free[i].size(); ++axis) {
      if (input.declared_shape.value()[axis].length) continue;
      if (!was_free[i][axis]) return {};
      if (was_free[i].size() > 2) sides.push_back(fmt::format("{}:{}", input.name, axis));
    }
  }
  return sides;
}

Problem::Problem(std::shared_ptr<const Subject> subject,
                 const std::vector<std::shared_ptr<const Subject>>& other_subjects,
                 const UnfreezeOptions& unfreeze_options, bool keep_batch)
    : own_pool_(std::make_unique<SizePool>()),
      options(unfreeze_options),
      pool(*own_pool_),
      original{std::move(subject)},
      uses(graph()) {
  std::vector<std::vector<bool>> was_free;
  original.shapes = export_shapes(graph(), options.exported_at, was_free);
  free_axes(was_free, keep_batch);
  original.trace = analyze(graph(), facts_at(graph(), original.shapes), pool);
  for (const auto& other : other_subjects) others.push_back(compare_with(other));

  probes_.assign(3, original.symbols);
  batch_probe_ = original.symbols;
  for (std::size_t symbol = 0; symbol < roles.size(); ++symbol) {
    const int64_t length = original.symbols[symbol];
    const int64_t factor = roles[symbol] == AxisRole::width ? 3 : 2;
    if (roles[symbol] == AxisRole::batch) {
      batch_probe_[symbol] = length + 2;
    } else if (frozen[symbol]) {
      probes_[0][symbol] = factor * length;
      probes_[1][symbol] = factor * (length - 1) + 1 + (length == 1 ? factor : 0);
      probes_[2][symbol] = length + factor * 384;
    }
  }
  // The steps give sides with many remainders, and make each side the longer in turn.
  constexpr int64_t rounds = 64;
  for (int64_t round = 1; round <= rounds; ++round) {
    Shape& symbols = spread_.emplace_back(original.symbols);
    for (int64_t symbol = 0; symbol < ssize(symbols); ++symbol)
      symbols[symbol] += round * ((round + symbol) % 2 == 0 ? 1 : 37) + round / 2 * symbol;
  }
}

Problem::Problem(const Problem& outer, int node, std::size_t body, std::vector<Fact> body_inputs)
    : options(outer.options),
      pool(outer.pool),
      original(body_of(outer.original, outer.graph().nodes[node], body)),
      uses(graph()),
      inputs(std::move(body_inputs)),
      roles(outer.roles),
      frozen(outer.frozen),
      is_frozen(outer.is_frozen),
      outer_(&outer),
      spread_(outer.spread_),
      probes_(outer.probes_),
      batch_probe_(outer.batch_probe_) {
  for (const Export& other : outer.others) {
    const Node* counterpart = other.counterparts[node];
    if (counterpart == nullptr || trace_of_body(other, *counterpart, body) == nullptr) continue;
    Export& theirs = others.emplace_back(body_of(other, *counterpart, body));
    theirs.counterparts = find_counterparts(graph(), theirs.subject->graph);
  }
}

void Problem::free_axes(const std::vector<std::vector<bool>>& was_free, bool keep_batch) {
  std::vector<std::string> unmatched = options.axes;
  const auto is_asked = [&](const std::string& word) {
    std::erase(unmatched, word);
    return std::find(options.axes.begin(), options.axes.end(), word) != options.axes.end();
  };
  inputs = facts_at(graph(), original.shapes);
  std::map<std::pair<AxisRole, int64_t>, Expr> made;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = graph().values[graph().inputs[i]];
    const Shape& shape = original.shapes[i];
    const std::vector<AxisRole> axis_roles = roles_to_free(graph(), uses, i, shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      AxisRole role = axis_roles[axis];
      bool wanted = is_asked(fmt::format("{}:{}", input.name, axis));
      // The file declares the axis free, and a constant inside holds it.
      const bool is_pinned = !input.declared_shape.value()[axis].length && !was_free[i][axis];
      // PyTorch's sequences are [L, N, C], so there the first axis may be no batch.
      if (role == AxisRole::batch && shape.size() == 3 && shape[0] > 1 && (wanted || is_pinned) &&
          !made.contains({role, shape[0]}))
        role = AxisRole::other;
      if (role == AxisRole::other && is_pinned && options.axes.empty())
        wanted = is_sequence_or_depth(graph(), uses, i, shape, axis);
      if (role != AxisRole::other && is_asked(word_for(role))) wanted = true;
      if (role != AxisRole::other && options.axes.empty()) {
        wanted = role != AxisRole::batch ||
                 (!keep_batch && (shape.size() >= 4 || is_pinned || made.contains({role, shape[axis]})));
      }
      if (!wanted && !was_free[i][axis]) continue;
      const auto [place, is_new] = made.try_emplace({role, shape[axis]});
      if (is_new || role == AxisRole::other) {
        place->second = pool.add_symbol({std::string(letter_of(role)), role, {1, longest_image_side}});
        roles.push_back(role);
        frozen.push_back(false);
        original.symbols.push_back(shape[axis]);
      }
      inputs[i].shape[axis] = place->second;
      if (!was_free[i][axis]) is_frozen = frozen[symbols_in(place->second)[0]] = true;
    }
  }
  if (!unmatched.empty()) {
    fail<Error>(
        "the model has no axis '{}' to free. An axis is batch, height, width, or an input and a number, as in {}:2",
        unmatched[0], inputs.empty() ? "input" : graph().values[graph().inputs[0]].name);
  }
}

Export Problem::compare_with(std::shared_ptr<const Subject> subject) {
  Export other{std::move(subject)};
  const Graph& theirs = other.subject->graph;
  std::vector<std::vector<bool>> was_free;
  other.shapes = export_shapes(theirs, {}, was_free);
  if (other.shapes.size() != inputs.size() || theirs.outputs.size() != graph().outputs.size()) {
    fail("the other export is not the same model: it has {} inputs and {} outputs, not {} and {}", other.shapes.size(),
         theirs.outputs.size(), inputs.size(), graph().outputs.size());
  }
  other.symbols = original.symbols;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Dims& shape = inputs[i].shape;
    for (std::size_t axis = 0; axis < std::min(shape.size(), other.shapes[i].size()); ++axis) {
      if (!shape[axis].is_constant()) other.symbols[symbols_in(shape[axis])[0]] = other.shapes[i][axis];
    }
    if (shape_at(shape, other.symbols) != other.shapes[i]) {
      fail("the other export takes {}, which is not of the form {}: it differs in an axis that is not being freed",
           describe_shape(other.shapes[i]), to_string(shape));
    }
  }
  other.trace = analyze(theirs, facts_at(theirs, other.shapes), pool);
  other.counterparts = find_counterparts(graph(), theirs);
  return other;
}

std::vector<Shape> Problem::shapes_at(const Shape& symbols) const {
  std::vector<Shape> shapes;
  for (const Fact& input : inputs) shapes.push_back(shape_at(input.shape, symbols));
  return shapes;
}

bool Problem::is_freed(Expr length) const {
  const std::vector<int> symbols = symbols_in(length);
  if (symbols.empty() || symbols.back() >= ssize(roles)) return false;
  return std::any_of(symbols.begin(), symbols.end(),
                     [this](int s) { return frozen[s] && roles[s] != AxisRole::batch; });
}

bool Problem::grow_alike(Expr a, Expr b) const {
  const auto agree = [&](const Shape& symbols) { return evaluate(a, symbols) == evaluate(b, symbols); };
  return a == b || (agree(batch_probe_) && std::any_of(probes_.begin(), probes_.end(), agree));
}

bool Problem::differ_somewhere(Expr a, Expr b) const {
  return a != b && std::ranges::any_of(spread_, [&](const Shape& at) { return evaluate(a, at) != evaluate(b, at); });
}

bool Problem::has_export_size() const {
  for (std::size_t symbol = 0; symbol < roles.size(); ++symbol) {
    if (frozen[symbol] && roles[symbol] != AxisRole::batch) return true;
  }
  return false;
}

std::optional<Expr> Problem::side(AxisRole role) const {
  if (outer_ != nullptr) return outer_->side(role);
  for (const Fact& input : inputs) {
    for (const Expr length : input.shape) {
      if (role_of(length) == role && !length.is_constant()) return length;
    }
  }
  return std::nullopt;
}

bool Problem::freezes(const Rule& rule, bool& only_batch) const {
  const std::vector<int> symbols = symbols_in(rule);
  if (!symbols.empty() && symbols.back() >= ssize(roles)) return false;
  const auto holds = [&rule](const Shape& at) { return holds_at(rule, at); };
  only_batch = std::any_of(probes_.begin(), probes_.end(), holds) && holds(original.symbols);
  return !only_batch || !holds(batch_probe_);
}

bool Problem::limits(const Rule& rule) const {
  constexpr std::size_t sizes_tried = 8;
  const std::vector<int> symbols = symbols_in(rule);
  if (symbols.empty() || symbols.back() >= ssize(roles)) return false;
  return !std::ranges::all_of(std::span(spread_).first(sizes_tried),
                              [&rule](const Shape& at) { return holds_at(rule, at); });
}

bool Problem::depends_on(int later, int earlier) const {
  std::vector<bool>& reached = descendants_[earlier];
  if (reached.empty()) {
    reached.resize(graph().nodes.size());
    reached[earlier] = true;
    for (int node = earlier; node < ssize(reached); ++node) {
      for (const ValueId output : graph().nodes[node].outputs) {
        if (output == absent || !reached[node]) continue;
        for (const int reader : uses.consumers(output)) reached[reader] = true;
      }
    }
  }
  return later >= 0 && reached[later];
}

}  // namespace anysize::unfreezer
