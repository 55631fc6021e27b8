#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "anysize/match.h"
#include "anysize/tensor.h"

namespace anysize {

/// The shapes that one input will have: each axis between `min` and `max`, most often near `opt`.
struct ShapeRange {
  Shape min;
  Shape opt;
  Shape max;
};

/// A promise about sizes, by input name. An input that is left out is free.
using Profile = std::map<std::string, ShapeRange>;

/// What is left unset takes the value that an engine file was built with, or else the default.
struct Options {
  /// "cpu", "cuda" or "cuda:N".
  std::string device = "cpu";
  /// The arithmetic of float32 models: "fp32", or on a GPU also "tf32" or "fp16".
  std::string precision = "fp32";
  /// 0: as many as this process may use.
  int threads = 0;
  /// Default: onnxruntime.
  std::optional<Match> match;
  /// With none, every size that the model can take is accepted. With some, a run must fit one of them.
  std::optional<std::vector<Profile>> profiles;
  /// Default: true. Winograd convolution is faster and rounds a little more.
  std::optional<bool> winograd;
  /// A size whose run needs more bytes than this, as `memory_needed` counts them, is refused. 0: no limit.
  std::size_t memory_limit = 0;
};

}  // namespace anysize
