// Constants with an entry for each pixel, and the patterns by which they can be continued to other sizes.
#pragma once

#include "unfreeze/solver/walk.h"

namespace anysize::unfreezer {

/// A table, or one piece of it, with merged axes taken apart. Its free axes run over pixels, or over the batch.
struct Grid {
  Dims shape;
  /// At the export size.
  Shape traced;
  std::vector<double> values;
  /// Whether its last axis holds each element's own position, which a free axis of length 1 cannot show.
  bool holds_indices = false;

  Shape free_axes() const;
};

/// A grid's elements at every size.
class Pattern {
 public:
  virtual ~Pattern() = default;

  /// Adds the nodes that compute it, in float32 and of the grid's shape.
  virtual std::string write(Editor& editor) const = 0;
  virtual std::vector<double> at(std::span<const int64_t> symbols) const = 0;
  virtual bool is_uniform() const { return false; }

  /// Whether it gives a grid's elements, each to within this share of itself or of 1.
  bool gives(const Grid& grid, std::span<const int64_t> symbols, double tolerance) const;
};

/// Where a pixel lies in a side that runs from 0 to 1.
enum class Anchor { end, centre, corner };

// Each of these gives null unless the grid has the pattern.

/// A smooth function of the row plus one of the column, as a sine code is, even after a learned projection.
std::shared_ptr<const Pattern> fit_waves(const Problem& problem, const Grid& grid, Anchor anchor);

/// Fixed margins around an inner part that repeats: the mask of shifted windows or of a border, or a Bayer pattern.
std::shared_ptr<const Pattern> fit_border(const Problem& problem, const Grid& grid);

/// A square that is the same along each diagonal, and beyond the first few: a causal mask, or the identity.
std::shared_ptr<const Pattern> fit_diagonals(const Problem& problem, const Grid& grid);

}  // namespace anysize::unfreezer
