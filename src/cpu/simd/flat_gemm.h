#pragma once

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {

using GemmFunction = void(const GemmBlock&);

/// A faster `Kernels::gemm` for this block, or null. Both give the same bits.
GemmFunction* flat_gemm_for(const GemmBlock& block);

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
