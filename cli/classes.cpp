#include "classes.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "errors.h"
#include "files.h"
#include "json_text.h"
#include "notation.h"
#include "values.h"

namespace anysize::cli {
namespace {

constexpr size_t classes_shown = 5;
constexpr size_t most_classes = 1 << 20;
constexpr size_t largest_labels_file = 64 << 20;

/// Takes a quoted string, or else a run of digits, off the front of `text`.
std::string take_token(std::string_view& text) {
  const char quote = text.front();
  std::string token;
  if (std::isdigit(static_cast<unsigned char>(quote)) != 0) {
    token = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(token.size());
    return token;
  }
  size_t end = 1;
  while (end < text.size() && text[end] != quote) end += text[end] == '\\' ? 2 : 1;
  token = text.substr(1, end - 1);
  text.remove_prefix(std::min(end + 1, text.size()));
  // Python's one escape that JSON lacks. What JSON cannot read is left as it is.
  for (size_t at = 0; (at = token.find("\\'", at)) != std::string::npos;) token.erase(at, 1);
  return from_json_string('"' + token + '"').value_or(token);
}

/// A list of names, or a dict from numbers to names, as JSON or Python writes it.
std::vector<std::string> parse_listed(std::string_view text) {
  std::vector<std::string> names;
  std::optional<int64_t> key;
  for (size_t at = 0; (at = text.find_first_of("'\"0123456789")) != std::string_view::npos;) {
    text.remove_prefix(at);
    const std::string token = take_token(text);
    if (trimmed(text).starts_with(':')) {
      key = parse_length(token);
      if (!key || std::cmp_greater(*key, most_classes)) return {};
      continue;
    }
    const size_t index = key.value_or(names.size());
    names.resize(std::max(names.size(), index + 1));
    names[index] = token;
  }
  return names;
}

std::vector<std::string> parse_names(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const std::string_view whole = trimmed(text);
  if ((whole.starts_with('{') && whole.ends_with('}')) || (whole.starts_with('[') && whole.ends_with(']')))
    return parse_listed(whole);
  if (whole.empty()) return {};
  // Blank lines at the start count, as a class with no name.
  text = text.substr(0, whole.data() + whole.size() - text.data());
  std::vector<std::string> names;
  for (const std::string_view line : split(text, text.find('\n') != std::string_view::npos ? "\n" : "\r"))
    names.emplace_back(trimmed(line));
  return names;
}

/// K, 1xK or 1xKx1x1.
bool is_one_row(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return tensor.size() > 1 && shape[shape.size() > 1 ? 1 : 0] == tensor.size();
}

std::vector<double> probabilities_of(const Tensor& output) {
  std::vector<double> values;
  for_each_value(output, [&](auto value) { values.push_back(static_cast<double>(value)); });
  const auto [least, most] = std::ranges::minmax(values);
  if (least >= 0 && most <= 1) return values;
  double sum = 0;
  for (double& value : values) sum += value = std::exp(value - most);
  for (double& value : values) value /= sum;
  return values;
}

}  // namespace

Classes::Classes(const Engine& engine, const std::string& labels_file) {
  if (labels_file.empty()) {
    for (const char* key : {"names", "labels", "classes", "class_names", "id2label"}) {
      if (const std::string* text = find_named(engine.metadata(), key); text && names_.empty())
        names_ = parse_names(*text);
    }
    return;
  }
  const std::string text = read_start(labels_file, largest_labels_file);
  if (text.find('\0') != std::string::npos) fail("'{}' is not text in UTF-8", labels_file);
  names_ = parse_names(text);
  // Names that are off by one, as ImageNet's are for a model with a background class, would all be wrong.
  const auto may_suit = [&](const Dimension& length) {
    return length == Dimension(std::ssize(names_)) || (std::holds_alternative<std::string>(length) && !names_.empty());
  };
  std::string outputs;
  for (const TensorInfo& output : engine.outputs()) {
    if (!output.shape.empty() && may_suit(output.shape[output.shape.size() > 1 ? 1 : 0])) return;
    outputs += fmt::format("\n  {}: {}", output.name, describe(output));
  }
  fail("'{}' names {} classes, and no output has that many{}", labels_file, names_.size(), outputs);
}

std::string Classes::describe_top(const Tensor& output, const Named<Tensor>& all) const {
  if (!is_one_row(output)) return "";
  const bool is_named = std::ssize(names_) == output.size();
  // A detector's row of scores comes with a list of boxes. A classifier's may come with feature maps.
  const bool is_alone = std::ranges::all_of(all, [](const auto& other) {
    return other.second.shape().size() == 4 || (is_one_row(other.second) && holds_floats(other.second.dtype()));
  });
  const bool is_quantized = all.size() == 1 && size_of(output.dtype()) == 1;
  if (!is_quantized && !(holds_floats(output.dtype()) && (is_named || is_alone))) return "";

  const Tensor floats = as_float32(output);
  const std::span<const float> scores = floats.values<float>();
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) return "    some scores are NaN\n";
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  order.resize(std::min(order.size(), classes_shown));

  const std::vector<double> probabilities = probabilities_of(floats);
  std::string lines;
  for (const size_t index : order) {
    // The scale of a quantized score is not known.
    const std::string score =
        is_quantized ? fmt::format("{}", scores[index]) : fmt::format("{:.1f}%", 100 * probabilities[index]);
    lines += fmt::format("    {:>6}  class {}{}\n", score, index, is_named ? ": " + names_[index] : "");
  }
  return lines;
}

}  // namespace anysize::cli
