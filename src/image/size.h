// The size of a picture, and the limits on it.
#pragma once

#include <string>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace anysize::image {

inline constexpr int64_t longest_side = int64_t{1} << 20;
inline constexpr int64_t most_pixels = int64_t{1} << 28;
inline constexpr int64_t most_samples = 4 * most_pixels;

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size& other) const = default;
};

/// "480x640"
inline std::string describe(Size size) { return fmt::format("{}x{}", size.height, size.width); }

// In these two, `subject` starts the message, and the size follows it.

/// The one limit on a picture that is never held whole.
template <class E>
void check_sides(Size size, std::string_view subject) {
  if (size.height > longest_side || size.width > longest_side)
    fail<E>("{} {}, over the limit of {} pixels on a side", subject, describe(size), longest_side);
}

template <class E>
void check_limits(Size size, std::string_view subject, int64_t channels = 1) {
  if (size.height > longest_side || size.width > longest_side || size.height * size.width > most_pixels) {
    fail<E>("{} {}, over the limit of {} pixels, and {} on a side", subject, describe(size), most_pixels, longest_side);
  }
  if (size.height * size.width > most_samples / channels) {
    fail<E>("{} {} in {} bands, over the limit of {} values", subject, describe(size), channels, most_samples);
  }
}

/// The way on, for a picture that could be taken in pieces.
inline constexpr std::string_view advice_to_stream = "A tiled run (--tiled) takes larger ones";

/// As `check_limits`, for such a picture that is to be held whole.
template <class E = Error>
void check_limits_or_advise(Size size, std::string_view subject, int64_t channels = 1) {
  try {
    check_limits<E>(size, subject, channels);
  } catch (const Error& refusal) {
    if (size.height > longest_side || size.width > longest_side) throw;
    fail<E>("{}. {}", refusal.what(), advice_to_stream);
  }
}

}  // namespace anysize::image
