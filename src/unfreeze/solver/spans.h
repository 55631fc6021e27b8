// Two holes that are about one stretch of an axis. A program seldom works out both by themselves: it has a length, and
// centres it or adds it to a start. [(W-20)//2, (W+21)//2] is dear as two formulas, and cheap as a centred 20.
#pragma once

#include "unfreeze/solver/holes.h"

namespace anysize::unfreezer {

/// By their places among the holes: the start and the end of a cut, or the pads before and after an axis.
struct Span {
  std::size_t first = 0;
  std::size_t second = 0;
  bool pads = false;
};

/// As `fill_holes`. Where the exports differ in a span, the grammar is asked for it in the way that costs least.
std::optional<Dims> fill_spans(Walk& walk, const Holes& holes, const std::vector<Span>& spans);

}  // namespace anysize::unfreezer
