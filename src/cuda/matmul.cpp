// MatMul and Gemm. One with constant weights is a pointwise convolution whose pixels are the rows.
#include <span>
#include <vector>

#include "base/indexing.h"
#include "cuda/filter.h"
#include "cuda/gemm.h"

namespace anysize::cuda {
namespace {

/// Its inputs are [outer, inner, rows, depth] and [outer, inner, columns, depth], both in chunks.
class BatchedGemm final : public GemmKernel {
 public:
  BatchedGemm(const Machine& machine, const Activation& activation)
      : GemmKernel(machine), epilogue_(epilogue_of(activation)) {}

  std::string name() const override { return "cuda-batched-gemm"; }

 private:
  static Picture as_one_row(const Array& matrices) {
    return {.start = pointer_to(matrices),
            .pixel_stride = matrices.strides[2],
            .channel_stride = matrices.strides[3],
            .height = 1,
            .width = narrowed(matrices.shape[2]),
            .channels = narrowed(matrices.shape[3])};
  }

  Operands problem_of(const Launch& launch) const override {
    const Array& left = launch.inputs[0];
    const Array& right = launch.inputs[1];
    const Array& output = launch.outputs[0];
    return {{.input = as_one_row(left),
             .output = as_one_row(output),
             .weights = right.data,
             .weight_stride = narrowed(right.strides[2]),
             .epilogue = epilogue_,
             .input_batch_strides = {left.strides[1], left.strides[0]},
             .weight_batch_strides = {right.strides[1], right.strides[0]},
             .output_batch_strides = {output.strides[1], output.strides[0]}},
            1,
            output.shape[1],
            output.shape[0]};
  }

  Epilogue epilogue_;
};

/// With axes of length 1 in front, or with the first few joined into one.
Dims in_four_axes(Dims shape) {
  if (shape.size() <= 4) {
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    return shape;
  }
  shape[0] = product(std::span(shape).first(shape.size() - 3));
  shape.erase(shape.begin() + 1, shape.end() - 3);
  return shape;
}

View source_in_four_axes(const View& view, Lowering& lowering) {
  if (const auto direct = view.reshaped(in_four_axes(view.shape))) return *direct;
  const View joined = padded_temporary(view.dtype, view.shape, view.rank() - 1, lowering);
  lowering.copy(view, joined);
  return joined.reshaped(in_four_axes(view.shape)).value();
}

/// Calls `write` with `output` in four axes, or with a stand-in that is then copied there.
template <class Write>
void write_in_four_axes(const View& output, Lowering& lowering, Write write) {
  const Dims shape = in_four_axes(output.shape);
  if (const auto direct = output.reshaped(shape)) return write(*direct);
  const View joined = lowering.temporary(output.dtype, output.shape, row_major(output.rank()));
  write(joined.reshaped(shape).value());
  lowering.copy(joined, output);
}

}  // namespace

void Machine::emit_linear(const Node& node, const Linear& linear, Lowering& lowering) const {
  ConvProblem filter = {.outputs = linear.outputs(),
                        .inputs = linear.inputs(),
                        .weights = linear.weights.values<float>().data(),
                        .strides = {0, linear.output_stride(), 0, 0, linear.input_stride()},
                        .bias = linear.bias,
                        .epilogue = epilogue_of(linear.activation)};
  filter.epilogue.adds_residual_last = linear.residual_after_activation ? 1 : 0;
  const Order as_channels = {0, 3, 1, 2};
  const Order rows_order = row_major(lowering.fact(node.outputs[0]).rank());
  const View residual =
      linear.residual == absent
          ? View()
          : source_in_four_axes(lowering.contiguous(linear.residual, rows_order), lowering).permuted(as_channels);
  View input = source_in_four_axes(lowering.view(node.inputs[0]), lowering);
  if (uses_gemm(filter, *this)) input = in_chunks(input, 3, operand_type(), lowering);
  const View output = lowering.allocate(node.outputs[0], rows_order);
  write_in_four_axes(output, lowering, [&](const View& rows) {
    lowering.emit({make_convolution(filter, *this),
                   {input.permuted(as_channels), residual},
                   {rows.permuted(as_channels)},
                   {0, 0}});
  });
}

void Machine::emit_batched(const View& left, const View& right, const View& output, const Activation& activation,
                           Lowering& lowering) const {
  const auto operand = [&](const View& matrices) {
    const View chunked = in_chunks(matrices, matrices.rank() - 1, operand_type(), lowering);
    return source_in_four_axes(over_batch_of(output, chunked), lowering);
  };
  Order swapped = row_major(right.rank());
  std::swap(swapped.end()[-1], swapped.end()[-2]);
  const std::vector<View> inputs = {operand(left), operand(right.permuted(swapped))};
  write_in_four_axes(output, lowering, [&](const View& matrices) {
    lowering.emit({std::make_shared<BatchedGemm>(*this, activation), inputs, {matrices}});
  });
}

}  // namespace anysize::cuda
