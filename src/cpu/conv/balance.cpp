#include "cpu/conv/balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace anysize::cpu {
namespace {

/// Of Sinkhorn's iteration. On a dense matrix, each divides what is left of the imbalance many times over.
constexpr int sweeps = 3;
/// The squared mean of the magnitudes, over their mean square. A normal distribution has 0.64, and Laplace's 0.5.
constexpr double least_evenness = 0.25;

double reciprocal_or_zero(double x) { return x == 0 ? 0 : 1 / x; }

double power_of_two_below(double x) { return x == 0 ? 0 : std::ldexp(1.0, std::ilogb(x)); }

}  // namespace

std::optional<Balance> balance(Tensor& matrix) {
  const auto height = static_cast<std::size_t>(matrix.shape()[0]);
  const auto width = static_cast<std::size_t>(matrix.shape()[1]);
  const auto row = [&, values = matrix.values<float>()](std::size_t y) { return values.subspan(y * width, width); };

  // What each row and column is multiplied by, for a mean magnitude of 1.
  std::vector<double> down(height);
  std::vector<double> across(width, 1);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    std::vector<double> sums(width);
    for (std::size_t y = 0; y < height; ++y) {
      const std::span<const float> values = row(y);
      const double sum = std::transform_reduce(values.begin(), values.end(), across.begin(), 0.0, std::plus(),
                                               [](float value, double factor) { return std::abs(value) * factor; });
      if (!std::isfinite(sum)) return std::nullopt;
      const double factor = down[y] = reciprocal_or_zero(sum / static_cast<double>(width));
      for (std::size_t x = 0; x < width; ++x) sums[x] += std::abs(values[x]) * factor;
    }
    for (std::size_t x = 0; x < width; ++x) across[x] = reciprocal_or_zero(sums[x] / static_cast<double>(height));
  }

  std::ranges::transform(down, down.begin(), power_of_two_below);
  std::ranges::transform(across, across.begin(), power_of_two_below);
  double largest_row = 0;
  for (const double factor : down) largest_row = std::max(largest_row, reciprocal_or_zero(factor));
  Balance scales;
  for (const double factor : down) scales.rows.push_back(static_cast<float>(reciprocal_or_zero(factor * largest_row)));
  for (const double factor : across)
    scales.columns.push_back(static_cast<float>(reciprocal_or_zero(factor) * largest_row));

  std::vector<float> magnitudes(width);
  std::vector<float> squares(width);
  for (std::size_t y = 0; y < height; ++y) {
    const std::span<float> values = row(y);
    for (std::size_t x = 0; x < width; ++x) {
      const float value = values[x] = static_cast<float>(values[x] * down[y] * across[x]);
      magnitudes[x] += std::abs(value);
      squares[x] += value * value;
    }
  }
  const auto live = [](const std::vector<double>& factors) {
    return static_cast<double>(std::ranges::count_if(factors, [](double factor) { return factor != 0; }));
  };
  const double magnitude = std::reduce(magnitudes.begin(), magnitudes.end(), 0.0);
  const double square = std::reduce(squares.begin(), squares.end(), 0.0);
  const bool is_even = magnitude * magnitude >= least_evenness * live(down) * live(across) * square;
  if (!is_even || std::ranges::any_of(scales.columns, [](float scale) { return std::isinf(scale); }))
    return std::nullopt;
  return scales;
}

}  // namespace anysize::cpu
