#include "tiling/access.h"

#include <algorithm>

namespace anysize::tiling {
namespace {

/// `range` cut down to an axis, and then lengthened to at least `least` elements.
Range within(Range range, int64_t length, int64_t least = 1) {
  const int64_t begin = std::clamp<int64_t>(range.begin, 0, length - least);
  return {begin, std::clamp(range.end, begin + least, length)};
}

}  // namespace

bool Access::may_widen() const {
  return kind == Kind::padded || block > 1 || (kind == Kind::window && pad_after >= extent);
}

Range Access::widened(Range outputs) const {
  switch (kind) {
    case Kind::scaled: return {outputs.begin / block * block, round_up(outputs.end, block)};
    // A piece cannot start past the input's end, since its first pad would be negative.
    case Kind::window: return {std::min(outputs.begin, (length - 1 + pad_before) / stride), outputs.end};
    case Kind::padded: {
      const Range input = input_for(outputs);
      return {std::min(outputs.begin, input.begin + pad_before), std::max(outputs.end, input.end + pad_before)};
    }
    default: return outputs;
  }
}

Range Access::input_for(Range outputs) const {
  const int64_t first = outputs.begin * stride - pad_before;
  const int64_t last = (outputs.end - 1) * stride - pad_before;
  switch (kind) {
    case Kind::whole: break;
    case Kind::same: return outputs;
    case Kind::scaled: return {outputs.begin / block * stride, outputs.end / block * stride};
    case Kind::window: return within({first, last + extent}, length);
    case Kind::transposed:
      return within({ceil_div(outputs.begin + pad_before - std::max(extent, stride) + 1, stride),
                     floor_div(outputs.end - 1 + pad_before, stride) + 1},
                    length);
    case Kind::sliced: return {std::min(first, last), std::max(first, last) + 1};
    case Kind::padded: return within({first, last + 1}, length, extent);
    case Kind::joined: return within({first, last + 1}, length, 0);
    case Kind::resampled: return sampling.inputs_of(outputs);
  }
  return {0, length};
}

}  // namespace anysize::tiling
