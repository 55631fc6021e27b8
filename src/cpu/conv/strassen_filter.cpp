#include "cpu/conv/strassen_filter.h"

#include <cmath>

namespace anysize::cpu {
namespace {

/// In channels of all taps. A strip's weights and a block's operands then fit the second-level cache.
constexpr int64_t deepest_slice = 384;

/// The weights lie densely, one way round or the other.
std::optional<Balance> balance_of(const ConvSpec& spec) {
  const int64_t taps = spec.window.y.kernel * spec.window.x.kernel;
  const int64_t depth = taps * spec.input_channels;
  if (spec.weights.column_stride == 1) return cpu::balance_of(spec.weights.data, depth, spec.output_channels);
  const auto transposed = cpu::balance_of(spec.weights.data, spec.output_channels, depth);
  if (!transposed) return std::nullopt;
  Balance balance = {{}, transposed->rows};
  for (int64_t row = 0; row < depth; ++row)
    balance.rows.push_back(transposed->columns[row % spec.input_channels * taps + row / spec.input_channels]);
  return balance;
}

std::vector<StrassenFilter::Slice> slices_of(int64_t taps, int64_t channels, int64_t unit) {
  const int64_t parts = ceil_div(channels, deepest_slice);
  const int64_t groups = ceil_div(taps, std::max<int64_t>(deepest_slice / channels, 1));
  std::vector<StrassenFilter::Slice> slices;
  for (int64_t i = 0, row = 0; i < groups * parts; ++i) {
    slices.push_back({Range{0, taps}.part(i / parts, groups), Range{0, channels}.part(i % parts, parts, unit), row});
    row += slices.back().depth();
  }
  return slices;
}

/// From a packed strip, with the differences rounded as the kernel rounds them.
void find_excess(const float* weights, int64_t depth, int64_t width, float* to) {
  const int64_t quarter = depth * width;
  std::vector<double> sums(4 * width);
  for (const float* row = weights; row != weights + quarter; row += 2 * width) {
    for (int64_t x = 0; x < width; ++x) {
      const float* b11 = row + x;
      const float* t2 = b11 + quarter;
      const float* b22 = t2 + quarter;
      const float* b21 = b22 + quarter;
      const auto of = [&](const float* b) { return double{b[0]} * b[width]; };
      const auto of_difference = [&](const float* a, const float* b) {
        return double{a[0] - b[0]} * (a[width] - b[width]);
      };
      const double u2 = of(b11) + of(t2);
      const double u3 = u2 + of_difference(b22, t2);
      const double v = of_difference(t2, b11);
      sums[x] += of(b11) + of(b21);
      sums[width + x] += u3 + of(b22);
      sums[2 * width + x] += u2 + of_difference(b21, t2) + v;
      sums[3 * width + x] += u3 + v;
    }
  }
  std::ranges::transform(sums, to, [](double sum) { return static_cast<float>(sum); });
}

}  // namespace

StrassenFilter::StrassenFilter(const Kernels& simd, const ConvSpec& spec, const Balance& balance)
    : slices_(slices_of(spec.window.y.kernel * spec.window.x.kernel, spec.input_channels, 2 * simd.lanes)),
      weights_(DType::float32, {ssize(balance.rows), spec.output_channels}),
      excess_(2 * slices_.size() * spec.output_channels) {
  const int64_t strips = ceil_div(spec.output_channels, 2 * simd.panel_width);
  for (int64_t strip = 0; strip < strips; ++strip)
    strips_.push_back(Range{0, spec.output_channels}.part(strip, strips, 2 * simd.lanes));
  const auto reciprocal = [](double factor) { return factor == 0 ? 0 : 1 / factor; };
  double largest = 0;
  for (const double factor : balance.rows) largest = std::max(largest, std::abs(reciprocal(factor)));
  for (const double factor : balance.rows) row_scales_.push_back(static_cast<float>(reciprocal(factor * largest)));
  for (const double factor : balance.columns)
    column_scales_.push_back(static_cast<float>(reciprocal(factor) * largest));
}

std::optional<StrassenFilter> StrassenFilter::pack(const Machine& machine, const ConvSpec& spec) {
  std::optional<Balance> balance = balance_of(spec);
  if (!balance) return std::nullopt;
  // Every other product of neighbours changes its sign, or the excess of positive numbers would outgrow the result.
  for (std::size_t row = 3; row < balance->rows.size(); row += 4) balance->rows[row] *= -1;
  StrassenFilter filter(machine.simd, spec, *balance);
  // Weights near the ends of the floats' range may need scales beyond them.
  if (!std::ranges::all_of(filter.column_scales_, [](float scale) { return std::isfinite(scale); }))
    return std::nullopt;
  machine.pool.for_each(filter.strips(), [&](int64_t strip, int /*thread*/) {
    for (const Slice& slice : filter.slices_)
      filter.pack_strip(machine.simd, spec.weights, *balance, slice, filter.columns_of(strip));
  });
  return filter;
}

Range StrassenFilter::strips_of(Range columns) const {
  const auto from = [&](int64_t column) {
    return std::ranges::lower_bound(strips_, column, {}, &Range::begin) - strips_.begin();
  };
  return {from(columns.begin), from(columns.end)};
}

void StrassenFilter::pack_strip(const Kernels& simd, MatrixView weights, const Balance& balance, const Slice& slice,
                                Range columns) {
  std::vector<float> strip(slice.depth() * columns.size());
  for (int64_t tap = 0; tap < slice.taps.size(); ++tap) {
    const float* first = weights.data + slice.channels.begin * weights.row_stride + slice.taps.begin + tap;
    pack_panel(simd, {first, weights.row_stride, weights.column_stride}, slice.channels.size(),
               {columns.begin, columns.size(), columns.size()}, &strip[tap * slice.channels.size() * columns.size()]);
  }
  for (int64_t row = 0; row < slice.depth(); ++row) {
    for (int64_t x = 0; x < columns.size(); ++x) {
      float& weight = strip[row * columns.size() + x];
      weight = static_cast<float>(weight * balance.rows[slice.first_row + row] * balance.columns[columns.begin + x]);
    }
  }

  const int64_t width = columns.size() / 2;
  const int64_t quarter = slice.depth() / 2 * width;
  float* to = weights_.values<float>().data() + offset_of(slice, columns);
  for (int64_t k = 0; k < slice.depth() / 2; ++k, to += width) {
    const float* even = &strip[(k + k / simd.lanes * simd.lanes) * columns.size()];
    const float* odd = even + simd.lanes * columns.size();
    for (int64_t x = 0; x < width; ++x) {
      to[x] = even[x];
      to[quarter + x] = odd[width + x] - even[width + x] + even[x];
      to[2 * quarter + x] = odd[width + x];
      to[3 * quarter + x] = odd[x];
    }
  }
  if (simd.strassen.uses_adders)
    find_excess(to - quarter, slice.depth() / 2, width, &excess_[excess_offset_of(slice, columns)]);
}

}  // namespace anysize::cpu
