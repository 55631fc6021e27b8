// Between real numbers and the integers that stand for them: real = (integer - zero_point) * scale.
#pragma once

#include <span>

#include "graph/op.h"

namespace anysize {

/// What one scale and zero point cover: the whole tensor where there is one of them, and otherwise each place along
/// `axis`, or each block of `block_size` places.
struct Granularity {
  /// May count from the end.
  int64_t axis = 1;
  int64_t block_size = 0;

  /// Requires that `parameter`, the shape of scales or zero points, suits `shape`.
  void check(Inference& node, const Dims& parameter, const Dims& shape) const;

  /// The parameter of each element of a tensor of `shape`; `fallback` where `parameter` is absent.
  std::vector<double> spread(const Tensor& parameter, const Shape& shape, double fallback) const;
};

/// The inputs are X, the scale and the optional zero point.
struct QuantizeLinear final : Op {
  Granularity granularity;
  /// Where there is no zero point to tell.
  DType dtype = DType::uint8;
  /// Of the division. Not set: the scale's.
  std::optional<DType> precision;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

struct DequantizeLinear final : Op {
  Granularity granularity;
  /// Not set: the scale's.
  std::optional<DType> dtype;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Gives uint8 values, and the scale and zero point that it chose for them.
struct DynamicQuantizeLinear final : Op {
  struct Choice {
    float scale;
    int zero_point;
  };

  /// For values between `lowest` and `highest`.
  static Choice choose(float lowest, float highest);

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

/// Rounds each of `steps`, a real over its scale, to even; adds its zero point; and saturates into `output`.
void write_quantized(std::vector<double> steps, std::span<const double> zero_points, Tensor& output);

}  // namespace anysize
