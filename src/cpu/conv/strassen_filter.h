// A layer's weights as Strassen's method reads them: balanced, cut into slices of rows and strips of columns, and each
// of those into quarters.
#pragma once

#include <optional>
#include <vector>

#include "cpu/conv/balance.h"
#include "cpu/conv/layers.h"

namespace anysize::cpu {

/// The matrix has a row for each tap and input channel.
class StrassenFilter {
 public:
  /// Rows that are multiplied at a time: several whole taps, or a part of one.
  struct Slice {
    Range taps;
    Range channels;
    int64_t first_row = 0;

    int64_t depth() const { return taps.size() * channels.size(); }
    /// Of the seven left operands, for one pair of pixels.
    int64_t operand_floats() const { return strassen_products * depth() / 2; }
  };

  /// Nothing for weights that cannot be balanced.
  static std::optional<StrassenFilter> pack(const Machine& machine, const ConvSpec& spec);

  /// The first is the deepest.
  const std::vector<Slice>& slices() const { return slices_; }
  /// A strip is two panels.
  int64_t strips() const { return ssize(strips_); }
  Range columns_of(int64_t strip) const { return strips_[strip]; }
  /// Those that make up these columns.
  Range strips_of(Range columns) const;

  /// As `StrassenBlock::weights`.
  const float* weights_of(const Slice& slice, int64_t strip) const {
    return floats_of(weights_) + offset_of(slice, strips_[strip]);
  }
  /// As `StrassenBlock::column_excess`.
  const float* excess_of(const Slice& slice, int64_t strip) const {
    return excess_.data() + excess_offset_of(slice, strips_[strip]);
  }
  int64_t bytes() const { return static_cast<int64_t>(weights_.bytes()); }

  /// These two undo the balance. No row's scale is above 1, so that no input overflows.
  const std::vector<float>& row_scales() const { return row_scales_; }
  const std::vector<float>& column_scales() const { return column_scales_; }

 private:
  StrassenFilter(const Kernels& simd, const ConvSpec& spec, const Balance& balance);

  int64_t offset_of(const Slice& slice, Range columns) const {
    return slice.first_row * ssize(column_scales_) + columns.begin * slice.depth();
  }

  int64_t excess_offset_of(const Slice& slice, Range columns) const {
    return 2 * ((&slice - slices_.data()) * ssize(column_scales_) + columns.begin);
  }

  void pack_strip(const Kernels& simd, MatrixView weights, const Balance& balance, const Slice& slice, Range columns);

  std::vector<Slice> slices_;
  std::vector<Range> strips_;
  std::vector<float> row_scales_;
  std::vector<float> column_scales_;
  Tensor weights_;
  std::vector<float> excess_;
};

}  // namespace anysize::cpu
