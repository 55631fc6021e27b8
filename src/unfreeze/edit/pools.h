// Pools whose windows follow the size. ONNX's own take numbers only, so these are spelled out in other operators.
// Each replaces the node that the editor is at.
#pragma once

#include "unfreeze/edit/editor.h"

namespace anysize::unfreezer {

/// A tensor of four axes, of which the last two are pooled.
struct PooledMap {
  std::string name;
  DType dtype = DType::float32;
  Dims shape;
  bool is_averaged = false;
};

/// Pools over bins, as PyTorch's adaptive pools do, to the sides of `output`.
void write_adaptive_pool(Editor& editor, const PooledMap& map, const Dims& output);

/// `windows` is the kernel's two sides, the two strides and the four pads. An average counts the pads as zeros.
void write_strided_pool(Editor& editor, const PooledMap& map, const Dims& windows);
Dims strided_pool_shape(Dims input, const Dims& windows);

}  // namespace anysize::unfreezer
