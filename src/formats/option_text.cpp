#include "formats/option_text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/fail.h"

namespace anysize {
namespace {

std::vector<std::string_view> fields_of(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (std::size_t start = 0; start <= text.size(); start += fields.back().size() + 1)
    fields.push_back(text.substr(start, text.find(separator, start) - start));
  return fields;
}

std::string without_blanks_or_capitals(std::string_view text) {
  const auto is_blank = [](unsigned char letter) { return std::isspace(letter) != 0; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  std::string plain(text);
  std::ranges::transform(plain, plain.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return plain;
}

/// Nothing unless all of the text is one finite number.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_number = error == std::errc() && end == text.data() + text.size() && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

int64_t parse_whole_number(std::string_view key, std::string_view text) {
  const int64_t number = number_in<int64_t>(text).value_or(-1);
  if (number < 0) fail<Error>("{} is '{}'; it must be a whole number", key, text);
  return number;
}

/// "0.485,0.456,0.406", or "1/255"
std::vector<double> parse_fractions(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view field : fields_of(text, ',')) {
    const std::string fraction = without_blanks_or_capitals(field);
    const auto halves = fields_of(fraction, '/');
    const auto above = number_in<double>(halves.front());
    const auto below = halves.size() == 1 ? 1 : number_in<double>(halves.back());
    if (!above || !below || *below == 0 || halves.size() > 2)
      fail<Error>("'{}' is not a list of numbers; write one like 0.485,0.456,0.406 or 1/255", text);
    numbers.push_back(*above / *below);
  }
  return numbers;
}

/// "512M", "1.5GiB", or a number of bytes. The units are powers of 1024.
int64_t parse_amount_of_memory(std::string_view text) {
  const std::size_t letters = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = number_in<double>(text.substr(0, letters));
  const std::string unit = without_blanks_or_capitals(text.substr(letters));
  const std::size_t power = unit.empty() || unit == "b" ? 0 : std::string_view(" kmgt").find(unit[0]);
  const bool is_unit =
      power == 0 || (power <= 4 && (unit.size() == 1 || unit.substr(1) == "b" || unit.substr(1) == "ib"));
  const double bytes = number && is_unit ? std::ldexp(*number, 10 * static_cast<int>(power)) : 0;
  if (bytes < 1 || bytes > 0x1p62) fail<Error>("'{}' is not an amount of memory; write one like 512M or 2G", text);
  return static_cast<int64_t>(bytes);
}

/// "input=MIN:OPT:MAX". The nth range given for an input belongs to the nth profile.
void add_shape_range(std::vector<Profile>& profiles, std::string_view text) {
  const auto [name, range] = split_assignment(text);
  const auto shapes = fields_of(range, ':');
  if (name.empty() || shapes.size() != 3)
    fail<Error>("'{}' is not a profile; write one like input=1x3x64x64:1x3x480x640:4x3x1024x1024", text);
  std::size_t index = 0;
  while (index < profiles.size() && profiles[index].contains(name)) ++index;
  if (index == profiles.size()) profiles.emplace_back();
  profiles[index][name] = {parse_lengths(shapes[0]), parse_lengths(shapes[1]), parse_lengths(shapes[2])};
}

}  // namespace

OptionValue parse_option_value(const OptionInfo& option, std::string_view text,
                               const std::optional<OptionValue>& earlier) {
  switch (option.type) {
    case OptionInfo::Type::boolean: return parse_boolean(option.key, text);
    case OptionInfo::Type::count: return parse_whole_number(option.key, text);
    case OptionInfo::Type::bytes: return parse_amount_of_memory(text);
    case OptionInfo::Type::numbers: return parse_fractions(text);
    case OptionInfo::Type::names: {
      OptionValue names = earlier.value_or(std::vector<std::string>());
      std::get<std::vector<std::string>>(names).emplace_back(text);
      return names;
    }
    case OptionInfo::Type::profiles: {
      OptionValue profiles = earlier.value_or(std::vector<Profile>());
      add_shape_range(std::get<std::vector<Profile>>(profiles), text);
      return profiles;
    }
    default: return std::string(text);
  }
}

bool parse_boolean(std::string_view key, std::string_view text) {
  const std::string word = without_blanks_or_capitals(text);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  fail<Error>("{} is '{}'; it must be true or false", key, text);
}

Shape parse_lengths(std::string_view text) {
  Shape shape;
  for (const std::string_view field : fields_of(text, 'x')) {
    shape.push_back(number_in<int64_t>(field).value_or(-1));
    if (shape.back() < 0) fail<Error>("'{}' is not a shape; write one like 1x3x480x640", text);
  }
  return shape;
}

std::pair<std::string, std::string_view> split_assignment(std::string_view text) {
  const std::size_t equals = text.rfind('=');
  return {std::string(text.substr(0, equals == std::string_view::npos ? 0 : equals)), text.substr(equals + 1)};
}

}  // namespace anysize
