// Naming what a file is when it is not a sound ONNX model. Each answer goes on from the file's name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace anysize::onnx {

/// "is a Git LFS pointer, ...", for a file that people take for a model.
std::optional<std::string> mistaken_file(std::string_view content);

/// "is cut short: ...", for content that does not parse.
std::string describe_damage(std::string_view content);

}  // namespace anysize::onnx
