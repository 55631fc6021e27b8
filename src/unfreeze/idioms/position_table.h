// Constants that are a function of position: cell grids, anchors, strides, coordinate ramps and sine codes.
//
// A table has free axes, which run over pixels, and fixed ones. For each place along the fixed axes, its elements are
//
//   curve(base + sum over the free axes of (slope * (position - origin) + offset) / divisor)
//
// where the divisor is 1 for pixel units, or else the length of that axis, that less one, or the image's side.
#pragma once

#include "unfreeze/idioms/table.h"

namespace anysize::unfreezer {

class PositionTable final : public Pattern {
 public:
  /// The three after `pixels` count pixels too: from the middle of the centres, of the edges, or from the last pixel.
  enum class Units { pixels, from_middle, from_half, from_end, cells, corners, centred_cells, centred_corners, image };
  enum class Curve { line, logit, sine };

  /// Null unless the grid is such a function, with round coefficients where `units` are not pixels.
  static std::shared_ptr<const Pattern> fit(const Problem& problem, const Grid& grid, Units units, Curve curve);

  std::string write(Editor& editor) const override;
  std::vector<double> at(std::span<const int64_t> symbols) const override;
  bool is_uniform() const override;

 private:
  struct Term {
    int64_t axis = 0;
    Expr divisor;
    /// For each place along the fixed axes.
    std::vector<double> slopes;
    std::vector<double> offsets;
    /// Twice the position that counts as 0.
    Expr doubled_origin = 0;
  };

  bool express_in(const Problem& problem, Units units);
  bool move_origins(const Problem& problem, Units units);
  bool scale_with_image(const Problem& problem);

  Dims shape_;
  /// With 1 along the free axes.
  Shape columns_;
  Curve curve_ = Curve::line;
  bool clipped_ = false;
  std::vector<double> bases_;
  std::vector<Term> terms_;
};

}  // namespace anysize::unfreezer
