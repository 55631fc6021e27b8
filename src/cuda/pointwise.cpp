// Copies, casts and fused elementwise operations: kernels that go through several strided arrays in step.
#include <algorithm>

#include "base/fail.h"
#include "cuda/launch_loops.h"
#include "cuda/machine.h"
#include "cuda/operands.h"
#include "ops/cast.h"

namespace anysize::cuda {
namespace {

static_assert(FusedElementwise::most_inputs == FusedElementwiseArguments::most_inputs);
static_assert(FusedElementwise::most_operations == FusedElementwiseArguments::most_instructions);

/// It converts between the types that kernels read, and moves any other as bytes.
class Copy final : public Kernel {
 public:
  explicit Copy(const Gpu& gpu) : copy_(gpu.entry("copy")), transpose_(gpu.entry("transpose")) {}

  std::string name() const override { return "cuda-copy"; }

  void run(const Launch& launch) const override { copy(launch.inputs[0], launch.outputs[0], queue_of(launch)); }

 private:
  void copy(const Array& from, const Array& to, StreamQueue& queue) const {
    if (from.dtype != DType::float32 && from.dtype != DType::float16 && size_of(from.dtype) > 1) {
      return copy_as_bytes(from, to, queue);
    }
    if (ssize(to.shape) > Nest::most_axes) {
      for (int64_t i = 0; i < to.shape[0]; ++i) copy(slice_of(from, i), slice_of(to, i), queue);
      return;
    }
    Nest nest(to, {&from, 1});
    const bool transposes = prepare_transpose(nest);
    const LaunchLoops inner(nest, transposes ? CopyArguments::tile : pack_length, transposes ? CopyArguments::tile : 1);
    for (int64_t i = 0; i < inner.launches(); ++i) {
      queue.launch(
          transposes ? transpose_ : copy_, transposes ? inner.loops.items : blocks_for(inner.loops.items),
          CopyArguments{inner.loops, narrowed(nest[1].length), inner.strided(to, 0, i), inner.strided(from, 1, i)});
    }
  }

  void copy_as_bytes(const Array& from, const Array& to, StreamQueue& queue) const {
    const auto bytes = static_cast<int64_t>(size_of(to.dtype));
    const auto with_bytes = [&](std::span<const int64_t> numbers, int64_t factor, int64_t last) {
      Shape result;
      for (const int64_t number : numbers) result.push_back(number * factor);
      result.push_back(last);
      return result;
    };
    const Shape shape = with_bytes(to.shape, 1, bytes);
    copy({from.data, DType::uint8, shape, with_bytes(from.strides, bytes, 1)},
         {to.data, DType::uint8, shape, with_bytes(to.strides, bytes, 1)}, queue);
  }

  static Array slice_of(const Array& array, int64_t index) {
    return {array.as<std::byte>() + index * array.strides[0] * static_cast<int64_t>(size_of(array.dtype)), array.dtype,
            array.shape.subspan(1), array.strides.subspan(1)};
  }

  /// If the source is contiguous along another long loop than the target, makes that the second.
  static bool prepare_transpose(Nest& nest) {
    constexpr int64_t shortest = CopyArguments::tile / 2;
    if (nest[0].length < shortest || nest[0].strides[1] <= 1) return false;
    for (int64_t i = 1; i < nest.count(); ++i) {
      if (nest[i].strides[1] != 1 || nest[i].length < shortest) continue;
      std::swap(nest[1], nest[i]);
      return true;
    }
    return false;
  }

  Entry copy_;
  Entry transpose_;
};

class GpuFusedElementwise final : public FusedElementwiseKernel {
 public:
  GpuFusedElementwise(const Gpu& gpu, std::vector<FusedElementwise::Operation> given)
      : FusedElementwiseKernel(std::move(given)), entry_(gpu.entry("fused_elementwise")) {
    for (const auto& [function, a, b, alpha, beta] : operations()) {
      const Operation operation =
          function ? operation_of(*function, alpha, beta) : Operation{Math::multiply_add, alpha, beta};
      program_.instructions[program_.length] = {operation, encode(a), b ? encode(*b) : 0};
      ++program_.length;
    }
  }

  std::string name() const override { return "cuda-elementwise"; }

  void run(const Launch& launch) const override {
    const Nest nest(launch.outputs[0], launch.inputs);
    const LaunchLoops inner(nest, pack_length, 1);
    FusedElementwiseArguments arguments = program_;
    arguments.loops = inner.loops;
    for (int64_t i = 0; i < inner.launches(); ++i) {
      arguments.output = inner.strided(launch.outputs[0], 0, i);
      for (std::size_t input = 0; input < launch.inputs.size(); ++input) {
        arguments.inputs[input] = inner.strided(launch.inputs[input], input + 1, i);
      }
      queue_of(launch).launch(entry_, blocks_for(inner.loops.items), arguments);
    }
  }

 private:
  /// For the instruction that is being added.
  int encode(FusedElementwise::Term term) {
    if (term.is_input) return term.index;
    if (term.index == program_.length - 1) return FusedElementwiseArguments::latest;
    program_.instructions[term.index].is_kept = 1;
    return FusedElementwiseArguments::first_kept + term.index;
  }

  Entry entry_;
  FusedElementwiseArguments program_;
};

}  // namespace

std::shared_ptr<const Kernel> Machine::copy() const { return std::make_shared<Copy>(gpu); }

std::shared_ptr<const Kernel> Machine::fused_elementwise(std::vector<FusedElementwise::Operation> operations) const {
  return std::make_shared<GpuFusedElementwise>(gpu, std::move(operations));
}

bool lower_cast(const Node& node, Lowering& lowering) {
  if (op_as<Cast>(node) == nullptr) return false;
  const auto is_readable = [](DType dtype) {
    return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::uint8;
  };
  if (!is_readable(lowering.fact(node.inputs[0]).dtype) || !is_readable(lowering.fact(node.outputs[0]).dtype))
    return false;
  const View source = lowering.view(node.inputs[0]);
  const bool is_stored_so = source.dtype == lowering.fact(node.outputs[0]).dtype;
  is_stored_so ? lowering.define(node.outputs[0], source)
               : lowering.copy(source, lowering.allocate(node.outputs[0], lowering.order_of(source)));
  return true;
}

}  // namespace anysize::cuda
