#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/resource_limits.h"
#include "ops/compose.h"
#include "ops/table.h"
#include "shape/pool.h"

namespace anysize {
namespace {

bool is_given(const Operands& node, int64_t index) { return node.has_input(index) && node.fixed_size(index) > 0; }

/// Where roi, scales and sizes speak of `axis`, or -1.
int64_t entry_for(const Resize& op, int64_t axis, int64_t rank) {
  if (op.axes.empty()) return axis;
  const auto found =
      std::find_if(op.axes.begin(), op.axes.end(), [=](int64_t a) { return a == axis || a + rank == axis; });
  return found != op.axes.end() ? found - op.axes.begin() : -1;
}

/// The old exporter spells a target length as target / input. Replaying that would sometimes fall one short.
std::optional<Dims> spelled_targets(const Dims& lengths, const std::vector<Real>& scales) {
  Dims targets = lengths;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const auto& quotient = scales[i].quotient();
    if (quotient && quotient->divisor == lengths[i]) {
      targets[i] = quotient->dividend;
    } else if (scales[i] != 1.0) {
      return std::nullopt;
    }
  }
  return targets;
}

/// The scale as PyTorch had it, before it was narrowed for the file.
Real widened(const Real& scale) {
  if (const auto& quotient = scale.quotient()) return Real(quotient->dividend) / Real(quotient->divisor);
  if (const auto value = scale.constant()) return scale_as_written(static_cast<float>(*value));
  const ExprNode* node = scale.node();
  return node->kind == ExprKind::real_narrow ? Real::of(node->operands[0].node) : scale;
}

Dims scaled_lengths(Inference& node, Match match, Dims lengths, const std::vector<Real>& scales) {
  if (auto targets = spelled_targets(lengths, scales)) return *targets;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const Real& scale = scales[i];
    if (scale == 1.0) continue;
    if (const auto value = scale.constant(); value && !(*value > 0)) fail("a scale is {}; it must be positive", *value);
    node.require(less(0.0, scale), "gets a scale that is not positive");
    const Real length(lengths[i]);
    lengths[i] = truncate(match == Match::onnxruntime ? narrow(narrow(length) * scale)
                          : match == Match::onnx      ? length * scale
                                                      : length * widened(scale));
  }
  return lengths;
}

/// The one scale that fits `lengths` inside `sizes`, or around them.
Real common_scale(const Resize& op, const Real& so_far, Expr length, Expr size, bool is_first) {
  Real scale = Real(size) / Real(length);
  if (op.rule.match != Match::onnx) scale = narrow(scale);
  return is_first ? scale : op.aspect == Resize::Aspect::not_larger ? min(so_far, scale) : max(so_far, scale);
}

Dims fitted_lengths(const Resize& op, Dims lengths, const Dims& sizes) {
  if (op.aspect == Resize::Aspect::stretch) return sizes;
  Real scale;
  for (std::size_t i = 0; i < sizes.size(); ++i) scale = common_scale(op, scale, lengths[i], sizes[i], i == 0);
  for (Expr& length : lengths) {
    const Real exact = scale * Real(length);
    length = truncate((op.rule.match == Match::onnx ? exact : narrow(exact)) + 0.5);
  }
  return lengths;
}

/// The length that one entry of the scales or sizes gives by itself, whatever the other entries are.
std::optional<Expr> known_length(const Resize& op, const Operands& inputs, int64_t entry, Expr length) {
  if (is_given(inputs, Resize::sizes_input)) {
    const auto size = inputs.input(Resize::sizes_input).element(entry);
    return size && op.aspect == Resize::Aspect::stretch ? std::optional(std::get<Expr>(*size)) : std::nullopt;
  }
  const auto scale = inputs.input(Resize::scales_input).element(entry);
  return scale && std::get<Real>(*scale) == 1.0 ? std::optional(length) : std::nullopt;
}

/// Resizes one axis of `values`, and updates `shape`.
template <class T>
std::vector<T> resample(const std::vector<T>& values, Shape& shape, int64_t axis, const AxisSampling& sampling) {
  const int64_t outer = element_count(shape, 0, axis);
  const int64_t inner = element_count(shape, axis + 1, ssize(shape));
  const int taps = sampling.taps();
  auto weight = checked_zeros<double>(checked_multiply(sampling.output_length, taps));
  std::vector<std::int32_t> index(weight.size());
  sampling.fill(index.data(), weight.data());
  shape[axis] = sampling.output_length;
  auto result = checked_zeros<T>(element_count(shape));
  T* to = result.data();
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t entry = 0; entry < ssize(index); to += inner) {
      for (int t = 0; t < taps; ++t, ++entry) {
        const T* from = &values[(block * sampling.input_length + index[entry]) * inner];
        const auto share = static_cast<T>(weight[entry]);
        for (int64_t i = 0; i < inner; ++i) to[i] = t == 0 ? share * from[i] : to[i] + share * from[i];
      }
    }
  }
  return result;
}

template <class T>
std::vector<T> resized(const Tensor& input, const std::vector<AxisSampling>& samplings, T extrapolation) {
  Shape shape = input.shape();
  auto values = read_as<T>(input);
  for (int64_t axis = ssize(shape); axis-- > 0;) {
    if (!samplings[axis].is_copy) values = resample(values, shape, axis, samplings[axis]);
  }
  for (int64_t axis = 0; axis < ssize(shape); ++axis) {
    const int64_t inner = element_count(shape, axis + 1, ssize(shape));
    for (int64_t place = 0; place < shape[axis]; ++place) {
      if (!samplings[axis].is_outside(place)) continue;
      for (int64_t start = place * inner; start < ssize(values); start += shape[axis] * inner) {
        std::fill_n(&values[start], inner, extrapolation);
      }
    }
  }
  return values;
}

/// Interpolated integers round as the matched library rounds them, and saturate.
void round_to(DType dtype, const SamplingRule& rule, std::vector<double>& values) {
  const double span = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  const double lowest = is_unsigned(dtype) ? 0 : -span / 2;
  // Weights that fall a rounding error short of 1 must not turn a flat 100 into 99.
  constexpr double slack = 1e-4;
  for (double& value : values) {
    if (rule.match == Match::onnx) {
      value = std::nearbyint(value);
    } else if (rule.match == Match::pytorch || rule.antialias) {
      value = std::floor(value + 0.5);
    } else {
      value = std::trunc(value + std::copysign(slack, value));
    }
    value = std::clamp(value, lowest, lowest + span - 1);
  }
}

SamplingRule read_rule(const OpSpec& spec) {
  const Attributes& attributes = spec.attributes;
  SamplingRule rule{.match = spec.match};
  // "bilinear" is what files from before opset 7 said, and converters have kept it.
  rule.interpolation = attributes.get<std::string>("mode", "") == "bilinear"
                           ? Interpolation::linear
                           : attributes.choice<Interpolation>("mode", {"nearest", "linear", "cubic"});
  if (spec.opset < 11) {
    rule.coordinates = Coordinates::asymmetric;
    rule.nearest = NearestRule::legacy;
    return rule;
  }
  rule.coordinates = attributes.choice<Coordinates>(
      "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  if (rule.interpolation == Interpolation::nearest) {
    rule.nearest =
        attributes.choice<NearestRule>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    return rule;
  }
  rule.cubic_coefficient = attributes.get<float>("cubic_coeff_a", -0.75F);
  rule.antialias = attributes.flag("antialias");
  rule.exclude_outside = attributes.flag("exclude_outside");
  if (rule.antialias && rule.match == Match::pytorch) {
    // PyTorch has only Pillow's filter, whatever its exporter wrote.
    rule.exclude_outside = true;
    rule.cubic_coefficient = -0.5F;
  }
  return rule;
}

}  // namespace

bool Resize::keeps_axis(const Operands& inputs, int64_t axis) const {
  if (!whole.empty()) return whole[axis].is_copy;
  const int64_t entry = entry_for(*this, axis, inputs.rank(0));
  if (entry < 0) return true;
  const Expr length = inputs.shape(0)[axis];
  return is_separable() && known_length(*this, inputs, entry, length) == length;
}

bool Resize::resizes_picture(const Operands& inputs) const {
  return is_separable() && inputs.rank(0) == 4 && keeps_axis(inputs, 0) &&
         (keeps_axis(inputs, 1) || keeps_axis(inputs, 3));
}

bool Resize::may_resize_picture(const Operands& inputs) const {
  const auto is_computed = [&](int64_t input, DType dtype) {
    return inputs.has_input(input) && inputs.dtype(input) == dtype && !inputs.input(input).is_known();
  };
  return resizes_picture(inputs) ||
         (is_separable() && inputs.rank(0) == 4 && whole.empty() &&
          (is_computed(scales_input, DType::float32) || is_computed(sizes_input, DType::int64)));
}

AxisSampling Resize::sampling(int64_t axis, std::span<const int64_t> input, std::span<const int64_t> output,
                              std::span<const float> scales, std::span<const int64_t> sizes,
                              std::span<const float> roi) const {
  if (!whole.empty()) {
    AxisSampling part = whole[axis];
    part.piece = {std::exchange(part.input_length, input[axis]), std::exchange(part.output_length, output[axis]),
                  sizes[2 * axis], sizes[2 * axis + 1]};
    return part;
  }
  AxisSampling result{.rule = rule, .input_length = input[axis], .output_length = output[axis], .is_copy = true};
  const int64_t rank = ssize(input);
  const int64_t entry = entry_for(*this, axis, rank);
  if (entry < 0) return result;

  if (sizes.empty()) {
    result.given_scale = rule.match == Match::pytorch ? scale_as_written(scales[entry]) : scales[entry];
  } else if (aspect != Aspect::stretch) {
    Real scale;
    for (int64_t i = 0; i < ssize(sizes); ++i) {
      scale = common_scale(*this, scale, input[axes.empty() ? i : normalize_axis(axes[i], rank)], sizes[i], i == 0);
    }
    result.given_scale = scale.constant().value();
  }
  if (!is_separable() && !roi.empty()) {
    result.roi_start = roi[entry];
    result.roi_end = roi[roi.size() / 2 + entry];
  }

  const bool same_length = input[axis] == output[axis];
  const bool unscaled = same_length && (result.given_scale == 0 || result.given_scale == 1);
  const bool uncropped = result.roi_start == 0 && result.roi_end == 1;
  if (rule.match == Match::onnxruntime) {
    result.is_copy = unscaled || std::equal(input.begin(), input.end(), output.begin());
  } else if (rule.match == Match::pytorch && (rule.interpolation == Interpolation::linear || rule.antialias)) {
    result.is_copy = same_length && uncropped;
  } else {
    result.is_copy = unscaled && uncropped;
  }
  return result;
}

void Resize::infer(Inference& node) const {
  Dims shape = node.shape(0);
  if (node.dtype(0) == DType::boolean && rule.interpolation != Interpolation::nearest) {
    fail("it cannot interpolate between bools");
  }
  std::vector<int64_t> chosen = normalize_axes(axes, ssize(shape));
  if (chosen.empty()) {
    chosen.resize(shape.size());
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  for (const int64_t list : {scales_input, sizes_input}) {
    if (node.has_input(list)) node.expect_rank(list, 1);
  }
  const bool by_sizes = is_given(node, sizes_input);
  if (by_sizes == is_given(node, scales_input)) fail("it needs either scales or sizes, and not both");
  const int64_t source = by_sizes ? sizes_input : scales_input;
  node.expect_dtype(source, {by_sizes ? DType::int64 : DType::float32});
  if (node.fixed_size(source) != ssize(chosen)) {
    fail("it has {} {} for {} axes", node.fixed_size(source), by_sizes ? "sizes" : "scales", chosen.size());
  }
  if (!is_separable() && is_given(node, roi_input) && node.fixed_size(roi_input) != 2 * ssize(chosen)) {
    fail("its roi has {} values; {} axes need {}", node.fixed_size(roi_input), chosen.size(), 2 * chosen.size());
  }

  Dims lengths;
  for (const int64_t axis : chosen) lengths.push_back(shape[axis]);
  Dims targets;
  if (!node.input(source).is_known()) {
    for (int64_t i = 0; i < ssize(lengths); ++i) {
      const auto known = known_length(*this, node, i, lengths[i]);
      targets.push_back(known ? *known : node.unknown_length());
    }
  } else if (by_sizes) {
    targets = fitted_lengths(*this, lengths, node.ints(source).value());
  } else {
    targets = scaled_lengths(node, rule.match, lengths, node.reals(source).value());
  }
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    shape[chosen[i]] = targets[i];
    if (targets[i] == lengths[i] || !node.input(source).is_known()) continue;
    node.require_any({less(0, lengths[i]), equal(targets[i], 0)}, "cannot enlarge an empty axis to {}", {targets[i]});
  }
  node.set_output(0, node.dtype(0), shape);
}

void Resize::run(Call& call) const {
  const Tensor& input = call.input(0);
  Tensor& output = call.output();
  if (output.size() == 0) return;
  const auto floats = [&](int64_t i) {
    return call.has_input(i) ? read_as<float>(call.input(i)) : std::vector<float>();
  };
  const auto scales = floats(scales_input);
  const auto roi = floats(roi_input);
  const Shape sizes = call.has_input(sizes_input) ? read_as<int64_t>(call.input(sizes_input)) : Shape();
  std::vector<AxisSampling> samplings;
  for (int64_t axis = 0; axis < ssize(input.shape()); ++axis) {
    samplings.push_back(sampling(axis, input.shape(), output.shape(), scales, sizes, roi));
  }

  const bool is_whole = !is_float(input.dtype());
  if (is_whole && rule.interpolation == Interpolation::nearest) {
    const Tensor outside = make_tensor(DType::int64, {}, std::vector{extrapolation_value});
    return write_from(resized(input, samplings, outside.values<int64_t>()[0]), output);
  }
  auto values = resized<double>(input, samplings, extrapolation_value);
  if (is_whole) round_to(input.dtype(), rule, values);
  write_from(values, output);
}

void ResizeLengths::infer(Inference& node) const {
  const Fact picture{DType::float32, node.ints(0).value()};
  std::vector<const Fact*> inputs = {&picture};
  for (int64_t i = 1; i < node.input_count(); ++i) inputs.push_back(node.has_input(i) ? &node.input(i) : nullptr);
  Dims shape = infer_part(resize, node, inputs).shape;
  shape.insert(shape.begin(), 0);
  node.set_output(0, DType::float32, shape);
}

std::shared_ptr<const Op> make_resize(const OpSpec& spec) {
  auto op = std::make_shared<Resize>();
  op->rule = read_rule(spec);
  op->axes = spec.attributes.get<Shape>("axes", {});
  op->aspect =
      spec.attributes.choice<Resize::Aspect>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  op->extrapolation_value = spec.attributes.get<float>("extrapolation_value", 0);
  return op;
}

std::shared_ptr<const Op> make_upsample(const OpSpec& spec) {
  OpSpec legacy = spec;
  legacy.opset = std::min(spec.opset, 10);
  return make_resize(legacy);
}

}  // namespace anysize
