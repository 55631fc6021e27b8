// What the back ends' attention kernels share: the batch axes of their operands, and the layout of their result.
#pragma once

#include <memory>
#include <vector>

#include "lower/lowering.h"

namespace anysize {

/// Defines the output of a FusedAttention. `inputs` are the node's, laid out as the kernel needs them. It gets them
/// with the batch axes of its output, and each mask with the shape of the scores.
void emit_attention(const Node& node, std::shared_ptr<const Kernel> kernel, std::vector<View> inputs,
                    Lowering& lowering);

}  // namespace anysize
