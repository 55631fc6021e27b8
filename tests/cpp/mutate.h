// Random edits to a model that leave it a well-formed file. Changed bytes seldom get past the parser, and these reach
// the shape rules, the passes and the kernels.
#pragma once

#include <cstdint>

#include "onnx/proto.h"

namespace anysize::test {

/// A model of one Relu on a picture with free sizes, to start from.
onnx::ModelProto plain_model();

/// Makes one to three edits. The same seed makes the same ones.
void mutate(onnx::ModelProto& model, std::uint64_t seed);

/// Feeds the first output of `model` to the nodes of `next`, in place of their first input.
void append(onnx::ModelProto& model, onnx::ModelProto next, std::uint64_t seed);

}  // namespace anysize::test
