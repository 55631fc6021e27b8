#include "ops/window.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace anysize {
namespace {

// Kernels multiply these by lengths without checking for overflow.
constexpr int64_t largest_attribute = 1 << 24;

Shape or_default(const Shape& values, std::string_view name, int64_t count, int64_t fallback) {
  if (values.empty()) return Shape(count, fallback);  // NOLINT(modernize-return-braced-init-list)
  if (ssize(values) != count) fail("{} is {}; this input needs {} values", name, describe_list(values), count);
  return values;
}

void pad_to_same(WindowAxis& axis, Expr length, AutoPad auto_pad) {
  axis.output = ceil_div(length, axis.stride);
  const Expr needed = (axis.output - 1) * axis.stride + axis.extent() - length;
  const Expr total = axis.extent() >= axis.stride ? needed : max(needed, 0);
  axis.pad_before = auto_pad == AutoPad::same_upper ? floor_div(total, 2) : ceil_div(total, 2);
  axis.pad_after = total - axis.pad_before;
}

}  // namespace

Shape read_window_list(const Attributes& attributes, std::string_view name, int64_t least) {
  Shape values = attributes.get<Shape>(name, {});
  for (const int64_t value : values) {
    if (value < least || value > largest_attribute) {
      fail("{} is {}; each must be from {} to {}", name, describe_list(values), least, largest_attribute);
    }
  }
  return values;
}

Window Window::read(const Attributes& attributes) {
  Window window;
  window.kernel = read_window_list(attributes, "kernel_shape", 1);
  window.strides = read_window_list(attributes, "strides", 1);
  window.dilations = read_window_list(attributes, "dilations", 1);
  if (!attributes.get<std::string>("auto_pad", "").empty()) {
    window.auto_pad = attributes.choice<AutoPad>("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  }
  if (window.auto_pad == AutoPad::none) window.pads = read_window_list(attributes, "pads", 0);
  window.ceil_mode = attributes.flag("ceil_mode");
  return window;
}

Window Window::with_kernel(std::span<const int64_t> lengths) const {
  Window window = *this;
  window.kernel.assign(lengths.begin(), lengths.end());
  if (!kernel.empty() && kernel != window.kernel) {
    fail("kernel_shape is {}, but the weights hold a kernel of {}", describe_list(kernel), describe_list(lengths));
  }
  if (std::count(lengths.begin(), lengths.end(), 0) > 0) fail("its kernel is empty");
  return window;
}

std::vector<WindowAxis> Window::by_axis(int64_t rank) const {
  if (ssize(kernel) != rank) fail("its kernel is {}, but the input has {} spatial axes", describe_list(kernel), rank);
  const Shape all_strides = or_default(strides, "strides", rank, 1);
  const Shape all_dilations = or_default(dilations, "dilations", rank, 1);
  const Shape all_pads = or_default(pads, "pads", 2 * rank, 0);
  std::vector<WindowAxis> axes;
  for (int64_t a = 0; a < rank; ++a) {
    axes.push_back({kernel[a], all_strides[a], all_dilations[a], all_pads[a], all_pads[rank + a], 0});
  }
  return axes;
}

void Window::apply_pieces(std::vector<WindowAxis>& axes) const {
  for (std::size_t a = 0; a < pieces.size(); ++a) {
    const std::optional<WindowPiece>& piece = pieces[a];
    if (!piece) continue;
    axes[a].pad_before = piece->pad_before;
    axes[a].pad_after = piece->pad_after;
    axes[a].output = piece->output;
  }
}

std::vector<WindowAxis> Window::slide(std::span<const Expr> input) const {
  std::vector<WindowAxis> axes = by_axis(ssize(input));
  for (std::size_t a = 0; a < axes.size(); ++a) {
    WindowAxis& axis = axes[a];
    if (auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower) {
      pad_to_same(axis, input[a], auto_pad);
    } else if (ceil_mode) {
      // A window that would start past the input does not count.
      const Expr slack = min(axis.pad_after - axis.extent() + axis.stride, 0);
      axis.output = ceil_div(input[a] + axis.pad_before + slack, axis.stride);
    } else {
      axis.output = floor_div(input[a] + axis.pad_before + axis.pad_after - axis.extent(), axis.stride) + 1;
    }
  }
  apply_pieces(axes);
  return axes;
}

Dims windowed_shape(Inference& node, const Dims& input, Expr channels, std::span<const WindowAxis> axes) {
  Dims shape = {input[0], channels};
  for (const WindowAxis& axis : axes) {
    node.require(less_equal(1, axis.output), "gets a {size} of {}, too short for its window of {}",
                 {input[shape.size()], axis.extent()});
    shape.push_back(axis.output);
  }
  return shape;
}

}  // namespace anysize
