// Where Resize reads its input: the one definition of indices and weights, for every kernel of every back end.
//
// Resizing is separable. Along each axis, an output element is a weighted sum of a few input elements, its taps:
//
//   const AxisSampling rows = resize.sampling(2, input_shape, output_shape, scales, sizes, roi);
//   rows.fill(index, weight);  // out[o] = sum over t of weight[o * rows.taps() + t] * in[index[o * rows.taps() + t]]
//
// docs/resize.md gives the formulas of each `Match`. Nothing here allocates.
#pragma once

#include <cstdint>
#include <optional>

#include "anysize/match.h"
#include "base/range.h"

namespace anysize {

enum class Interpolation { nearest, linear, cubic };

/// How an output position maps to an input position.
enum class Coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

/// Which element is the nearest. `legacy`, before opset 11, is `floor` when enlarging and `ceil` when shrinking.
enum class NearestRule { round_prefer_floor, round_prefer_ceil, floor, ceil, legacy };

/// The attributes that decide the sampling. They are the same for every axis.
struct SamplingRule {
  Match match = Match::onnxruntime;
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  NearestRule nearest = NearestRule::round_prefer_floor;
  float cubic_coefficient = -0.75F;
  bool antialias = false;
  bool exclude_outside = false;

  /// The linear or cubic filter, at a distance that is not negative.
  double weight_at(double distance) const;
};

/// The double that a Python program most likely wrote for a scale that its file holds as a float: the shortest decimal
/// or the simplest fraction that rounds to it. So 0.7F gives 0.7, and 1.3636364F gives 15.0 / 11.
double scale_as_written(float scale);

struct AxisSampling {
  SamplingRule rule;
  std::int64_t input_length = 1;
  std::int64_t output_length = 1;
  /// As the library that is matched would hold it; 0 where only the lengths are given.
  double given_scale = 0;
  /// The crop, for `tf_crop_and_resize`.
  float roi_start = 0;
  float roi_end = 1;
  /// Whether the axis is copied. It then has one tap.
  bool is_copy = false;

  /// Where the input and the output are only pieces of their axes. Positions are still those of the whole.
  struct Piece {
    std::int64_t whole_input;
    std::int64_t whole_output;
    std::int64_t first_input;
    std::int64_t first_output;
  };
  std::optional<Piece> piece;

  /// How many input elements each output element reads.
  int taps() const;

  /// Writes `output_length * taps()` entries to each. Indices lie inside the input, and those of one output element
  /// never decrease. The input must not be empty.
  void fill(std::int32_t* index, float* weight) const;
  void fill(std::int32_t* index, double* weight) const;

  /// The input elements that these output elements read, of which there must be some. Not for a piece.
  Range inputs_of(Range outputs) const;

  /// Whether this output element lies outside the crop's input, and takes the extrapolation value instead.
  bool is_outside(std::int64_t output) const;
};

}  // namespace anysize
