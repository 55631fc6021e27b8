// How Strassen's method pairs an image's pixels: each with the one below it, and in an odd last row with the one beside
// it. Bands and strips start at even places, so a pixel's partner does not depend on how the work is split.
#pragma once

#include "cpu/conv/layer.h"

namespace anysize::cpu {

/// For an even `y`, or the height.
inline int64_t pairs_above(const Image& image, int64_t y) { return ceil_div(y * image.width, 2); }
inline int64_t pairs_in(const Image& image) { return pairs_above(image, image.height); }

/// The first or the second pixels of neighbouring pairs, which lie along a row. The last may be past an odd row's end.
struct PairedRun {
  int64_t y = 0;
  int64_t x = 0;
  int64_t step = 1;
  /// In a list of pixels, of which they take every other.
  Range places;

  /// Lists these pixels of a row. Those outside `width` get `elsewhere`.
  template <class Pointer>
  void point_at(Target row, int64_t width, Pointer elsewhere, Pointer* list) const {
    for (int64_t place = places.begin, column = x; place < places.end; place += 2, column += step)
      list[place] = column >= 0 && column < width ? row[column] : elsewhere;
  }
};

/// Of these pairs, which are listed from `place` on.
template <class Visit>
void for_each_paired_run(const Image& image, Range pairs, int64_t place, const Visit& visit) {
  pairs.for_each_line(image.width, [&](int64_t band, Range own) {
    const bool has_two_rows = 2 * band + 1 < image.height;
    for (int64_t i = 0; i < 2; ++i) {
      const Range places = {place + i, place + 2 * own.size()};
      visit(has_two_rows ? PairedRun{2 * band + i, own.begin, 1, places}
                         : PairedRun{2 * band, 2 * own.begin + i, 2, places});
    }
    place += 2 * own.size();
  });
}

}  // namespace anysize::cpu
