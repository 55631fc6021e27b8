#include "unfreeze/solver/spans.h"

#include <algorithm>
#include <cmath>

namespace anysize::unfreezer {
namespace {

constexpr int cost_of_placement = 3;

/// How a span's two numbers follow from its length: that of the cut, or the sum of the pads.
enum class Placement { after_its_start, centred, centred_late };

/// The first hole keeps the start unless the span is centred, and the second takes the length.
class Respelling {
 public:
  Respelling(const Holes& written, std::vector<Span> spans, Placement placement)
      : written_(written), spans_(std::move(spans)), placement_(placement) {}

  /// Nothing if some export does not place its spans like this.
  std::optional<Holes> holes() const {
    Holes holes = written_;
    for (const Span& span : spans_) {
      Hole& first = holes.all[span.first];
      Hole& second = holes.all[span.second];
      if (first.seen.size() != second.seen.size() || (span.pads && !is_centred())) return std::nullopt;
      for (std::size_t i = 0; i < first.seen.size(); ++i) {
        double& start = first.seen[i].value;
        double& length = second.seen[i].value;
        if (!span.pads && (start < 0 || length < 0)) return std::nullopt;
        length += span.pads ? start : -start;
        if (!is_centred()) continue;
        if (evaluate(centred_start(span, std::llround(length)), first.seen[i].symbols) != std::llround(start))
          return std::nullopt;
        start = 0;
      }
    }
    if (std::ranges::none_of(holes.all, [](const Hole& hole) { return varies(hole.seen); })) return std::nullopt;
    holes.shape_with = [this](const Dims& values) { return written_.shape_with(as_written(values)); };
    holes.operands_with = [this](const Dims& values) {
      return written_.operands_with ? written_.operands_with(as_written(values)) : as_written(values);
    };
    return holes;
  }

  Dims as_written(Dims values) const {
    for (const Span& span : spans_) {
      if (is_centred()) values[span.first] = centred_start(span, values[span.second]);
      values[span.second] += span.pads ? -values[span.first] : values[span.first];
    }
    return values;
  }

 private:
  bool is_centred() const { return placement_ != Placement::after_its_start; }

  Expr centred_start(const Span& span, Expr length) const {
    const Expr around = span.pads ? length : written_.all[span.first].along - length;
    return placement_ == Placement::centred ? floor_div(around, 2) : ceil_div(around, 2);
  }

  const Holes& written_;
  std::vector<Span> spans_;
  Placement placement_;
};

}  // namespace

std::optional<Dims> fill_spans(Walk& walk, const Holes& holes, const std::vector<Span>& spans) {
  std::vector<Span> free_spans;
  std::ranges::copy_if(spans, std::back_inserter(free_spans),
                       [&](const Span& span) { return walk.problem.is_freed(holes.all[span.first].along); });
  const auto has_a_moving_start = [&holes](const Span& span) { return varies(holes.all[span.first].seen); };
  if (std::ranges::none_of(free_spans, has_a_moving_start)) return fill_holes(walk, holes);

  std::optional<Placement> cheapest;
  int least_cost = cost_of_filling(walk, holes);
  for (const Placement placement : {Placement::centred, Placement::centred_late, Placement::after_its_start}) {
    const Respelling respelling(holes, free_spans, placement);
    const std::optional<Holes> respelled = respelling.holes();
    const int cost = respelled ? cost_of_placement + cost_of_filling(walk, *respelled) : least_cost;
    if (cost < least_cost) cheapest = placement;
    least_cost = std::min(least_cost, cost);
  }
  if (!cheapest) return fill_holes(walk, holes);
  const Respelling respelling(holes, free_spans, *cheapest);
  const std::optional<Dims> values = fill_holes(walk, respelling.holes().value());
  return values ? std::optional(respelling.as_written(*values)) : std::nullopt;
}

}  // namespace anysize::unfreezer
