#include "classes.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "anysize/printable.h"
#include "base/array_views.h"
#include "errors.h"
#include "files.h"
#include "labels/labels.h"
#include "notation.h"
#include "values.h"

namespace anysize::cli {
namespace {

constexpr size_t classes_shown = 5;
/// A longer row is a flattened image, which may be too large to hold.
constexpr int64_t most_classes = 1 << 20;
constexpr size_t largest_labels_file = 64 << 20;

Labels read_labels(const std::filesystem::path& file) {
  const std::string text = read_start(file, largest_labels_file + 1);
  try {
    if (text.size() > largest_labels_file) fail("is over the limit of {} MiB for labels", largest_labels_file >> 20);
    return parse_labels(text, lower_case(file.extension().string()));
  } catch (const Error& complaint) {
    fail("'{}' {}", file.string(), complaint.what());
  }
}

Labels labels_in_metadata(const Engine& engine) {
  for (const char* key : {"names", "labels", "classes", "class_names", "id2label"}) {
    try {
      if (const std::string* text = find_named(engine.metadata(), key)) return parse_labels(*text, "");
    } catch (const Error&) {
      // The key may mean something else to this model's author, and the run does not need it.
    }
  }
  return {};
}

/// The K of K, 1xK or 1xKx1x1, if it is over 1. Otherwise 0.
int64_t row_length(const SlicedArray& array) {
  const Shape& shape = array.shape;
  const int64_t length = shape.empty() ? 1 : shape[shape.size() > 1 ? 1 : 0];
  return length > 1 && std::ranges::count(shape, 1) == std::ssize(shape) - 1 ? length : 0;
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
    names_ = labels_in_metadata(engine);
    return;
  }
  names_ = read_labels(labels_file);
  // A count that differs is refused: ImageNet's names are all off by one for a model with a background class.
  const auto may_suit = [&](const Dimension& length) {
    return length == Dimension(std::ssize(names_)) || (std::holds_alternative<std::string>(length) && !names_.empty());
  };
  std::string outputs;
  for (const TensorInfo& output : engine.outputs()) {
    if (!output.shape.empty() && may_suit(output.shape[output.shape.size() > 1 ? 1 : 0])) return;
    outputs += fmt::format("\n  {}: {}", output.name, describe(output));
  }
  fail("'{}' names {} classes, and no output has that many{}{}", labels_file, names_.size(),
       !names_.empty() && names_.front().empty() ? "; it has no class 0, and a model counts from 0" : "", outputs);
}

std::string Classes::describe_top(const SlicedArray& output, const Named<SlicedArray>& all) const {
  const int64_t count = row_length(output);
  const bool is_named = std::ssize(names_) == count;
  if (count == 0 || (count > most_classes && !is_named)) return "";
  // A detector's row of scores comes with a list of boxes. A classifier's may come with feature maps.
  const bool is_alone = std::ranges::all_of(all, [](const auto& other) {
    return other.second.shape.size() == 4 || (row_length(other.second) > 0 && holds_floats(other.second.dtype));
  });
  const bool is_quantized = all.size() == 1 && size_of(output.dtype) == 1;
  if (!is_quantized && !(holds_floats(output.dtype) && (is_named || is_alone))) return "";

  const Tensor floats = as_float32(read_whole(output));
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
    lines += fmt::format("    {:>6}  class {}{}\n", score, index,
                         is_named && !names_[index].empty() ? ": " + printable(names_[index]) : "");
  }
  return lines;
}

}  // namespace anysize::cli
