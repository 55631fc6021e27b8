#include "onnx/source_line.h"

#include <fmt/core.h>

#include <algorithm>

namespace anysize::onnx {
namespace {

/// "model.py:41" from a line that has a path, then `mark`, which starts with ".py", and then a number.
std::string frame_in(std::string_view line, std::string_view mark) {
  const std::size_t at = line.find(mark);
  if (at == std::string_view::npos) return {};
  const std::string_view path = line.substr(0, at);
  for (const char* library : {"/torch/", "\\torch\\"}) {
    if (path.find(library) != std::string_view::npos && path.find("-packages") != std::string_view::npos) return {};
  }
  const std::string_view after = line.substr(at + mark.size());
  const std::string_view number = after.substr(0, after.find_first_not_of("0123456789"));
  if (number.empty()) return {};
  return fmt::format("{}.py:{}", path.substr(path.find_last_of("/\\\"") + 1), number);
}

}  // namespace

std::string source_line(std::string_view trace) {
  std::string innermost;
  while (!trace.empty()) {
    const std::string_view line = trace.substr(0, trace.find('\n'));
    trace.remove_prefix(std::min(line.size() + 1, trace.size()));
    // TorchScript writes `/src/model.py(41): forward`, innermost first.
    if (std::string frame = frame_in(line, ".py("); !frame.empty()) return frame;
    // Python writes `File "/src/model.py", line 41, in forward`, innermost last.
    if (std::string frame = frame_in(line, ".py\", line "); !frame.empty()) innermost = std::move(frame);
  }
  return innermost;
}

}  // namespace anysize::onnx
