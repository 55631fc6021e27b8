// Elementwise work in plain loops. That on masks and label maps (comparisons, logic, Where, integer arithmetic and
// their casts) is bound by memory, and the compiler vectorises it. Angles and powers are too long to join a fused step.
// The C library keeps whole powers exact.
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "cpu/lower.h"
#include "lower/recipes/loop_nest.h"
#include "ops/cast.h"

namespace anysize::cpu {
namespace {

constexpr std::size_t most_inputs = 3;
using ElementNest = LoopNest<most_inputs + 1>;
using Inputs = std::array<const void*, most_inputs>;
/// Over `count` adjacent elements of each operand.
using Loop = void (*)(const Kernels& simd, const Inputs& inputs, void* output, int64_t count);
/// A boolean. One that a caller gives may be any byte.
using Flag = std::uint8_t;

template <class Out, class... In, class Apply>
Loop loop_of(Apply /*apply*/) {
  return [](const Kernels& /*simd*/, const Inputs& given, void* output, int64_t count) {
    [=]<std::size_t... I>(Inputs inputs, std::index_sequence<I...>) {
      for (int64_t i = 0; i < count; ++i)
        static_cast<Out*>(output)[i] = static_cast<Out>(Apply()(static_cast<const In*>(inputs[I])[i]...));
    }
    (given, std::index_sequence_for<In...>());
  };
}

/// `make(T())` for the types that masks and labels come in, and null for the others.
template <class Make>
Loop with_type(DType dtype, Make make) {
  switch (dtype) {
    case DType::float32: return make(float());
    case DType::int64: return make(int64_t());
    case DType::int32: return make(std::int32_t());
    case DType::uint8: return make(std::uint8_t());
    default: return nullptr;
  }
}

template <class T>
Loop loop_on_numbers(Function function) {
  switch (function) {
    case Function::equal: return loop_of<Flag, T, T>(std::equal_to());
    case Function::greater: return loop_of<Flag, T, T>(std::greater());
    case Function::greater_equal: return loop_of<Flag, T, T>(std::greater_equal());
    case Function::less: return loop_of<Flag, T, T>(std::less());
    case Function::less_equal: return loop_of<Flag, T, T>(std::less_equal());
    case Function::where: return loop_of<T, Flag, T, T>([](Flag holds, T a, T b) { return holds != 0 ? a : b; });
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    // Integers wrap, which in C++ only unsigned ones may.
    using Bits = std::make_unsigned_t<T>;
    if (function == Function::add) return loop_of<Bits, Bits, Bits>(std::plus());
    if (function == Function::subtract) return loop_of<Bits, Bits, Bits>(std::minus());
    if (function == Function::multiply) return loop_of<Bits, Bits, Bits>(std::multiplies());
  }
  return nullptr;
}

Loop loop_on_flags(Function function) {
  switch (function) {
    case Function::logical_not: return loop_of<Flag, Flag>(std::logical_not());
    case Function::logical_and: return loop_of<Flag, Flag, Flag>([](Flag a, Flag b) { return std::min(a, b) != 0; });
    case Function::logical_or: return loop_of<Flag, Flag, Flag>([](Flag a, Flag b) { return (a | b) != 0; });
    case Function::logical_xor: return loop_of<Flag, Flag, Flag>([](Flag a, Flag b) { return (a != 0) != (b != 0); });
    default: return nullptr;
  }
}

template <auto Kernels::*Compute>
void vector_loop(const Kernels& simd, const Inputs& inputs, void* output, int64_t count) {
  (simd.*Compute)(static_cast<const float*>(inputs[0]), static_cast<float*>(output), count);
}

Loop library_loop(Function function) {
  switch (function) {
    case Function::atan: return loop_of<float, float>([](float x) { return std::atan(x); });
    case Function::cos: return vector_loop<&Kernels::cosines>;
    case Function::sin: return vector_loop<&Kernels::sines>;
    case Function::tan: return loop_of<float, float>([](float x) { return std::tan(x); });
    case Function::pow: return loop_of<float, float, float>([](float x, float y) { return std::pow(x, y); });
    default: return nullptr;
  }
}

struct LoopKind {
  const char* name;
  /// For one element.
  double cycles;
};

Loop cast_loop(DType from, DType to) {
  const auto is_true = [](auto x) { return x != 0; };
  if (from == DType::boolean) return with_type(to, [&]<class To>(To) { return loop_of<To, Flag>(is_true); });
  return with_type(from, [&]<class From>(From) -> Loop {
    if (to == DType::boolean) return loop_of<Flag, From>(is_true);
    // A float that is out of an integer's range needs the reference kernel's care.
    if constexpr (std::is_integral_v<From>)
      return with_type(to, []<class To>(To) { return loop_of<To, From>(std::identity()); });
    return nullptr;
  });
}

/// The inputs are broadcast to the output, which is dense.
class LoopKernel final : public Kernel {
 public:
  LoopKernel(const Machine& machine, Loop loop, LoopKind kind) : machine_(machine), loop_(loop), kind_(kind) {}

  std::string name() const override { return kind_.name; }

  void run(const Launch& launch) const override {
    const ElementNest nest(launch.outputs[0], launch.inputs);
    machine_.split(
        nest.trips(0), static_cast<double>(nest.trips(0)) * kind_.cycles, [&](Range elements, int /*thread*/) {
          // For the inputs whose elements are not adjacent.
          std::array<std::array<std::uint64_t, block_length>, most_inputs> blocks;
          elements.for_each_line(nest[0].length, [&](int64_t line, Range mine) {
            const ElementNest::Strides offsets = nest.offsets(1, line);
            for (int64_t first = mine.begin; first < mine.end; first += block_length) {
              const int64_t count = std::min(block_length, mine.end - first);
              const auto start = [&](const Array& array, std::size_t i) {
                return array.as<std::byte>() +
                       (offsets[i] + first * nest[0].strides[i]) * static_cast<int64_t>(size_of(array.dtype));
              };
              Inputs inputs = {};
              for (std::size_t i = 0; i < launch.inputs.size(); ++i) {
                const int64_t stride = nest[0].strides[i + 1];
                const std::byte* from = start(launch.inputs[i], i + 1);
                inputs[i] = stride == 1 ? static_cast<const void*>(from) : blocks[i].data();
                if (stride != 1 && (stride != 0 || first == mine.begin))
                  gather(from, stride, size_of(launch.inputs[i].dtype), blocks[i].data(), count);
              }
              loop_(machine_.simd, inputs, start(launch.outputs[0], 0), count);
            }
          });
        });
  }

 private:
  static constexpr int64_t block_length = 1024;

  static void gather(const std::byte* from, int64_t stride, std::size_t bytes, void* to, int64_t count) {
    const auto copy = [&]<int64_t Bytes>(std::integral_constant<int64_t, Bytes>) {
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(static_cast<std::byte*>(to) + i * Bytes, from + i * stride * Bytes, Bytes);
    };
    if (bytes == 1) return copy(std::integral_constant<int64_t, 1>());
    return bytes == 4 ? copy(std::integral_constant<int64_t, 4>()) : copy(std::integral_constant<int64_t, 8>());
  }

  const Machine& machine_;
  Loop loop_;
  LoopKind kind_;
};

Loop loop_for(const Node& node, const Lowering& lowering) {
  if (op_as<Cast>(node) != nullptr)
    return cast_loop(lowering.fact(node.inputs[0]).dtype, lowering.fact(node.outputs[0]).dtype);
  const auto* op = op_as<Elementwise>(node);
  if (op == nullptr || node.inputs.back() == absent || (is_variadic(op->function) && node.inputs.size() != 2))
    return nullptr;
  const DType dtype = lowering.fact(node.inputs.back()).dtype;
  if (dtype == DType::boolean) return loop_on_flags(op->function);
  return with_type(dtype, [&]<class T>(T) { return loop_on_numbers<T>(op->function); });
}

bool lower_loop(const Node& node, Loop loop, LoopKind kind, Lowering& lowering, const Machine& machine) {
  if (loop == nullptr || lowering.fact(node.outputs[0]).rank() > ElementNest::most_axes) return false;
  const Dims& shape = lowering.fact(node.outputs[0]).shape;
  const std::span operands(node.inputs.data(), op_as<Cast>(node) != nullptr ? 1 : node.inputs.size());
  Step step{std::make_shared<LoopKernel>(machine, loop, kind)};
  // The result lies as the last input of its own size does, which for Where is a picture sooner than its mask.
  Order order = row_major(ssize(shape));
  for (const ValueId operand : operands) {
    const View view = lowering.view(operand);
    step.inputs.push_back(view.broadcast_to(shape));
    if (lowering.typical(product(view.shape)) == lowering.typical(product(shape)))
      order = lowering.order_of(step.inputs.back());
  }
  step.outputs = {lowering.allocate_dense(node.outputs[0], order)};
  lowering.emit(std::move(step));
  return true;
}

}  // namespace

bool lower_mask(const Node& node, Lowering& lowering, const Machine& machine) {
  return lower_loop(node, loop_for(node, lowering), {"mask", 0.5}, lowering, machine);
}

bool lower_library_function(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Elementwise>(node);
  return op != nullptr && node.inputs.back() != absent && lowering.fact(node.inputs.back()).dtype == DType::float32 &&
         lower_loop(node, library_loop(op->function), {"math", 10}, lowering, machine);
}

}  // namespace anysize::cpu
