#pragma once

#include "onnx/proto.h"

namespace anysize::onnx {

/// Replaces each call of one of the model's own functions by that function's nodes, and removes the functions.
/// What was local to a call is named after it: "block1/hidden".
void inline_functions(ModelProto& model);

}  // namespace anysize::onnx
