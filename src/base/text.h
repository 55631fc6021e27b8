// Pieces of messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace anysize {

/// "1x3x480x640", or "a scalar".
std::string describe_shape(std::span<const std::int64_t> shape);

/// "[0, 2, 1]"
std::string describe_list(std::span<const std::int64_t> values);

/// "12.5 MiB"
std::string describe_bytes(std::size_t bytes);

std::string join(std::span<const std::string> parts, std::string_view separator);

/// "a, b and c", with `conjunction` for the "and".
std::string join_in_words(std::span<const std::string> parts, std::string_view conjunction = "and");

}  // namespace anysize
