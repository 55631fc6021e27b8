// Strings in JSON's notation. timings.cpp defines these, since the JSON library is too slow to compile twice.
#pragma once

#include <optional>
#include <string>

namespace anysize::cli {

/// In quotes, with escapes.
std::string json_string(const std::string& text);

/// Nothing if it does not parse.
std::optional<std::string> from_json_string(const std::string& json);

}  // namespace anysize::cli
