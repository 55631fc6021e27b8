// With several exports, a constant that differs between them follows the size, and a repair must not leave it as it is.
#pragma once

#include "unfreeze/solver/walk.h"

namespace anysize::unfreezer {

/// Throws a ModelError that names the first such constant which `repaired`, the walk's result, still holds.
void refuse_unexplained_constants(const Walk& walk, const onnx::GraphProto& repaired);

/// Throws a ModelError that names the first node none of whose candidates fit the other exports, if there is one.
void refuse_contradicted_decisions(const Walk& walk);

}  // namespace anysize::unfreezer
