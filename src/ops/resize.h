// Resize and Upsample, of every opset. resize_sampling.h says where they read.
#pragma once

#include <span>

#include "graph/op.h"
#include "ops/resize_sampling.h"

namespace anysize {

/// The inputs are X, roi, scales and sizes. All but X may be absent or empty, but one of the last two is given.
struct Resize final : Op {
  static constexpr int64_t roi_input = 1;
  static constexpr int64_t scales_input = 2;
  static constexpr int64_t sizes_input = 3;

  enum class Aspect { stretch, not_larger, not_smaller };

  SamplingRule rule;
  /// The axes that roi, scales and sizes speak of; they may count from the end. Empty: all.
  std::vector<int64_t> axes;
  Aspect aspect = Aspect::stretch;
  float extrapolation_value = 0;
  /// By axis, in a tiled run: how the whole picture is sampled. There are then no roi and scales, and in place of the
  /// sizes, for each axis in turn, where the input's piece starts and where the output's does.
  std::vector<AxisSampling> whole;

  /// Whether `sampling` alone gives the output, with no element extrapolated.
  bool is_separable() const { return rule.coordinates != Coordinates::tf_crop_and_resize; }

  /// Whether `axis` is copied at every size.
  bool keeps_axis(const Operands& inputs, int64_t axis) const;

  /// Whether it changes only the height and width of a picture, NCHW or NHWC.
  bool resizes_picture(const Operands& inputs) const;
  /// Whether it could, for all that is known of its scales or sizes.
  bool may_resize_picture(const Operands& inputs) const;

  /// For one run. `output` is the shape that the shape rule gave; the last three are the inputs' elements, or empty.
  AxisSampling sampling(int64_t axis, std::span<const int64_t> input, std::span<const int64_t> output,
                        std::span<const float> scales, std::span<const int64_t> sizes,
                        std::span<const float> roi = {}) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// The shape rule of a Resize, as a node of its own. Input 0 is X's shape, and the others are the Resize's. The output
/// has an empty axis and then the Resize's lengths.
struct ResizeLengths final : Op {
  Resize resize;

  void infer(Inference& node) const override;
  void run(Call& /*call*/) const override {}
};

}  // namespace anysize
