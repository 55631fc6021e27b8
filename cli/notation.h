// How numbers, shapes and ranges are written on the command line. What does not parse throws a UsageError.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "anysize/engine.h"

namespace anysize::cli {

std::vector<std::string_view> split(std::string_view text, std::string_view separator);
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string text);

/// A whole number from 0 up, and a finite number. These two give nothing where others throw.
std::optional<std::int64_t> parse_length(std::string_view text);
std::optional<double> parse_real(std::string_view text);

/// "1x3x480x640"
Shape parse_shape(std::string_view text);

/// Flags such as "input=1x3x480x640". The name may be left out for a model that has one input.
Named<Shape> parse_shapes(const std::vector<std::string>& flags, const std::vector<std::string>& input_names);

struct SideRange {
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t step = 1;
};

/// "256..1024", or with a step "256..1024:32"
SideRange parse_sides(std::string_view text);

std::string describe(const Shape& shape);

/// "float32 [N, 3, H, W]"
std::string describe(const TensorInfo& info);

/// "'a', 'b'"
std::string quoted(const std::vector<std::string>& names);

std::vector<std::string> input_names(const Engine& engine);

/// Nothing if the data decides a length.
std::optional<Shape> known_shape(const PartialShape& lengths);

/// What is called `name`, or null.
template <class T>
const T* find_named(const Named<T>& things, std::string_view name) {
  for (const auto& thing : things) {
    if (thing.first == name) return &thing.second;
  }
  return nullptr;
}

}  // namespace anysize::cli
