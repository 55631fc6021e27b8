// After a ReLU, a third to nine tenths of a trained network's activations are zero, and their products can be left out.
//
// The sums take their terms in the dense GEMM's order, from the same packed weights. So each block of pixels can take
// whichever way is faster for it, and the choice changes no value.
#pragma once

#include "cpu/conv/layers.h"

namespace anysize::cpu {

/// For `ConvSpec::follows_relu`. A Concat of such values counts too.
bool comes_from_relu(ValueId value, const Lowering& lowering);

/// Whether a layer is likely to meet enough zeros, and has the shape to skip them.
bool may_skip_zeros(const ConvSpec& spec, const Kernels& simd);

class SparseGemm {
 public:
  /// For blocks of up to this many rows and taps.
  SparseGemm(const Kernels& simd, int64_t rows, int64_t taps, int64_t depth, ScratchAllocator& allocator);

  /// It takes no fewer at once.
  static int64_t fewest_panels(const Kernels& simd);

  /// Here `block.columns` are several whole panels. False, with nothing written, where a dense GEMM would be faster.
  bool multiply(const GemmBlock& block) const;

 private:
  bool has_enough_zeros(const GemmBlock& block) const;

  const Kernels& simd_;
  int64_t slices_per_tap_;
  /// [tap][slice][row]
  Lines<uint64_t> masks_;
  float* partial_sums_;
};

}  // namespace anysize::cpu
