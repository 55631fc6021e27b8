// Options as text: how the command line, the C interface and the plugins write their values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "anysize/options.h"

namespace anysize {

/// A list is the `earlier` one with another entry. What does not parse is an Error that shows how to write it.
OptionValue parse_option_value(const OptionInfo& option, std::string_view text,
                               const std::optional<OptionValue>& earlier);

/// "true" or "false" in any case, "1" or "0".
bool parse_boolean(std::string_view key, std::string_view text);

/// "1x3x480x640"
Shape parse_lengths(std::string_view text);

/// Splits "NAME=VALUE" at the last '=', since a name may hold one. With none, the name is empty.
std::pair<std::string, std::string_view> split_assignment(std::string_view text);

}  // namespace anysize
