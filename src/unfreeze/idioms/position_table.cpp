#include "unfreeze/idioms/position_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "base/indexing.h"

namespace anysize::unfreezer {
namespace {

using Curve = PositionTable::Curve;
using Units = PositionTable::Units;

bool is_zero(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return value == 0; });
}

/// Snaps a number to the nearest multiple of `unit`, if that is where it lies.
bool snap(double& value, double unit, double tolerance = 1e-3) {
  const double nearest = std::round(value / unit) * unit;
  if (std::abs(value - nearest) > tolerance) return false;
  value = nearest;
  return true;
}

/// The frequency and phase of sin(frequency * i + phase), for a sine or a cosine that starts at position 0.
std::pair<double, double> fit_wave(const std::vector<double>& samples) {
  const bool is_cosine = samples[0] > 0.5;
  const double phase = is_cosine ? std::numbers::pi / 2 : 0;
  const auto angle = [is_cosine](double y) {
    return is_cosine ? std::acos(std::clamp(y, -1.0, 1.0)) : std::asin(std::clamp(y, -1.0, 1.0));
  };
  double frequency = angle(samples[1]);
  // A slow wave has barely moved after one step, so the furthest sample on its first quarter tells more.
  if (const auto last = static_cast<double>(samples.size() - 1); std::abs(frequency) * last < 1)
    frequency = angle(samples.back()) / last;
  for (int round = 0; round < 4; ++round) {
    double pull = 0;
    double weight = 1e-30;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const auto x = static_cast<double>(i);
      const double gradient = x * std::cos(frequency * x + phase);
      pull += gradient * (samples[i] - std::sin(frequency * x + phase));
      weight += gradient * gradient;
    }
    if (weight > 1e-12) frequency += pull / weight;
  }
  return {frequency, phase};
}

}  // namespace

std::shared_ptr<const Pattern> PositionTable::fit(const Problem& problem, const Grid& grid, Units units, Curve curve) {
  PositionTable table;
  table.shape_ = grid.shape;
  table.columns_ = grid.traced;
  table.curve_ = curve;
  for (const int64_t axis : grid.free_axes()) {
    table.columns_[axis] = 1;
    table.terms_.push_back({axis, 1});
  }
  const Shape strides = dense_strides(grid.traced);
  const auto straightened = [curve](double y) { return curve == Curve::logit ? 1 / (1 + std::exp(-y)) : y; };
  for_each_index(table.columns_, [&](const Shape& column, int64_t) {
    const int64_t origin = offset_of(column, strides);
    double base = straightened(grid.values[origin]);
    if (curve == Curve::sine) base = base > 0.5 ? std::numbers::pi / 2 : 0;
    table.bases_.push_back(base);
    for (Term& term : table.terms_) {
      std::vector<double> samples;
      for (int64_t i = 0; i < grid.traced[term.axis]; ++i)
        samples.push_back(straightened(grid.values[origin + i * strides[term.axis]]));
      double slope = grid.holds_indices && samples.size() == 1 && column.back() == term.axis ? 1 : 0;
      if (samples.front() != samples.back() || (samples.size() > 1 && samples[0] != samples[1])) {
        slope = curve == Curve::sine ? fit_wave(samples).first
                                     : (samples.back() - samples.front()) / static_cast<double>(samples.size() - 1);
      }
      term.slopes.push_back(slope);
      term.offsets.push_back(0);
    }
  });
  if (!table.express_in(problem, units)) return nullptr;

  // A logit magnifies the rounding of what it was taken of, which may have been done in half precision.
  const double tolerance = curve == Curve::logit ? 1e-3 : 2e-5;
  return table.gives(grid, problem.original.symbols, tolerance) ? std::make_shared<PositionTable>(table) : nullptr;
}

bool PositionTable::express_in(const Problem& problem, Units units) {
  if (units == Units::pixels) return true;
  if (units == Units::from_middle || units == Units::from_half || units == Units::from_end)
    return move_origins(problem, units);
  const bool is_centred = units == Units::centred_cells || units == Units::centred_corners;
  for (Term& term : terms_) {
    if (is_zero(term.slopes)) continue;
    const Expr length = shape_[term.axis];
    const auto side = problem.side(role_of(length));
    if (units == Units::image && !side) return false;
    term.divisor = units == Units::image                                        ? *side
                   : units == Units::corners || units == Units::centred_corners ? max(length - 1, 1)
                                                                                : length;
    const auto divisor = static_cast<double>(problem.value_of(term.divisor));
    for (std::size_t column = 0; column < bases_.size(); ++column) {
      double& slope = term.slopes[column];
      if (slope == 0) continue;
      // From 0 to 1 or from -1 to 1; or else whole strides over the image's side.
      slope *= divisor;
      term.offsets[column] = (bases_[column] + (is_centred ? std::copysign(1.0, slope) : 0)) * divisor;
      bases_[column] = is_centred ? -std::copysign(1.0, slope) : 0;
      if (!snap(slope, 1, 1e-2) || !snap(term.offsets[column], 0.5, 1e-2)) return false;
      if (units != Units::image && std::abs(slope) != (is_centred ? 2 : 1)) return false;
      if (std::abs(term.offsets[column]) > std::abs(slope)) return false;
    }
  }
  return units != Units::image || scale_with_image(problem);
}

/// Holds if every ramp is 0 there.
bool PositionTable::move_origins(const Problem& problem, Units units) {
  for (Term& term : terms_) {
    const Expr length = shape_[term.axis];
    term.doubled_origin = units == Units::from_half     ? length
                          : units == Units::from_middle ? length - 1
                                                        : 2 * length - 2;
    for (std::size_t column = 0; column < bases_.size(); ++column)
      bases_[column] += term.slopes[column] * static_cast<double>(problem.value_of(term.doubled_origin)) / 2;
  }
  return std::ranges::all_of(bases_, [](double base) { return std::abs(base) < 1e-4; });
}

/// Prior boxes: pairs of a width and a height in pixels, divided by the image's, and clipped to 1.
bool PositionTable::scale_with_image(const Problem& problem) {
  const auto width = problem.side(AxisRole::width);
  const auto height = problem.side(AxisRole::height);
  if (!width || !height || columns_.back() % 2 != 0) return false;
  clipped_ = curve_ == Curve::line;
  const auto varies = [this](std::size_t column) {
    return std::any_of(terms_.begin(), terms_.end(), [column](const Term& term) { return term.slopes[column] != 0; });
  };
  const std::vector<double> none(bases_.size());
  std::vector<Term> sizes = {{terms_[0].axis, *width, none, none}, {terms_[0].axis, *height, none, none}};
  for (std::size_t pair = 0; pair < bases_.size(); pair += 2) {
    if (varies(pair) || varies(pair + 1)) continue;
    for (std::size_t side = 0; side < 2; ++side) {
      // What was clipped is taken to be square.
      const std::size_t known = bases_[pair + side] == 1 ? 1 - side : side;
      double pixels = bases_[pair + known] * static_cast<double>(problem.value_of(sizes[known].divisor));
      if (bases_[pair + known] >= 1 || !snap(pixels, 0.5)) return false;
      sizes[side].offsets[pair + side] = pixels;
    }
    bases_[pair] = bases_[pair + 1] = 0;
  }
  terms_.insert(terms_.end(), sizes.begin(), sizes.end());
  return true;
}

bool PositionTable::is_uniform() const {
  return std::all_of(terms_.begin(), terms_.end(),
                     [](const Term& term) { return is_zero(term.slopes) && is_zero(term.offsets); });
}

std::vector<double> PositionTable::at(std::span<const int64_t> symbols) const {
  const Shape strides = broadcast_strides(columns_, ssize(columns_));
  std::vector<double> divisors;
  std::vector<double> origins;
  for (const Term& term : terms_) {
    divisors.push_back(static_cast<double>(evaluate(term.divisor, symbols)));
    origins.push_back(static_cast<double>(evaluate(term.doubled_origin, symbols)) / 2);
  }
  std::vector<double> values;
  for_each_index(shape_at(shape_, symbols), [&](const Shape& index, int64_t) {
    const int64_t column = offset_of(index, strides);
    double x = bases_[column];
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      const Term& term = terms_[i];
      x += (term.slopes[column] * (static_cast<double>(index[term.axis]) - origins[i]) + term.offsets[column]) /
           divisors[i];
    }
    if (clipped_) x = std::min(x, 1.0);
    values.push_back(curve_ == Curve::logit ? std::log(x / (1 - x)) : curve_ == Curve::sine ? std::sin(x) : x);
  });
  return values;
}

std::string PositionTable::write(Editor& editor) const {
  const auto column_constant = [&](const std::vector<double>& values) {
    return editor.constant(make_tensor(DType::float32, columns_, values));
  };
  std::string x = column_constant(bases_);
  for (const Term& term : terms_) {
    if (is_zero(term.slopes) && is_zero(term.offsets)) continue;
    std::string part = column_constant(term.offsets);
    if (!is_zero(term.slopes)) {
      std::string position = editor.cast(editor.ramp(shape_[term.axis], term.axis, ssize(shape_)), DType::float32);
      if (term.doubled_origin != 0) {
        const std::string doubled = editor.cast(editor.list({term.doubled_origin}), DType::float32);
        position = editor.add("Sub", {position, editor.add("Mul", {doubled, editor.real(0.5)})});
      }
      const std::string sloped = editor.add("Mul", {position, column_constant(term.slopes)});
      part = is_zero(term.offsets) ? sloped : editor.add("Add", {sloped, part});
    }
    if (term.divisor != 1) part = editor.add("Div", {part, editor.cast(editor.list({term.divisor}), DType::float32)});
    x = editor.add("Add", {x, part});
  }
  editor.need_opset(8);
  if (clipped_) x = editor.add("Min", {x, editor.real(1)});
  if (curve_ == Curve::sine) x = editor.add("Sin", {x});
  if (curve_ == Curve::logit) x = editor.add("Log", {editor.add("Div", {x, editor.add("Sub", {editor.real(1), x})})});
  return editor.add("Expand", {x, editor.list(shape_)});
}

}  // namespace anysize::unfreezer
