#include "tiling/sized_model.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/indexing.h"
#include "lower/view.h"
#include "ops/compose.h"
#include "ops/expand.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/transpose.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tiling/spell_out.h"

namespace anysize::tiling {
namespace {

/// A byte that a kernel reads or writes takes about as long as this many floating-point operations.
constexpr double work_per_byte = 3;

Fact with_numbers(const Fact& fact, std::span<const int64_t> symbols) {
  const Shape shape = shape_at(fact.shape, symbols);
  if (fact.constant) return Fact::of(fact.constant);
  if (!fact.elements) return {fact.dtype, to_dims(shape)};
  std::vector<Scalar> numbers;
  for (const Scalar& element : *fact.elements)
    numbers.push_back(
        std::visit([&]<class T>(const T& formula) { return Scalar(T(evaluate(formula, symbols))); }, element));
  return Fact::of(to_constant(fact.dtype, shape, numbers));
}

/// Without the nodes that the sizes alone decide, and with one more for each output.
Module at_size(const Module& source, std::span<const int64_t> symbols) {
  Module module{.graph = {.values = source.graph.values, .inputs = source.graph.inputs}};
  module.analysis.facts.resize(source.graph.values.size());
  const auto settle = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (value != absent) module.analysis.facts[value] = with_numbers(source.fact(value), symbols);
    }
  };
  settle(source.graph.inputs);
  settle(source.graph.outputs);
  std::vector<Node> copies;
  for (const ValueId output : source.graph.outputs) {
    const std::string& name = source.graph.values[output].name;
    module.graph.outputs.push_back(module.add_value(name, {source.fact(output).dtype, module.fact(output).shape}));
    copies.push_back({.type = "output",
                      .name = name,
                      .op = std::make_shared<Identity>(),
                      .inputs = {output},
                      .outputs = {module.graph.outputs.back()}});
  }
  for (const Node& node : source.graph.nodes) {
    if (is_known(node, source)) continue;
    settle(node.inputs);
    settle(node.outputs);
    module.graph.nodes.push_back(node);
    // An output is written as soon as it is computed.
    const auto is_ready = [&](const Node& copy) { return std::ranges::count(node.outputs, copy.inputs[0]) > 0; };
    std::ranges::copy_if(copies, std::back_inserter(module.graph.nodes), is_ready);
    std::erase_if(copies, is_ready);
  }
  module.graph.nodes.insert(module.graph.nodes.end(), copies.begin(), copies.end());
  spell_out(module);
  for (ValueId value = 0; value < ssize(module.graph.values); ++value)
    module.graph.values[value].constant = module.constant(value);
  std::erase_if(module.graph.nodes, [&](const Node& node) { return is_known(node, module); });
  Rewriter::remove_dead_nodes(module);
  return module;
}

/// Works out the values and the nodes, in the graph's order.
class Surveyor {
 public:
  Surveyor(SizedModel& model, const Module& source) : model_(model), source_(source) {
    for (ValueId value = 0; value < ssize(model.module.graph.values); ++value) {
      SizedValue& sized = model.values.emplace_back();
      sized.shape = sized.typical = to_shape(model.module.fact(value).shape).value();
      sized.is_cuttable.resize(sized.shape.size());
      sized.stored_order = row_major(ssize(sized.shape));
    }
    for (const ValueId output : model.module.graph.outputs) model.values[output].is_output = true;
  }

  void add_input(ValueId input, const InputSpec& spec) {
    read_formulas(input);
    SizedValue& value = model_.values[input];
    if (value.shape.size() < 3) return;
    const std::vector<AxisRole> roles = picture_roles(value.shape.size(), spec.channel_order);
    for (std::size_t axis = 0; axis < roles.size(); ++axis)
      value.is_cuttable[axis] = value.shape[axis] > 1 && (value.is_cuttable[axis] || roles[axis] != AxisRole::channels);
  }

  void add_node(const Node& node) {
    SizedNode sized{locality_of(node, model_.module)};
    for (const ValueId output : node.outputs) {
      if (output != absent) read_formulas(output);
    }
    find_cuts(node, sized);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (model_.is_data(node.inputs[i])) follow(model_.values[node.inputs[i]], sized.locality.inputs[i], sized);
    }
    sized.is_view = op_as<Reshaping>(node) != nullptr || op_as<Transpose>(node) != nullptr ||
                    op_as<Slice>(node) != nullptr || op_as<Expand>(node) != nullptr;
    sized.work = sized.is_view ? 0 : work_of(node);
    for (const ValueId output : node.outputs) {
      if (output == absent) continue;
      SizedValue& value = model_.values[output];
      value.producer = static_cast<int>(model_.nodes.size());
      value.must_be_stored = sized.is_reduction;
      // Kernels want the channels innermost.
      if (!value.is_output && !sized.is_reduction)
        std::stable_partition(value.stored_order.begin(), value.stored_order.end(),
                              [&](int64_t a) { return value.is_cuttable[a] || value.shape[a] == 1; });
    }
    model_.nodes.push_back(std::move(sized));
  }

 private:
  /// What its formulas say of a value that the source has.
  void read_formulas(ValueId id) {
    if (id >= ssize(source_.graph.values)) return;
    SizedValue& value = model_.values[id];
    for (std::size_t axis = 0; axis < value.shape.size(); ++axis) {
      const Expr length = source_.fact(id).shape[axis];
      value.typical[axis] = std::max<int64_t>(source_.typical(length), 1);
      value.is_cuttable[axis] = value.shape[axis] > 1 && !length.is_constant() && role_of(length) != AxisRole::channels;
    }
  }

  /// An axis is also cut where the one that it comes from is, which serves models of a fixed size.
  void find_cuts(const Node& node, SizedNode& sized) {
    if (node.outputs[0] == absent) return;
    Locality& locality = sized.locality;
    SizedValue& output = model_.values[node.outputs[0]];
    const int64_t rank = ssize(output.shape);
    std::vector<bool> is_cut = output.is_cuttable;
    is_cut.resize(locality.space.size());
    for (const int64_t axis : locality.sides) is_cut[axis] = true;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      for (std::size_t axis = 0; axis < locality.inputs[i].size(); ++axis) {
        const Access& access = locality.inputs[i][axis];
        const SizedValue& input = model_.values[node.inputs[i]];
        if (access.kind == Access::Kind::whole || !input.is_cuttable[axis]) continue;
        is_cut[access.output_axis] = true;
        if (access.output_axis < rank && node.outputs[0] >= ssize(source_.graph.values))
          output.typical[access.output_axis] = ceil_div(input.typical[axis] * access.block, access.stride);
      }
    }
    for (int64_t axis = 0; axis < ssize(is_cut); ++axis) {
      is_cut[axis] = is_cut[axis] && locality.space[axis] > 1;
      locality.splits[axis] = locality.splits[axis] && is_cut[axis];
      if (axis < rank) output.is_cuttable[axis] = is_cut[axis];
      sized.is_reduction |= axis >= rank && locality.splits[axis];
    }
    std::copy_if(locality.nesting.rbegin(), locality.nesting.rend(), std::back_inserter(sized.grid_axes),
                 [&](int64_t axis) { return locality.splits[axis]; });
  }

  /// Puts a node after one of its inputs.
  void follow(SizedValue& input, const std::vector<Access>& accesses, SizedNode& sized) const {
    int followed = 0;
    int read_whole = 0;
    bool is_joined = false;
    for (std::size_t axis = 0; axis < accesses.size(); ++axis) {
      const Access& access = accesses[axis];
      is_joined |= access.kind == Access::Kind::joined && sized.locality.splits[access.output_axis];
      if (input.is_cuttable[axis]) ++(access.kind == Access::Kind::whole ? read_whole : followed);
    }
    // With one axis read whole, strips still work. A Concat's tiles need only some of its inputs, and it would be a
    // waste to compute the others.
    const bool is_global = read_whole > (followed > 0 ? 1 : 0);
    sized.is_global |= is_global;
    if (input.producer < 0) return;
    const SizedNode& producer = model_.nodes[input.producer];
    input.must_be_stored |= is_global || is_joined;
    sized.level = std::max(sized.level, producer.level + (is_global || is_joined || producer.is_reduction ? 1 : 0));
  }

  double work_of(const Node& node) const {
    double bytes = 0;
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) bytes += model_.is_data(value) ? static_cast<double>(model_.bytes(value)) : 0;
    }
    const Module& module = model_.module;
    const Expr flops = node.outputs[0] == absent
                           ? 0
                           : node.op->flops(module.analysis.operands(node), module.fact(node.outputs[0]).shape);
    return static_cast<double>(flops.constant().value()) + work_per_byte * bytes;
  }

  SizedModel& model_;
  const Module& source_;
};

}  // namespace

SizedModel::SizedModel(const Module& source, std::span<const InputSpec> inputs, std::span<const int64_t> symbols)
    : module(at_size(source, symbols)) {
  Surveyor surveyor(*this, source);
  for (std::size_t i = 0; i < inputs.size(); ++i) surveyor.add_input(module.graph.inputs[i], inputs[i]);
  for (const Node& each : module.graph.nodes) surveyor.add_node(each);

  Shape order = row_major(ssize(nodes));
  std::ranges::stable_sort(order, {}, [&](int64_t index) { return nodes[index].level; });
  nodes = reordered(nodes, order);
  module.graph.nodes = reordered(module.graph.nodes, order);
  for (int index = 0; index < ssize(nodes); ++index) {
    for (const ValueId input : node(index).inputs) {
      if (input != absent) values[input].last_reader = index;
    }
    for (const ValueId output : node(index).outputs) {
      if (output != absent) values[output].producer = index;
    }
  }
}

int64_t SizedModel::bytes(ValueId value) const {
  return checked_multiply(element_count(values[value].shape), static_cast<int64_t>(size_of(dtype(value))));
}

int64_t SizedModel::bytes(ValueId value, const Box& box) const {
  auto total = static_cast<int64_t>(size_of(dtype(value)));
  for (std::size_t axis = 0; axis < values[value].shape.size(); ++axis) total *= box[axis].size();
  return total;
}

}  // namespace anysize::tiling
