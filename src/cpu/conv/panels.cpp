#include "cpu/conv/panels.h"

namespace anysize::cpu {

void pack_panel(const Kernels& simd, MatrixView matrix, int64_t rows, const Panel& panel, float* to) {
  const float* first = matrix.data + panel.first_column * matrix.column_stride;
  if (matrix.row_stride == 1 && matrix.column_stride != 1) {
    simd.transpose({first, matrix.column_stride}, {to, panel.width}, panel.columns, rows);
  } else {
    simd.copy({first, matrix.row_stride}, matrix.column_stride, {to, panel.width}, rows, panel.columns);
  }
  const float zero = 0;
  if (panel.width > panel.columns)
    simd.copy({&zero, 0}, 0, {to + panel.columns, panel.width}, rows, panel.width - panel.columns);
}

Tensor pad_to_vectors(const Kernels& simd, const Tensor& values, int64_t groups, int64_t group_size) {
  const int64_t padded_size = round_up(group_size, simd.lanes);
  // One vector more, so that a load may start at any element.
  Tensor padded(DType::float32, {groups * padded_size + simd.lanes});
  if (values)
    simd.copy({floats_of(values), group_size}, 1, {padded.values<float>().data(), padded_size}, groups, group_size);
  return padded;
}

void multiply(const Kernels& simd, const GemmBlock& block) {
  const int64_t slice_floats = level2_bytes() / 16;
  const int64_t width = round_up(block.columns, simd.lanes);
  if (block.taps * block.depth * width <= slice_floats + slice_floats / 2) return simd.gemm(block);
  const int64_t slice_depth = slice_floats / width;

  // A slice is several whole taps, or a part of one.
  const int64_t taps_per_slice = std::max<int64_t>(1, slice_depth / block.depth);
  const int64_t slices_per_tap = ceil_div(block.depth, slice_depth + slice_depth / 2);
  GemmBlock slice = block;
  for (int64_t tap = 0; tap < block.taps; tap += taps_per_slice) {
    for (int64_t part = 0; part < slices_per_tap; ++part) {
      const Range depth = Range{0, block.depth}.part(part, slices_per_tap);
      slice.inputs = block.inputs + tap * block.tap_stride;
      slice.input_offset = block.input_offset + depth.begin;
      slice.taps = std::min(taps_per_slice, block.taps - tap);
      slice.depth = depth.size();
      const float* next = slice.weights + slice.taps * slice.depth * width;
      const bool is_last = tap + slice.taps == block.taps && depth.end == block.depth;
      slice.residuals = is_last ? block.residuals : nullptr;
      slice.epilogue = is_last ? block.epilogue : nullptr;
      slice.upcoming = is_last ? block.upcoming : next;
      simd.gemm(slice);
      slice.weights = next;
      slice.accumulate = true;
    }
  }
}

}  // namespace anysize::cpu
