#include "lower/lowering.h"

#include <algorithm>

#include "base/fail.h"
#include "base/indexing.h"
#include "lower/dump.h"
#include "lower/reference_kernels.h"
#include "lower/step_fusion.h"
#include "ops/concat.h"
#include "ops/resize.h"
#include "ops/window_pieces.h"
#include "passes/passes.h"

namespace anysize {
namespace {

std::string label_of(const Node& node) {
  std::string label = describe(node);
  for (const std::string& type : node.absorbed) label += " + " + type;
  return label;
}

/// `views` is by value. Of the values that cover a whole buffer, the first to be made names it.
void name_buffers(const Graph& graph, const std::vector<std::vector<View>>& views, std::vector<Buffer>& buffers) {
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (output == absent) continue;
      for (const View& view : views[output]) {
        if (view.buffer < 0 || !buffers[view.buffer].node.empty() || buffers[view.buffer].shape != view.shape) continue;
        buffers[view.buffer].value = graph.values[output].name;
        buffers[view.buffer].node = describe(node);
      }
    }
  }
}

void run_passes(const std::vector<Pass>& passes, Module& module, Dump& dump) {
  for (const Pass& pass : passes) {
    pass.run(module);
    dump.write(pass.name, module);
  }
}

}  // namespace

std::shared_ptr<const LoweredGraph> lower_module(Module module, const Backend& backend) {
  Dump dump;
  optimize(module, backend, dump);
  return lower_optimized(std::move(module), backend, dump);
}

void optimize(Module& module, const Backend& backend, Dump& dump) {
  dump.write("analyze", module);
  fold(module);
  dump.write("fold", module);
  run_passes(backend.passes(), module, dump);
}

std::shared_ptr<const LoweredGraph> lower_optimized(Module module, const Backend& backend, Dump& dump) {
  run_passes(backend.last_passes(), module, dump);
  auto lowered = std::make_shared<LoweredGraph>(Lowering(module, backend).build());
  dump.write("lower", *lowered);
  fuse_steps(*lowered, backend, module.typical);
  dump.write("plan", *lowered);
  return lowered;
}

Lowering::Lowering(Module& module, const Backend& backend)
    : module_(module),
      backend_(backend),
      uses_(module.graph),
      copy_kernels_{backend.host().copy_kernel(), backend.copy_kernel()},
      views_(module.graph.values.size()) {}

LoweredGraph Lowering::build() {
  lowered_.stages.emplace_back();
  lowered_.input_symbols = module_.analysis.input_symbols;
  for (const ValueId input : module_.graph.inputs) {
    const Fact& known = fact(input);
    place_ = place_for_input(known);
    const BufferId buffer = known.is_known() ? -1 : add_buffer({Buffer::Kind::input, known.dtype});
    lowered_.inputs.push_back(View::dense(buffer, known.dtype, known.shape, row_major(known.rank())));
    if (buffer >= 0) define(input, lowered_.inputs.back());
  }
  const std::vector<Node>& nodes = module_.graph.nodes;
  for (int index = 0; index < ssize(nodes); ++index) {
    stage_end_ = std::max(stage_end_, index);
    while (stage_end_ < ssize(nodes) && module_.analysis.of(nodes[stage_end_]) == nullptr) ++stage_end_;
    node_ = &nodes[index];
    lower(*node_);
    release_spent_constants(*node_, index);
  }
  node_ = nullptr;
  for (const ValueId output : module_.graph.outputs) hand_over(output);
  distribute_rules();
  name_buffers(module_.graph, views_, lowered_.buffers);
  return std::move(lowered_);
}

void Lowering::lower(const Node& node) {
  place_ = Place::host;
  if (const NodeAnalysis* analysis = module_.analysis.of(node)) return lower_binding_point(node, *analysis);
  if (is_known(node, module_) || (backend_.device() != nullptr && lower_on_device(node))) return;
  place_ = Place::host;
  if (!backend_.host().lower(node, *this) && !lower_rearrangement(node, *this)) lower_to_reference(node);
}

std::vector<View> Lowering::dense_inputs(const Node& node) {
  std::vector<View> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(input == absent ? View() : dense(input));
  return inputs;
}

void Lowering::lower_to_reference(const Node& node) {
  Step step{make_reference_kernel(node), dense_inputs(node), {}, formulas_of_pieces(*node.op)};
  for (const ValueId output : node.outputs) {
    step.outputs.push_back(output == absent ? View() : allocate_dense(output, row_major(fact(output).rank())));
  }
  emit(std::move(step));
}

void Lowering::lower_binding_point(const Node& node, const NodeAnalysis& analysis) {
  BindingPoint point{node, dense_inputs(node), {}, analysis.binds, {}};
  const auto subgraphs = node.op->subgraphs();
  for (std::size_t i = 0; i < subgraphs.size(); ++i) {
    const SubgraphAnalysis& sub = analysis.subgraphs[i];
    point.subgraphs.push_back(
        {sub.analysis ? lower_module({*subgraphs[i], *sub.analysis, module_.typical}, backend_) : nullptr, sub.broken});
    if (const auto& inner = point.subgraphs.back().lowered)
      lowered_.fallbacks.insert(lowered_.fallbacks.end(), inner->fallbacks.begin(), inner->fallbacks.end());
  }
  const bool does_work = subgraphs.empty() && op_as<ResizeLengths>(node) == nullptr;
  if (backend_.device() != nullptr && does_work) lowered_.fallbacks.push_back(describe(node));
  for (const ValueId output : node.outputs) {
    View& result = point.outputs.emplace_back();
    if (output == absent) continue;
    const Fact& known = fact(output);
    result = View::dense(add_buffer({.kind = Buffer::Kind::result, .dtype = known.dtype, .shape = known.shape}),
                         known.dtype, known.shape, row_major(known.rank()));
    define(output, result);
  }
  for (const int symbol : analysis.binds) symbol_stages_[symbol] = static_cast<int>(lowered_.stages.size());
  lowered_.stages.back().binding_point = std::move(point);
  lowered_.stages.emplace_back();
}

void Lowering::hand_over(ValueId output) {
  const Order order = row_major(fact(output).rank());
  place_ = lies_on_device(output) ? Place::device : Place::host;
  View result = exact(output, order);
  // An arena buffer that holds just this value becomes the output, so that its producer writes there.
  const Buffer& buffer = lowered_.buffers[result.buffer];
  const bool is_sized_in_time = std::all_of(result.shape.begin(), result.shape.end(),
                                            [&](Expr length) { return stage_of(symbols_in(length)) <= buffer.stage; });
  if (buffer.kind != Buffer::Kind::arena || result.offset != 0 || buffer.size != product(result.shape) ||
      !is_sized_in_time) {
    const View own = temporary(result.dtype, result.shape, order);
    copy(result, own);
    result = own;
  }
  lowered_.buffers[result.buffer].kind = Buffer::Kind::output;
  lowered_.buffers[result.buffer].value = module_.graph.values[output].name;
  lowered_.outputs.push_back(result);
}

void Lowering::release_spent_constants(const Node& node, int index) {
  for (const ValueId input : node.inputs) {
    if (input != absent && uses_.consumers(input).back() == index && !uses_.is_output(input))
      module_.release_constant(input);
  }
}

int Lowering::stage_of(const std::vector<int>& symbols) const {
  int stage = 0;
  for (const int symbol : symbols) {
    if (const auto later = symbol_stages_.find(symbol); later != symbol_stages_.end())
      stage = std::max(stage, later->second);
  }
  return stage;
}

void Lowering::distribute_rules() {
  for (const Rule& rule : module_.analysis.rules) lowered_.stages[stage_of(symbols_in(rule))].rules.add(rule);
}

Order Lowering::order_of(const View& view) const {
  // An axis that does not step through memory could lie anywhere. Outermost is where it does no harm.
  std::vector<int64_t> reach;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    const int64_t stride = typical(view.strides[axis]);
    reach.push_back(view.shape[axis] == 1 || stride == 0 ? Interval::highest : std::abs(stride));
  }
  Order order = row_major(view.rank());
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return reach[a] > reach[b]; });
  return order;
}

BufferId Lowering::add_buffer(Buffer buffer) {
  buffer.stage = static_cast<int>(lowered_.stages.size() - 1);
  buffer.place = place_;
  lowered_.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(lowered_.buffers.size() - 1);
}

View Lowering::temporary(DType dtype, Dims shape, const Order& order) {
  const BufferId buffer = add_buffer({.dtype = dtype, .size = product(shape), .shape = shape});
  return View::dense(buffer, dtype, std::move(shape), order);
}

View Lowering::constant(const Tensor& tensor) {
  const Tensor placed = place_ == Place::device ? backend_.device()->upload(tensor) : tensor;
  const BufferId buffer = add_buffer({.kind = Buffer::Kind::constant, .dtype = tensor.dtype(), .constant = placed});
  return View::dense(buffer, tensor.dtype(), to_dims(tensor.shape()), row_major(ssize(tensor.shape())));
}

View Lowering::view(ValueId value) {
  for (const View& candidate : views_[value]) {
    if (is_here(candidate)) return candidate;
  }
  const Fact& known = fact(value);
  if (known.constant) {
    define(value, constant(known.constant));
  } else if (known.elements && place_ == Place::host) {
    const BufferId buffer =
        add_buffer({.kind = Buffer::Kind::sizes, .dtype = known.dtype, .elements = *known.elements});
    define(value, View::dense(buffer, known.dtype, known.shape, row_major(known.rank())));
  } else {
    ensure(is_defined(value) || known.elements, "a value is read before it was lowered");
    fetch(value);
  }
  return views_[value].back();
}

View Lowering::dense(ValueId value, const Order& order) {
  const View source = view(value);
  for (const View& candidate : views_[value]) {
    if (!is_here(candidate) || !candidate.is_dense(order)) continue;
    View plain = View::dense(candidate.buffer, candidate.dtype, candidate.shape, order);
    plain.offset = candidate.offset;
    return plain;
  }
  if (const Tensor& weights = fact(value).constant) {
    Tensor moved(weights.dtype(), weights.shape());
    View result = View::dense(-1, source.dtype, source.shape, order);
    copy_box(weights.shape(), size_of(weights.dtype()), weights.data(), dense_strides(weights.shape()), moved.data(),
             to_shape(result.strides).value());
    result.buffer = constant(moved).buffer;
    define(value, result);
  } else {
    define(value, temporary(source.dtype, source.shape, order));
    copy(source, views_[value].back());
  }
  return views_[value].back();
}

View Lowering::contiguous(ValueId value, const Order& order) {
  if (order.empty()) return view(value);
  view(value);
  for (const View& candidate : views_[value]) {
    if (is_here(candidate) && candidate.is_contiguous_along(order.back())) return candidate;
  }
  return dense(value, order);
}

View Lowering::allocate_dense(ValueId value, const Order& order) {
  define(value, temporary(stored_type(value), fact(value).shape, order));
  return views_[value].back();
}

View Lowering::allocate(ValueId value, const Order& order) {
  const auto part = place_in_concat(value, order);
  if (!part) return allocate_dense(value, order);
  define(value, *part);
  return *part;
}

std::optional<View> Lowering::place_in_concat(ValueId value, const Order& order) {
  // A Concat may lie in another, and this goes down one level of the stack for each.
  constexpr int deepest_concat = 128;
  if (uses_.is_output(value) || concat_depth_ == deepest_concat) return std::nullopt;
  for (const int consumer : uses_.consumers(value)) {
    const Node& node = module_.graph.nodes[consumer];
    const auto* concat = op_as<Concat>(node);
    if (concat == nullptr) continue;
    // All of its sizes must be known, and its rules tested, by now.
    if (consumer > stage_end_) continue;

    const ValueId whole = node.outputs[0];
    // With a device at hand, a Concat is begun only there, since the host cannot know where its other inputs will lie.
    if (backend_.device() != nullptr && place_ == Place::host) return std::nullopt;
    ++concat_depth_;
    View part = is_defined(whole) ? view(whole) : allocate(whole, order);
    --concat_depth_;
    if (!part.is_contiguous_along(order.back()) || part.dtype != stored_type(value)) continue;
    const int64_t axis = normalize_axis(concat->axis, part.rank());
    part = part.sliced(axis, start_in_concat(node, axis, value), fact(value).shape[axis]);
    part.shape = fact(value).shape;
    return part;
  }
  return std::nullopt;
}

Expr Lowering::start_in_concat(const Node& concat, int64_t axis, ValueId value) {
  if (!starts_in_concats_.contains({concat.outputs[0], value})) {
    Expr start = 0;
    for (const ValueId input : concat.inputs) {
      starts_in_concats_.try_emplace({concat.outputs[0], input}, start);
      start += fact(input).shape[axis];
    }
  }
  return starts_in_concats_.at({concat.outputs[0], value});
}

void Lowering::emit(Step step) {
  if (step.label.empty()) {
    step.label = label_of(*node_);
    if (node_->outputs[0] != absent)
      step.flops = node_->op->flops(module_.analysis.operands(*node_), fact(node_->outputs[0]).shape);
  }
  step.place = place_;
  lowered_.stages.back().steps.push_back(std::move(step));
}

void Lowering::copy(const View& from, const View& to) { emit_move(copy_kernels_[static_cast<int>(place_)], from, to); }

void Lowering::emit_move(std::shared_ptr<const Kernel> kernel, const View& from, const View& to) {
  emit({std::move(kernel), {from}, {to}, {}, node_ != nullptr ? "for " + describe(*node_) : "for an output"});
}

}  // namespace anysize
