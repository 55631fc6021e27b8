// What the back end's lowerings and kernels share.
#pragma once

#include <vector>

#include "cuda/memory.h"
#include "cuda/tiling.h"
#include "lower/recipes/primitives.h"
#include "ops/activation.h"

namespace anysize::cuda {

/// A card at one precision. Kernels are loaded when it is made, so that no run waits for one.
class Machine final : public Primitives {
 public:
  Machine(const Gpu& opened, Precision asked, const Switches& switches);

  const Gpu& gpu;
  /// As planning sees it.
  const Card card;
  const Memory memory;
  const Precision precision;
  std::vector<Variant> variants;

  /// The type in which GEMMs read their operands.
  DType operand_type() const { return precision == Precision::fp16 ? DType::float16 : DType::float32; }
  int64_t chunk_length() const { return chunk_bytes / static_cast<int64_t>(size_of(operand_type())); }

  std::shared_ptr<const Kernel> copy() const;
  std::shared_ptr<const Kernel> fused_elementwise(std::vector<FusedElementwise::Operation> operations) const override;
  std::shared_ptr<const Kernel> reduce(Reduction kind, bool average) const override;
  std::shared_ptr<const Kernel> softmax() const override;
  std::shared_ptr<const Kernel> layer_norm(bool centres, float epsilon) const override;
  std::shared_ptr<const Kernel> resize(const PictureResize& form) const override;
  bool emit_convolution(const Node& node, const PictureConvolution& convolution, Lowering& lowering) const override;
  void emit_linear(const Node& node, const Linear& linear, Lowering& lowering) const override;
  void emit_batched(const View& left, const View& right, const View& output, const Activation& activation,
                    Lowering& lowering) const override;
};

// Each returns false for a node that it does not take.
bool lower_cast(const Node& node, Lowering& lowering);
using LowerFunction = bool(const Node& node, Lowering& lowering, const Machine& machine);
LowerFunction lower_exact;
LowerFunction lower_generator;
LowerFunction lower_indexing;
LowerFunction lower_ranking;
// These are for nodes that are plain float.
LowerFunction lower_attention;
LowerFunction lower_grid_sample;
LowerFunction lower_pool;

/// The pass that fuses the attention for which there are kernels.
void fuse_supported_attention(Module& module);

/// Loads the machine's variants, and drops with a warning each that fails its self-check. Throws an Error if all do.
void keep_working_variants(Machine& machine);

}  // namespace anysize::cuda
