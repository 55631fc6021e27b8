#pragma once

#include <string>
#include <string_view>

namespace anysize::onnx {

/// The innermost frame outside PyTorch itself, as "model.py:41", in a stack trace from either of its exporters.
/// Empty for any other text.
std::string source_line(std::string_view trace);

}  // namespace anysize::onnx
