#include "cpu/simd/vector.h"

namespace anysize::cpu {

/// The build names this after the instruction set; machine.cpp calls it only where the processor has it.
Kernels ANYSIZE_KERNELS() {
  Kernels table;
  table.lanes = HWY_NAMESPACE::lanes;
  HWY_NAMESPACE::add_gemm(table);
  HWY_NAMESPACE::add_sparse_gemm(table);
  HWY_NAMESPACE::add_strassen(table);
  HWY_NAMESPACE::add_strassen_input(table);
  HWY_NAMESPACE::add_winograd(table);
  HWY_NAMESPACE::add_depthwise(table);
  HWY_NAMESPACE::add_pool(table);
  HWY_NAMESPACE::add_pointwise(table);
  HWY_NAMESPACE::add_angles(table);
  HWY_NAMESPACE::add_resample(table);
  HWY_NAMESPACE::add_copy(table);
  HWY_NAMESPACE::add_cast(table);
  HWY_NAMESPACE::add_reduce(table);
  HWY_NAMESPACE::add_attention(table);
  HWY_NAMESPACE::add_int8_gemm(table);
  HWY_NAMESPACE::add_int8_lines(table);
  return table;
}

}  // namespace anysize::cpu
