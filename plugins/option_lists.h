// A plugin's host gives it one text for each option, so a list has semicolons between its entries.
#pragma once

#include <algorithm>
#include <string_view>

#include "anysize/options.h"

namespace anysize::plugin {

inline void parse_option_or_list(Options& options, std::string_view key, std::string_view text) {
  const bool is_list = std::ranges::any_of(option_table(), [&](const OptionInfo& option) {
    return option.key == key && (option.type == OptionInfo::Type::names || option.type == OptionInfo::Type::profiles);
  });
  for (std::size_t end = text.find(';'); is_list && end != std::string_view::npos; end = text.find(';')) {
    parse_option(options, key, text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parse_option(options, key, text);
}

}  // namespace anysize::plugin
