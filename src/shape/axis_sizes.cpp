#include "shape/axis_sizes.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace anysize {
namespace {

constexpr std::size_t most_runs_shown = 12;

/// The shortest period with which `works` repeats between these two lengths.
std::optional<int64_t> period_of(const std::vector<bool>& works, int64_t from, int64_t to) {
  for (int64_t period = 1; period <= std::min(longest_period, (to - from + 1) / 2); ++period) {
    int64_t at = from;
    while (at + period <= to && works[at] == works[at + period]) ++at;
    if (at + period > to) return period;
  }
  return std::nullopt;
}

/// Each run of lengths that work and starts at `end` or before, as "25-32" or "40".
std::vector<std::string> runs_up_to(const AxisSizes& sizes, int64_t end) {
  std::vector<std::string> runs;
  for (int64_t start = 0; start <= end; ++start) {
    if (!sizes.contains(start)) continue;
    int64_t stop = start;
    while (sizes.contains(stop + 1)) ++stop;
    runs.push_back(start == stop ? std::to_string(start) : fmt::format("{}-{}", start, stop));
    start = stop;
  }
  return runs;
}

std::string list_runs(std::vector<std::string> runs) {
  if (runs.size() > most_runs_shown) {
    runs.resize(most_runs_shown);
    runs.emplace_back("more (see the JSON report)");
  }
  return join_in_words(runs);
}

/// For a pattern that no phrase describes.
std::string list_repeating_runs(const AxisSizes& sizes) {
  std::vector<std::string> runs = runs_up_to(sizes, sizes.first + 3 * sizes.period - 1);
  if (sizes.last && *sizes.last < sizes.first + 4 * sizes.period) return list_runs(runs_up_to(sizes, *sizes.last));
  runs.resize(std::min(runs.size(), most_runs_shown));
  return fmt::format("{}, ... (every {}{})", join(runs, ", "), sizes.period,
                     sizes.last ? fmt::format(", up to {}", *sizes.last) : "");
}

}  // namespace

bool AxisSizes::contains(int64_t length) const {
  if (std::binary_search(also.begin(), also.end(), length)) return true;
  return length >= first && length <= last.value_or(length) &&
         std::binary_search(remainders.begin(), remainders.end(), length % period);
}

bool AxisSizes::is_pinned() const {
  if (!last) return false;
  // A length of 1 broadcasts against a table of any size, so it says nothing.
  int64_t least = 2;
  while (least < *last && !contains(least)) ++least;
  return *last < 2 * least + 8;
}

AxisSizes find_pattern(const std::vector<bool>& works) {
  const int64_t first = std::find(works.begin(), works.end(), true) - works.begin();
  const int64_t last = works.rend() - std::find(works.rbegin(), works.rend(), true) - 1;
  if (last < 0) return {.last = 0};
  const bool goes_on = last > longest_scanned - longest_period;
  const int64_t end = goes_on ? longest_scanned : last;
  // Short lengths are often exceptions, so the period is taken from the upper half.
  const auto period = first == end ? 1 : period_of(works, goes_on ? std::max(first, end / 2) : (first + end) / 2, end);
  AxisSizes sizes{.first = end + 1};
  if (!goes_on || !period) sizes.last = last;
  if (period) {
    sizes.period = *period;
    sizes.first = end - *period + 1;
    for (int64_t at = sizes.first; at <= end; ++at) {
      if (works[at]) sizes.remainders.push_back(at % *period);
    }
    std::sort(sizes.remainders.begin(), sizes.remainders.end());
    while (sizes.first > 0 && works[sizes.first - 1] == works[sizes.first - 1 + *period]) --sizes.first;
    while (!works[sizes.first]) ++sizes.first;
  }
  for (int64_t at = 0; at < sizes.first; ++at) {
    if (works[at]) sizes.also.push_back(at);
  }
  return sizes;
}

std::string in_words(const AxisSizes& sizes) {
  if (sizes.remainders.empty() && sizes.also.empty()) return "none";
  if (sizes.last && sizes.period == 1) return "only " + list_runs(runs_up_to(sizes, *sizes.last));
  std::string text;
  if (sizes.period == 1) {
    text = sizes.first <= 1 ? "any" : fmt::format("any from {} up", sizes.first);
  } else if (sizes.remainders == std::vector<int64_t>{0}) {
    text = fmt::format("multiples of {}", sizes.period);
    if (sizes.last) {
      text += fmt::format(", from {} to {}", sizes.first, *sizes.last);
    } else if (sizes.first > sizes.period) {
      text += fmt::format(", from {} up", sizes.first);
    }
  } else {
    return list_repeating_runs(sizes);
  }
  if (sizes.also.empty()) return text;
  return text + "; also " + list_runs(runs_up_to({.also = sizes.also}, sizes.also.back()));
}

}  // namespace anysize
