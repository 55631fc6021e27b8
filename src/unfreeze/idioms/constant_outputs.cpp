// Outputs that are constants: a detector's anchors, or the picture's size. The subject ends in an Identity for each.
#include <algorithm>

#include "base/fail.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

// A shorter axis is the four corners of a box.
constexpr int64_t fewest_output_positions = 5;
constexpr int64_t most_anchors_in_a_cell = 12;
constexpr std::size_t most_pyramid_levels = 6;

/// An axis that lists the cells of one map or of a pyramid's maps, with as many anchors in each, if one has this
/// length.
std::optional<Axis> cells_of_maps(const Walk& walk, int64_t length) {
  // Of the maps that were as large, the last is the one that a head reads.
  std::map<int64_t, std::pair<Expr, Expr>, std::greater<>> by_area;
  for (const auto& [h, w] : walk.known_maps()) by_area.insert_or_assign(walk.value_of(h * w), std::pair{h, w});
  for (int64_t anchors = 1; anchors <= most_anchors_in_a_cell; ++anchors) {
    for (auto first = by_area.begin(); first != by_area.end(); ++first) {
      Axis axis;
      for (auto level = first; level != by_area.end() && axis.pieces.size() < most_pyramid_levels; ++level) {
        Dims factors = {level->second.first, level->second.second};
        if (anchors > 1) factors.emplace_back(anchors);
        axis.length += axis.pieces.emplace_back(Axis{product(factors), factors}).length;
        if (walk.value_of(axis.length) == length) return axis.pieces.size() == 1 ? axis.pieces[0] : axis;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void repair_constant_output(Walk& walk) {
  const Tensor constant = walk.input(0).constant;
  if (!constant || !walk.problem.uses.is_output(walk.node().outputs[0])) return;
  repair_lone_table(walk, 0);
  if (walk.own_decision() != nullptr) return;
  Axes wanted = walk.axes(0);
  for (Axis& axis : wanted) {
    const int64_t length = walk.value_of(axis.length);
    const std::optional<Axis> cells = length >= fewest_output_positions ? cells_of_maps(walk, length) : std::nullopt;
    if (!cells) continue;
    const Axis written = std::exchange(axis, *cells);
    if (offer_table(walk, 0, wanted)) return;
    axis = written;
  }
  for (const int64_t length : constant.shape()) {
    const Dims known = length >= fewest_output_positions ? walk.known_lengths(length) : Dims();
    if (known.empty()) continue;
    walk.give_up(
        fmt::format("is a constant with an entry for each of {} positions, and follows no pattern which anysize knows",
                    to_string(known[0])),
        "remove that output, and compute it where it is used");
  }
  repair_number(walk, 0);
}

}  // namespace anysize::unfreezer
