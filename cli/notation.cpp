#include "notation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "errors.h"

namespace anysize::cli {
namespace {

/// Splits at the last '=', since a name may hold one. With none, the name is empty.
std::pair<std::string, std::string_view> split_name(std::string_view flag) {
  const size_t at = flag.rfind('=');
  if (at == std::string_view::npos) return {"", flag};
  return {std::string(flag.substr(0, at)), flag.substr(at + 1)};
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

std::optional<int64_t> parse_length(std::string_view text) {
  int64_t length = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), length);
  if (error != std::errc() || end != text.data() + text.size() || length < 0) return std::nullopt;
  return length;
}

std::optional<double> parse_real(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const std::string_view part : split(text, "x")) {
    const auto length = parse_length(part);
    if (!length) fail<UsageError>("'{}' is not a shape; write one like 1x3x480x640", text);
    shape.push_back(*length);
  }
  return shape;
}

Named<Shape> parse_shapes(const std::vector<std::string>& flags, const std::vector<std::string>& input_names) {
  Named<Shape> shapes;
  for (const std::string& flag : flags) {
    auto [name, text] = split_name(flag);
    if (name.empty() && input_names.size() != 1) {
      fail<UsageError>("write --shape NAME={}, where NAME is one of {}", text, quoted(input_names));
    }
    if (name.empty()) name = input_names.front();
    if (find_named(shapes, name)) fail<UsageError>("--shape is given twice for '{}'", name);
    shapes.emplace_back(name, parse_shape(text));
  }
  return shapes;
}

SideRange parse_sides(std::string_view text) {
  const size_t colon = text.find(':');
  const auto step = colon == std::string_view::npos ? 1 : parse_length(text.substr(colon + 1));
  const auto parts = split(text.substr(0, colon), "..");
  const auto low = parse_length(parts.front());
  const auto high = parse_length(parts.back());
  if (parts.size() != 2 || !low || !high || !step || *step < 1 || *low < 1 || *low > *high) {
    fail<UsageError>("'{}' is not a range of sizes; write one like 256..1024, or 256..1024:32 for steps of 32", text);
  }
  return {*low, *high, *step};
}

std::string describe(const Shape& shape) { return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x")); }

std::string describe(const TensorInfo& info) {
  std::vector<std::string> lengths;
  for (const Dimension& dimension : info.shape) {
    lengths.push_back(std::visit([](const auto& length) { return fmt::to_string(length); }, dimension));
  }
  return fmt::format("{} [{}]", name_of(info.dtype), fmt::join(lengths, ", "));
}

std::string quoted(const std::vector<std::string>& names) {
  return names.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '"));
}

std::optional<Shape> known_shape(const PartialShape& lengths) {
  Shape shape;
  for (const std::optional<std::int64_t> length : lengths) {
    if (!length) return std::nullopt;
    shape.push_back(*length);
  }
  return shape;
}

std::vector<std::string> input_names(const Engine& engine) {
  std::vector<std::string> names;
  for (const TensorInfo& input : engine.inputs()) names.push_back(input.name);
  return names;
}

}  // namespace anysize::cli
