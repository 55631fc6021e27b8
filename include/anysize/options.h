#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anysize/tensor.h"

namespace anysize {

/// Whose arithmetic to follow where the libraries disagree, as they do about Resize.
enum class Match { onnxruntime, onnx, pytorch };

std::string_view name_of(Match match);

/// The inverse of `name_of`. Throws an Error that lists the names.
Match parse_match(std::string_view name);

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
  std::string device = "cpu";
  std::string precision = "fp32";
  /// 0: as many as this process may use.
  int threads = 0;
  /// Default: onnxruntime.
  std::optional<Match> match;
  /// With none, every size that the model can take is accepted. With some, a run must fit one of them.
  std::optional<std::vector<Profile>> profiles;
  /// Default: true. Winograd convolution is faster and rounds a little more.
  std::optional<bool> winograd;
};

}  // namespace anysize
