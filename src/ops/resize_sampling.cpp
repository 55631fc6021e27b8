// Each library's operations are replayed in its own order and width: a last bit decides which element is nearest.
#include "ops/resize_sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace anysize {
namespace {

/// Output elements for each input element.
template <class T>
T scale_of(const AxisSampling& axis) {
  if (axis.given_scale > 0) return static_cast<T>(axis.given_scale);
  return static_cast<T>(axis.output_length) / static_cast<T>(axis.input_length);
}

/// In float32.
float onnxruntime_position(const AxisSampling& axis, float x) {
  const auto scale = scale_of<float>(axis);
  const auto in = static_cast<float>(axis.input_length);
  const auto out = static_cast<float>(axis.output_length);
  switch (axis.rule.coordinates) {
    case Coordinates::half_pixel: return (x + 0.5F) / scale - 0.5F;
    case Coordinates::half_pixel_symmetric:
      return static_cast<float>(in / 2 * (1 - out / (scale * in)) + (x + 0.5) / scale - 0.5);
    case Coordinates::pytorch_half_pixel: return out > 1 ? (x + 0.5F) / scale - 0.5F : 0;
    case Coordinates::align_corners: return out > 1 ? x * (in - 1) / (out - 1) : 0;
    case Coordinates::asymmetric: return x / scale;
    case Coordinates::tf_half_pixel_for_nn: return (x + 0.5F) / scale;
    case Coordinates::tf_crop_and_resize: break;
  }
  if (out == 1) return static_cast<float>(0.5 * (axis.roi_start + axis.roi_end) * (in - 1));
  return axis.roi_start * (in - 1) + x * (axis.roi_end - axis.roi_start) * (in - 1) / (out - 1);
}

/// In double. What comes from a crop's float32 bounds alone stays float32.
double onnx_position(const AxisSampling& axis, double x) {
  const auto scale = scale_of<double>(axis);
  const auto in = static_cast<double>(axis.input_length);
  const auto out = static_cast<double>(axis.output_length);
  switch (axis.rule.coordinates) {
    case Coordinates::half_pixel: return (x + 0.5) / scale - 0.5;
    case Coordinates::half_pixel_symmetric: return in / 2 * (1 - out / (scale * in)) + (x + 0.5) / scale - 0.5;
    case Coordinates::pytorch_half_pixel: return out > 1 ? (x + 0.5) / scale - 0.5 : 0;
    case Coordinates::align_corners: return out > 1 ? x * (in - 1) / (out - 1) : 0;
    case Coordinates::asymmetric: return x / scale;
    case Coordinates::tf_half_pixel_for_nn: return (x + 0.5) / scale;
    case Coordinates::tf_crop_and_resize: break;
  }
  const float last = static_cast<float>(in) - 1;
  const float width = axis.roi_end - axis.roi_start;
  return (out > 1 ? x * width * last / (out - 1) : width * last / 2) + axis.roi_start * last;
}

/// Input elements for each output element, by which PyTorch multiplies where the others divide.
float pytorch_step(const AxisSampling& axis) {
  const auto in = static_cast<float>(axis.input_length);
  const auto out = static_cast<float>(axis.output_length);
  if (axis.rule.coordinates == Coordinates::align_corners) return out > 1 ? (in - 1) / (out - 1) : 0;
  return axis.given_scale > 0 ? static_cast<float>(1 / axis.given_scale) : in / out;
}

double pytorch_position(const AxisSampling& axis, float x) {
  const float step = pytorch_step(axis);
  const double centred = step * (x + 0.5F) - 0.5;
  switch (axis.rule.coordinates) {
    case Coordinates::half_pixel:
    case Coordinates::pytorch_half_pixel: return centred;
    case Coordinates::align_corners: return axis.rule.antialias ? centred : step * x;
    case Coordinates::asymmetric: return step * x;
    default: return onnxruntime_position(axis, x);
  }
}

double position(const AxisSampling& axis, int64_t output) {
  switch (axis.rule.match) {
    case Match::onnx: return onnx_position(axis, static_cast<double>(output));
    case Match::pytorch: return pytorch_position(axis, static_cast<float>(output));
    default: return onnxruntime_position(axis, static_cast<float>(output));
  }
}

double nearest(const AxisSampling& axis, double x) {
  // ONNX Runtime allows for float32's rounding when it looks for a tie.
  const double slack = axis.rule.match == Match::onnxruntime ? 1e-6 : 0;
  const double past_middle = x - std::floor(x) - 0.5;
  switch (axis.rule.nearest) {
    case NearestRule::round_prefer_floor: return past_middle > slack ? std::ceil(x) : std::floor(x);
    case NearestRule::round_prefer_ceil: return past_middle >= -slack ? std::ceil(x) : std::floor(x);
    case NearestRule::floor: return std::floor(x);
    case NearestRule::ceil: return std::ceil(x);
    case NearestRule::legacy: break;
  }
  return scale_of<float>(axis) < 1 && axis.rule.match != Match::pytorch ? std::ceil(x) : std::floor(x);
}

/// By how much the filter is widened, to average what shrinking would skip.
double stretch(const AxisSampling& axis) {
  if (!axis.rule.antialias) return 1;
  return std::max(axis.rule.match == Match::pytorch ? pytorch_step(axis) : 1 / scale_of<double>(axis), 1.0);
}

AxisSampling whole_of(AxisSampling axis) {
  if (!axis.piece) return axis;
  axis.input_length = axis.piece->whole_input;
  axis.output_length = axis.piece->whole_output;
  axis.piece.reset();
  return axis;
}

/// Where an output element's first tap lies, before it is moved inside the input.
double first_tap(const AxisSampling& axis, int64_t output, int taps) {
  if (axis.is_copy) return static_cast<double>(output);
  const double x = position(axis, output);
  const int taps_before = taps / 2 - 1;
  return taps == 1 ? nearest(axis, x) : std::floor(x) - taps_before;
}

std::int32_t inside(const AxisSampling& axis, double place) {
  return static_cast<std::int32_t>(place > 0 ? std::min(place, static_cast<double>(axis.input_length - 1)) : 0);
}

template <class Weight>
void fill_taps(const AxisSampling& part, std::int32_t* index, Weight* weight) {
  const AxisSampling axis = whole_of(part);
  if (axis.input_length > std::numeric_limits<std::int32_t>::max()) {
    fail<ShapeError>("an axis of {} elements is too long to resize", axis.input_length);
  }
  const int taps = axis.taps();
  const auto last = static_cast<double>(axis.input_length - 1);
  const double narrowing = 1 / stretch(axis);
  const auto first_input = static_cast<std::int32_t>(part.piece ? part.piece->first_input : 0);
  const int64_t begin = part.piece ? part.piece->first_output : 0;
  for (int64_t output = begin; output < begin + part.output_length; ++output, index += taps, weight += taps) {
    const double first = first_tap(axis, output, taps);
    if (taps == 1) {
      *index = inside(axis, first) - first_input;
      *weight = 1;
      continue;
    }
    const double x = position(axis, output);
    double sum = 0;
    for (int t = 0; t < taps; ++t) {
      const double place = first + t;
      const bool counts = !axis.rule.exclude_outside || (place >= 0 && place <= last);
      const double share = counts ? axis.rule.weight_at(std::abs(place - x) * narrowing) : 0;
      index[t] = inside(axis, place) - first_input;
      weight[t] = static_cast<Weight>(share);
      sum += share;
    }
    if ((axis.rule.antialias || axis.rule.exclude_outside) && sum != 0) {
      for (int t = 0; t < taps; ++t) weight[t] = static_cast<Weight>(weight[t] / sum);
    }
  }
}

}  // namespace

double SamplingRule::weight_at(double distance) const {
  if (interpolation == Interpolation::linear) return std::max(1 - distance, 0.0);
  const double a = cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

double scale_as_written(float scale) {
  if (!(scale > 0x1p-20F && scale < 0x1p20F)) return scale;
  double tens = 1;
  while (static_cast<float>(std::round(scale * tens) / tens) != scale) tens *= 10;
  // The convergents of the continued fraction. About q*q/3 fractions in each unit are as simple as p/q, against `tens`
  // decimals, and the rarer kind is the less likely to fit by chance.
  double p = 1;
  double q = 0;
  double earlier_p = 0;
  double earlier_q = 1;
  for (double rest = scale;; rest = 1 / (rest - std::floor(rest))) {
    earlier_p = std::exchange(p, std::floor(rest) * p + earlier_p);
    earlier_q = std::exchange(q, std::floor(rest) * q + earlier_q);
    if (!(q * q / 3 < tens)) return std::round(scale * tens) / tens;
    if (static_cast<float>(p / q) == scale) return p / q;
  }
}

int AxisSampling::taps() const {
  if (is_copy || rule.interpolation == Interpolation::nearest || output_length == 0) return 1;
  const double radius = std::ceil((rule.interpolation == Interpolation::linear ? 1 : 2) * stretch(whole_of(*this)));
  if (!(radius < 0x1p29)) fail<ShapeError>("an axis of {} elements is too long to resize", input_length);
  return 2 * static_cast<int>(radius);
}

void AxisSampling::fill(std::int32_t* index, float* weight) const { fill_taps(*this, index, weight); }
void AxisSampling::fill(std::int32_t* index, double* weight) const { fill_taps(*this, index, weight); }

Range AxisSampling::inputs_of(Range outputs) const {
  const int count = taps();
  // A crop may run backwards.
  const auto [low, high] =
      std::minmax({first_tap(*this, outputs.begin, count), first_tap(*this, outputs.end - 1, count)});
  return {inside(*this, low), inside(*this, high + count - 1) + 1};
}

bool AxisSampling::is_outside(int64_t output) const {
  if (is_copy || rule.coordinates != Coordinates::tf_crop_and_resize) return false;
  const AxisSampling whole = whole_of(*this);
  const double x = position(whole, piece ? piece->first_output + output : output);
  return !(x >= 0 && x <= static_cast<double>(whole.input_length - 1));
}

}  // namespace anysize
