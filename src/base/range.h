#pragma once

#include <algorithm>

#include "base/arithmetic.h"

namespace anysize {

/// From `begin` up to, and without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  Range shifted(int64_t by) const { return {begin + by, end + by}; }
  int64_t size() const { return end - begin; }
  bool operator==(const Range& other) const = default;

  /// One of `parts` nearly equal pieces, cut at multiples of `unit` from `begin`.
  Range part(int64_t index, int64_t parts, int64_t unit = 1) const {
    const int64_t units = ceil_div(size(), unit);
    const auto cut = [&](int64_t i) { return std::min(end, begin + ceil_div(units * i, parts) * unit); };
    return {cut(index), cut(index + 1)};
  }

  /// One of `parts` pieces, no more than its size, that shrink towards the end. The first is up to three times their
  /// mean.
  Range tapering_part(int64_t index, int64_t parts) const {
    const auto cut = [&](int64_t i) {
      const int64_t left = parts - i;
      return end - left - (size() - parts) * left * left * left / (parts * parts * parts);
    };
    return {cut(index), cut(index + 1)};
  }

  /// Takes this as a stretch of lines of `length` laid end to end, and calls `visit(line, range within it)`.
  template <class Visit>
  void for_each_line(int64_t length, const Visit& visit) const {
    for (int64_t line = begin / length; line * length < end; ++line) {
      visit(line, Range{std::max<int64_t>(begin - line * length, 0), std::min(end - line * length, length)});
    }
  }
};

}  // namespace anysize
