#include "subgraph.h"

#include <algorithm>
#include <exception>
#include <set>

#include "onnx_writer.h"
#include "session_threads.h"

namespace anysize::provider {
namespace {

bool has_declared_shape(const Tensor& tensor, const DeclaredTensor& declared) {
  return declared.shape &&
         std::ranges::equal(*declared.shape, tensor.shape(), [](const Dimension& length, int64_t given) {
           return !std::holds_alternative<int64_t>(length) || std::get<int64_t>(length) == given;
         });
}

bool is_read_outside(const Value& value, const Group& group) {
  const auto is_inside = [&](std::size_t place) { return std::ranges::binary_search(group, place); };
  return value.is_graph_output || !std::ranges::all_of(value.consumers, is_inside);
}

}  // namespace

Subgraph::Subgraph(const Graph& graph, const Group& group, Options options)
    : options_(std::move(options)), opsets_(graph.opsets) {
  // The host's threads spin between its own nodes, and would take the cores from a second pool.
  if (group.size() < graph.nodes.size()) options_.executor = std::make_shared<SessionThreads>();
  std::set<const Value*> seen;
  // The host checks the graph's own inputs against their declarations, and nothing else.
  bool has_certain_inputs = true;
  for (const std::size_t place : group) {
    const Node& node = graph.nodes[place];
    write_node(body_, node.handle);
    for (const Value* value : node.inputs) {
      if (is_computed_in(group, *value) || !seen.insert(value).second) continue;
      if (value->source == Value::Source::constant) {
        write_weight(body_, value->declared.name, borrow_weight(value->info));
        continue;
      }
      Input& input = inputs_.emplace_back(Input{value->declared});
      if (value->source == Value::Source::overridable)
        input.weight = std::make_unique<DefaultWeight>(borrow_weight(value->info));
      has_certain_inputs = has_certain_inputs && value->source == Value::Source::graph_input && value->declared.shape;
    }
    for (const Value* value : node.outputs) {
      if (is_read_outside(*value, group)) outputs_.push_back(value->declared.name);
    }
  }
  for (const std::string& name : outputs_) write_output(body_, {name});
  compile_ahead();
  if (has_certain_inputs) std::string().swap(body_);
}

/// Where ranks are unknown, any that compile show that anysize has the nodes' attributes and types.
void Subgraph::compile_ahead() {
  std::exception_ptr first_error;
  for (const int rank : {4, 3, 2, 1, 5}) {
    Forms forms;
    for (const Input& input : inputs_)
      forms.push_back(input.weight ? as_weight : input.declared.shape ? as_declared : rank);
    try {
      engines_.emplace(forms, compile(forms));
      return;
    } catch (const Error&) {
      if (std::ranges::count(forms, rank) == 0) throw;
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

Engine Subgraph::compile(const Forms& forms) const {
  std::string inputs;
  std::set<std::string> names;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    DeclaredTensor declared = inputs_[i].declared;
    if (forms[i] == as_weight) {
      write_weight(inputs, declared.name, inputs_[i].weight->tensor());
      continue;
    }
    if (forms[i] != as_declared) declared.shape.emplace(forms[i], Dimension(""));
    write_input(inputs, declared);
    names.insert(declared.name);
  }

  // A profile is for the whole model, and may name inputs that only other nodes read.
  Options options = options_;
  if (options.profiles) {
    for (Profile& profile : *options.profiles)
      std::erase_if(profile, [&](const auto& range) { return !names.contains(range.first); });
    if (std::ranges::any_of(*options.profiles, &Profile::empty)) options.profiles.reset();
  }
  const std::string model = write_model(opsets_, body_, inputs);
  return Engine::load(std::as_bytes(std::span(model)), options);
}

Subgraph::Call Subgraph::prepare(std::span<const Tensor> tensors) {
  Forms forms;
  Named<Tensor> taken;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [declared, weight] = inputs_[i];
    if (weight && weight->equals(tensors[i])) {
      forms.push_back(as_weight);
      continue;
    }
    forms.push_back(has_declared_shape(tensors[i], declared) ? as_declared
                                                             : static_cast<int>(tensors[i].shape().size()));
    taken.emplace_back(declared.name, tensors[i]);
  }
  const std::lock_guard lock(mutex_);
  auto found = engines_.find(forms);
  if (found == engines_.end()) found = engines_.emplace(forms, compile(forms)).first;
  return {found->second, std::move(taken)};
}

}  // namespace anysize::provider
