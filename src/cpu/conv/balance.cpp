#include "cpu/conv/balance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace anysize::cpu {
namespace {

using std::int64_t;

/// Of Sinkhorn's iteration. On a dense matrix, each divides what is left of the imbalance many times over.
constexpr int sweeps = 3;
/// The squared mean of the magnitudes, over their mean square. A normal distribution has 0.64, and Laplace's 0.5.
constexpr double least_evenness = 0.25;

/// In several sums side by side, which the compiler can make vectors of.
double dot(const std::vector<double>& a, const std::vector<double>& b) {
  std::array<double, 8> sums = {};
  const std::size_t whole = a.size() - a.size() % sums.size();
  for (std::size_t first = 0; first < whole; first += sums.size()) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += a[first + i] * b[first + i];
  }
  for (std::size_t i = whole; i < a.size(); ++i) sums[0] += a[i] * b[i];
  return std::reduce(sums.begin(), sums.end());
}

double factor_for(double sum, int64_t count) { return sum == 0 ? 0 : static_cast<double>(count) / sum; }

double count_live(const std::vector<double>& factors) {
  return static_cast<double>(factors.size()) - static_cast<double>(std::ranges::count(factors, 0.0));
}

}  // namespace

std::optional<Balance> balance_of(const float* matrix, int64_t height, int64_t width) {
  Balance balance = {std::vector<double>(height), std::vector<double>(width, 1)};
  std::vector<double> magnitudes(width);
  // By column, with the rows balanced.
  std::vector<double> sums;
  std::vector<double> squares(width);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    sums.assign(width, 0);
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) magnitudes[x] = std::abs(matrix[y * width + x]);
      const double sum = dot(magnitudes, balance.columns);
      if (!std::isfinite(sum)) return std::nullopt;
      const double factor = balance.rows[y] = factor_for(sum, width);
      for (int64_t x = 0; x < width; ++x) sums[x] += magnitudes[x] *= factor;
      if (sweep + 1 < sweeps) continue;
      for (int64_t x = 0; x < width; ++x) squares[x] += magnitudes[x] * magnitudes[x];
    }
    for (int64_t x = 0; x < width; ++x) balance.columns[x] = factor_for(sums[x], height);
  }

  const double magnitude = dot(sums, balance.columns);
  for (int64_t x = 0; x < width; ++x) squares[x] *= balance.columns[x];
  const double elements = count_live(balance.rows) * count_live(balance.columns);
  if (magnitude * magnitude < least_evenness * elements * dot(squares, balance.columns)) return std::nullopt;

  for (std::vector<double>* factors : {&balance.rows, &balance.columns}) {
    for (double& factor : *factors) factor = factor == 0 ? 0 : std::ldexp(1.0, std::ilogb(factor));
  }
  return balance;
}

}  // namespace anysize::cpu
