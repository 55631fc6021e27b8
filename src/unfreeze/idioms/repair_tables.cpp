// Constants that have an entry for each pixel.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "unfreeze/idioms/position_table.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

using Curve = PositionTable::Curve;
using Units = PositionTable::Units;
using Patterns = std::vector<std::shared_ptr<const Pattern>>;

/// A constant, cut where the tensors that it describes were concatenated.
struct Pieces {
  int64_t along = 0;
  std::vector<Grid> grids;
  /// Of each piece, with its axes merged as the constant has them.
  std::vector<Dims> shapes;
};

Pieces take_apart(const Tensor& table, const Axes& wanted, std::span<const int64_t> symbols) {
  Pieces result;
  const auto is_pieced = [](const Axis& axis) { return !axis.pieces.empty(); };
  const auto pieced = std::find_if(wanted.begin(), wanted.end(), is_pieced);
  if (pieced != wanted.end()) result.along = pieced - wanted.begin();
  const Tensor wide = converted(table, DType::float64);
  const Shape strides = dense_strides(table.shape());
  int64_t start = 0;
  for (const Axis& piece : pieced != wanted.end() ? pieced->pieces : Axes{wanted[0]}) {
    Axes axes = wanted;
    axes[result.along] = piece;
    Grid& grid = result.grids.emplace_back();
    for (const Axis& axis : axes) {
      for (const Expr factor : axis.all_factors()) grid.shape.push_back(factor);
    }
    grid.traced = shape_at(grid.shape, symbols);
    const Shape box = shape_at(result.shapes.emplace_back(lengths_of(axes)), symbols);
    grid.values.resize(element_count(box));
    copy_box(box, sizeof(double), wide.values<double>().data() + start * strides[result.along], strides,
             grid.values.data(), dense_strides(box));
    start += box[result.along];
  }
  return result;
}

/// Writes each piece that has a free axis with `write`, and the others as they are; and joins them.
template <class Write>
void replace_table(Walk& walk, std::size_t input, const Axes& wanted, const Pieces& pieces, Write write) {
  Editor& editor = walk.editor;
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < pieces.grids.size(); ++i) {
    const Grid& grid = pieces.grids[i];
    parts.push_back(grid.free_axes().empty() ? editor.constant(make_tensor(DType::float32, grid.traced, grid.values))
                                             : write(i));
    if (grid.shape != pieces.shapes[i])
      parts.back() = editor.add("Reshape", {parts.back(), editor.list(pieces.shapes[i])});
  }
  const std::string whole =
      parts.size() == 1 ? parts[0] : editor.add("Concat", parts, {attribute("axis", pieces.along)});
  const DType dtype = walk.input(input).dtype;
  editor.set_input(input, dtype == DType::float32 ? whole : editor.cast(whole, dtype));
  walk.replace_input(input, {dtype, lengths_of(wanted)}, wanted);
}

/// Resizes a learned table bicubically along the two axes that run over the image. Any other free axis repeats it.
std::string write_interpolated(Walk& walk, const Grid& grid, const Shape& sides) {
  Editor& editor = walk.editor;
  editor.need_opset(11);
  Shape order;
  for (int64_t axis = 0; axis < ssize(grid.shape); ++axis) {
    if (std::find(sides.begin(), sides.end(), axis) == sides.end()) order.push_back(axis);
  }
  order.insert(order.end(), sides.begin(), sides.end());
  Shape back(order.size());
  Dims moved;
  for (int64_t i = 0; i < ssize(order); ++i) {
    back[order[i]] = i;
    moved.push_back(i + 2 < ssize(order) ? Expr(grid.traced[order[i]]) : grid.shape[order[i]]);
  }
  const Expr planes = product(std::span(moved).first(moved.size() - 2));
  std::string x = editor.constant(make_tensor(DType::float32, grid.traced, grid.values));
  x = editor.add("Transpose", {x}, {attribute("perm", order)});
  x = editor.add("Reshape", {x, editor.list({1, planes, grid.traced[sides[0]], grid.traced[sides[1]]})});
  const std::string sizes = editor.list({1, planes, grid.shape[sides[0]], grid.shape[sides[1]]});
  x = editor.add("Resize", {x, editor.nothing(), editor.nothing(), sizes},
                 {attribute("mode", "cubic"), attribute("coordinate_transformation_mode", "half_pixel")});
  x = editor.add("Transpose", {editor.add("Reshape", {x, editor.list(moved)})}, {attribute("perm", back)});
  return editor.add("Expand", {x, editor.list(grid.shape)});
}

class TableRepair {
 public:
  TableRepair(Walk& walk, std::size_t input, const Axes& wanted)
      : walk_(walk),
        input_(input),
        wanted_(wanted),
        pieces_(take_apart(walk.input(input).constant, wanted, walk.problem.original.symbols)) {
    for (Grid& grid : pieces_.grids) grid.holds_indices = walk.node().type == "ScatterND" && input == 1;
    struct Kind {
      const char* name;
      const char* meaning;
      Units units;
    };
    // Any ramp fits in pixel units, so the fits that need round coefficients come first.
    std::array<Kind, 9> kinds = {{{"cells", "as fractions of the grid", Units::cells},
                                  {"corners", "from 0 to 1, corner to corner", Units::corners},
                                  {"centred-cells", "from -1 to 1, edge to edge", Units::centred_cells},
                                  {"centred-corners", "from -1 to 1, corner to corner", Units::centred_corners},
                                  {"image", "as fractions of the image", Units::image},
                                  {"from-middle", "in pixels from the middle", Units::from_middle},
                                  {"from-half", "in pixels from half the side", Units::from_half},
                                  {"from-end", "in pixels from the last", Units::from_end},
                                  {"pixels", "in pixels", Units::pixels}}};
    // Only if the sides differ can box sizes show that they were divided by them, so then that fit comes first.
    const auto side = [&walk](AxisRole role) { return walk.value_of(walk.problem.side(role).value_or(0)); };
    if (side(AxisRole::height) != side(AxisRole::width))
      std::rotate(kinds.begin(), kinds.begin() + 4, kinds.begin() + 5);
    const Problem& problem = walk.problem;
    for (const Curve curve : {Curve::line, Curve::logit, Curve::sine}) {
      for (const Kind& kind : kinds) {
        if (curve == Curve::sine && kind.units != Units::pixels) continue;
        offer(kind.name, fmt::format("positions {}", kind.meaning), kind.units == Units::pixels,
              [&](const Grid& grid) { return PositionTable::fit(problem, grid, kind.units, curve); });
      }
      if (fits()) return;
    }
    offer("border", "its margins as they are, and what lies between them repeated", false,
          [&](const Grid& grid) { return fit_border(problem, grid); });
    offer("diagonals", "its diagonals continued", false,
          [&](const Grid& grid) { return fit_diagonals(problem, grid); });
    const auto offer_waves = [&](const char* name, std::string_view place, Anchor anchor) {
      offer(name, fmt::format("a sine code that spans each side, taken at {}", place), false,
            [&](const Grid& grid) { return fit_waves(problem, grid, anchor); });
    };
    offer_waves("waves", "the cells' far edges", Anchor::end);
    offer_waves("centred-waves", "the cells' centres", Anchor::centre);
    offer_waves("corner-waves", "points from corner to corner", Anchor::corner);
  }

  bool fits() const { return !candidates_.empty(); }

  /// `is_joined` tells whether the graph forces the table's new shape.
  void rebuild(bool is_joined) {
    const bool is_plain = candidates_.size() == 1 && is_uniform(fits_[0]);
    if (!is_joined) {
      Candidate& keep =
          candidates_.emplace_back(Candidate{"keep", fmt::format("keeps '{}' as it is", walk_.name(input_)), {}, {-1}});
      keep.fits = [input = input_, shape = walk_.input(input_).shape](const Export& other, const Node& counterpart) {
        return counterpart.input(input) == absent || other.trace.facts[counterpart.inputs[input]].shape == shape;
      };
    }
    Justification why;
    if (is_plain && is_joined) why.proof = Proof::others_fail_at_other_sizes("it is the same at every position");
    const Candidate taken = walk_.choose(candidates_, why);
    if (taken.name == "keep") return;
    const Patterns& tables = fits_[walk_.value_of(taken.numbers[0])];
    replace_table(walk_, input_, wanted_, pieces_, [&](std::size_t i) { return tables[i]->write(walk_.editor); });
  }

  void interpolate() {
    const std::string complaint = fmt::format(
        "uses '{}', a table with an entry for each position of {} that was learned, or follows no pattern which "
        "anysize knows",
        walk_.name(input_), in_brackets(lengths_of(wanted_)));
    std::vector<Shape> sides;
    for (const Grid& grid : pieces_.grids) {
      Shape& axes = sides.emplace_back(grid.free_axes());
      std::erase_if(axes, [&](int64_t axis) { return !walk_.problem.is_freed(grid.shape[axis]); });
      if ((!axes.empty() && axes.size() != 2) || !is_float(walk_.input(input_).dtype)) walk_.give_up(complaint);
    }
    if (std::all_of(sides.begin(), sides.end(), [](const Shape& axes) { return axes.empty(); }))
      walk_.give_up(complaint, "", true);
    if (!walk_.problem.options.interpolate_tables) {
      walk_.give_up(complaint, "pass --interpolate-tables to resize the table, which is exact only at the export size");
    }
    walk_.record_guess(
        fmt::format("interpolates '{}' bicubically to {}", walk_.name(input_), in_brackets(lengths_of(wanted_))),
        "a learned table is exact only at the export size");
    replace_table(walk_, input_, wanted_, pieces_, [&](std::size_t i) {
      const Grid& grid = pieces_.grids[i];
      if (!sides[i].empty()) return write_interpolated(walk_, grid, sides[i]);
      const std::string same = walk_.editor.constant(make_tensor(DType::float32, grid.traced, grid.values));
      return walk_.editor.add("Expand", {same, walk_.editor.list(grid.shape)});
    });
  }

 private:
  static bool is_uniform(const Patterns& tables) {
    return std::all_of(tables.begin(), tables.end(), [](const auto& table) { return table->is_uniform(); });
  }

  /// Every pattern fits a uniform table. It is offered only once, by the call with `takes_uniform`.
  template <class Fit>
  void offer(const char* name, const std::string& meaning, bool takes_uniform, Fit fit) {
    Patterns tables;
    for (const Grid& grid : pieces_.grids) {
      tables.push_back(grid.free_axes().empty() ? PositionTable::fit(walk_.problem, grid, Units::pixels, Curve::line)
                                                : fit(grid));
      if (!tables.back()) return;
    }
    if (is_uniform(tables) && !takes_uniform) return;
    const std::string shape = in_brackets(lengths_of(wanted_));
    const std::string& table = walk_.name(input_);
    Candidate candidate{name,
                        is_uniform(tables) ? fmt::format("repeats '{}' to {}", table, shape)
                                           : fmt::format("rebuilds '{}' as {}, with {}", table, shape, meaning),
                        {},
                        {ssize(fits_)}};
    candidate.fits = [tables, input = input_, wanted = wanted_](const Export& other, const Node& counterpart) {
      const Tensor theirs =
          counterpart.input(input) != absent ? other.trace.facts[counterpart.input(input)].constant : Tensor();
      if (!theirs) return true;
      // Where a join forces the shape, another one means that an earlier choice is at fault.
      if (theirs.shape() != shape_at(lengths_of(wanted), other.symbols)) return counterpart.type != "Identity";
      const Pieces pieces = take_apart(theirs, wanted, other.symbols);
      for (std::size_t i = 0; i < tables.size(); ++i) {
        if (!tables[i]->gives(pieces.grids[i], other.symbols, 1e-3)) return false;
      }
      return true;
    };
    candidates_.push_back(std::move(candidate));
    fits_.push_back(std::move(tables));
  }

  Walk& walk_;
  std::size_t input_;
  const Axes& wanted_;
  Pieces pieces_;
  std::vector<Candidate> candidates_;
  /// For each candidate, for each piece.
  std::vector<Patterns> fits_;
};

}  // namespace

void repair_table(Walk& walk, std::size_t input, const Axes& wanted) {
  if (repair_fill_value(walk, input, wanted)) return;
  if (only_repeats(walk.input(input).shape, wanted) && walk.node().type != "ScatterND")
    return repeat_input(walk, input, wanted);
  TableRepair repair(walk, input, wanted);
  if (repair.fits()) {
    repair.rebuild(true);
  } else {
    repair.interpolate();
  }
}

bool offer_table(Walk& walk, std::size_t input, const Axes& wanted) {
  TableRepair repair(walk, input, wanted);
  if (repair.fits()) repair.rebuild(false);
  return repair.fits();
}

void repair_lone_table(Walk& walk, std::size_t input) {
  constexpr int64_t fewest_positions = 4;
  if (!walk.input(input).constant) return;
  Axes wanted = walk.axes(input);
  std::vector<AxisRole> sides = {AxisRole::width, AxisRole::height};
  for (auto axis = wanted.rbegin(); axis != wanted.rend(); ++axis) {
    const int64_t length = walk.value_of(axis->length);
    if (length < fewest_positions) continue;
    const auto has_that_area = [&](const auto& map) { return walk.value_of(map.first * map.second) == length; };
    if (const auto map = std::ranges::find_if(walk.known_maps(), has_that_area); map != walk.known_maps().end())
      *axis = {map->first * map->second, {map->first, map->second}};
    for (const Expr known : walk.known_lengths(length)) {
      const Axis structure = walk.structure_of(known);
      const bool is_next_side = !sides.empty() && role_of(known) == sides[0];
      if (!is_next_side && structure.factors.empty() && structure.pieces.empty()) continue;
      if (is_next_side) sides.erase(sides.begin());
      *axis = structure;
      break;
    }
  }
  if (!to_shape(lengths_of(wanted)) && sides.size() != 1) offer_table(walk, input, wanted);
}

}  // namespace anysize::unfreezer
