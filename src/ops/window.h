// The geometry of a sliding window, shared by convolution and pooling. It works on formulas, and so on numbers too.
//
//   Window{.kernel = {3}, .strides = {2}, .pads = {1, 1}}.slide({h})[0].output;  // ceil(H/2)
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/attributes.h"
#include "graph/inference.h"

namespace anysize {

/// Along one spatial axis, tap `k` of window `o` lies at `o * stride + k * dilation - pad_before`.
/// With `ceil_mode` the last window may reach past `pad_after`.
struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr pad_before;
  Expr pad_after;
  Expr output;

  /// From the first tap to the last, both included.
  int64_t extent() const { return checked_multiply(kernel - 1, dilation) + 1; }
};

/// Where the input is only a piece of an axis, it has pads only at those ends that are the whole axis's own.
struct WindowPiece {
  Expr pad_before;
  Expr pad_after;
  Expr output;
};

enum class AutoPad { none, same_upper, same_lower, valid };

/// The attributes, as ONNX has them. An empty list stands for its default along every axis.
struct Window {
  /// A convolution may leave it to its weights.
  Shape kernel;
  Shape strides;
  Shape dilations;
  /// Before each axis, then after each axis.
  Shape pads;
  AutoPad auto_pad = AutoPad::none;
  bool ceil_mode = false;
  /// By axis, in a tiled run. Each takes the place of the pads above.
  std::vector<std::optional<WindowPiece>> pieces;

  /// Throws a ModelError for a value out of range.
  static Window read(const Attributes& attributes);

  /// This window with the kernel that a convolution's weights have. Throws if it names another.
  Window with_kernel(std::span<const int64_t> lengths) const;

  /// The attributes by axis, with the explicit pads and no output yet. Throws unless they are for `rank` axes.
  std::vector<WindowAxis> by_axis(int64_t rank) const;

  /// Overwrites the pads and the output of the axes that are pieces.
  void apply_pieces(std::vector<WindowAxis>& axes) const;

  /// `input` holds the spatial lengths alone.
  std::vector<WindowAxis> slide(std::span<const Expr> input) const;
};

/// A list of lengths, each at least `least` and small enough to compute with; empty if the attribute is missing.
Shape read_window_list(const Attributes& attributes, std::string_view name, int64_t least);

/// The axes after batch and channels.
template <class Length>
std::span<const Length> spatial(const std::vector<Length>& shape) {
  return std::span(shape).subspan(2);
}

/// Requires that the window fits at least once along each axis, and gives [batch, channels, outputs...].
Dims windowed_shape(Inference& node, const Dims& input, Expr channels, std::span<const WindowAxis> axes);

}  // namespace anysize
