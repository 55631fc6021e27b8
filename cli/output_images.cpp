#include "output_images.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/array_views.h"

namespace anysize::cli {
namespace {

/// One way to read a tensor as images.
struct Layout {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool channels_last = false;

  double proportion() const { return static_cast<double>(height) / static_cast<double>(width); }
};

/// Channels first, and channels last.
std::array<Layout, 2> layouts_of(Shape shape) {
  shape.insert(shape.begin(), 1);
  const auto axis = shape.rbegin();
  return {{{axis[1], axis[0], axis[2], false}, {axis[2], axis[1], axis[0], true}}};
}

Layout input_layout(const Shape& shape) {
  const auto [first, last] = layouts_of(shape);
  return first.channels > 4 && last.channels < std::min(first.channels, first.height) ? last : first;
}

std::optional<Layout> output_layout(const Shape& shape, const Layout& input) {
  const auto distortion = [&](const Layout& layout) {
    return std::min(layout.height, layout.width) < 2 ? INFINITY
                                                     : std::abs(std::log(layout.proportion() / input.proportion()));
  };
  const auto [first, last] = layouts_of(shape);
  const Layout best = distortion(last) < distortion(first) - 0.02 ? last : first;
  const int64_t shorter = std::min(best.height, best.width);
  // With fewer than four axes it may well be a list of boxes, so it must have the input's proportions.
  const bool is_image = shape.size() == 4 ? distortion(best) < 1 || (best.channels <= 3 && shorter >= 32)
                                          : distortion(best) < 0.15 && shorter >= 8;
  return is_image ? std::optional(best) : std::nullopt;
}

/// How many of the input's pixels, in height and in width, the output lacks: convolutions that do not pad trim a
/// border. That shows as an output which grows with the input at a steady stride, and falls short by a stride or more.
std::array<int64_t, 2> trimmed_borders(const ImageSource& source, const Layout& input, const Layout& output) {
  // The usual strides divide it, so that the sizes tried obey the model's rules if the real one does.
  constexpr int64_t step = 384;
  const std::array<int64_t, 2> given{input.height, input.width};
  const std::array<int64_t, 2> got{output.height, output.width};
  std::array<std::array<int64_t, 2>, 2> tried{};
  for (int64_t steps = 1; steps <= 2; ++steps) {
    Shape shape = source.placement.shape;
    int64_t* sides = &shape.back() - (input.channels_last && shape.size() > 2 ? 2 : 1);
    for (int axis = 0; axis < 2; ++axis) sides[axis] = given[axis] % step + steps * step;
    const std::optional<Shape> result = source.output_for ? source.output_for(shape) : std::nullopt;
    if (!result) return {};
    const Layout layout = layouts_of(*result)[output.channels_last ? 1 : 0];
    tried[steps - 1] = {layout.height, layout.width};
  }
  std::array<int64_t, 2> borders{};
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t growth = tried[1][axis] - tried[0][axis];
    const bool is_steady = growth > 0 && (step % growth == 0 || growth % step == 0) &&
                           got[axis] == tried[0][axis] + (given[axis] / step - 1) * growth;
    if (!is_steady) continue;
    const int64_t border = given[axis] - got[axis] * step / growth;
    if (border >= std::max<int64_t>(2, step / growth + 1)) borders[axis] = border;
  }
  return borders;
}

/// Item `index` of the batch, as height x width x channels.
SlicedArray pixels_of_item(SlicedArray output, int64_t index, const Layout& layout) {
  if (Shape one = output.shape; one.size() == 4) {
    one[0] = 1;
    output = cropped(std::move(output), {index, 0, 0, 0}, one);
  }
  if (layout.channels_last) return with_unit_axes(output, {layout.height, layout.width, layout.channels});
  return transposed(with_unit_axes(output, {layout.channels, layout.height, layout.width}), {1, 2, 0});
}

}  // namespace

SlicedArray OutputImage::at_its_size(const SlicedArray& made, bool blended) const {
  return size == ImageSize::picture ? at_picture_size(made, rows, columns, blended) : made;
}

std::int64_t OutputImage::pixel_count() const {
  return size == ImageSize::picture ? rows.length * columns.length : pixels.shape[0] * pixels.shape[1];
}

Placement OutputImage::placement() const {
  if (size == ImageSize::picture) return {};
  const auto offset = [&](const PictureSpan& span) {
    return span.offset - static_cast<double>(size == ImageSize::unpadded ? span.first : 0);
  };
  return {pixels.shape, {columns.scale, rows.scale}, {offset(columns), offset(rows)}};
}

Named<OutputImage> images_in(const std::string& name, const SlicedArray& output, const ImageSource& source,
                             ImageSize size) {
  const Shape& shape = output.shape;
  const auto& [input, scale, offset] = source.placement;
  if (shape.size() < 2 || shape.size() > 4 || input.size() < 2 || bytes_in(output.dtype, shape) == 0) return {};
  const Layout given = input_layout(input);
  const std::optional<Layout> layout = output_layout(shape, given);
  if (!layout) return {};

  const Shape picture = source.picture.empty() ? Shape{given.height, given.width} : source.picture;
  const int64_t* sides = &picture[picture.size() == 4 ? 1 : 0];
  const auto [trimmed_rows, trimmed_columns] = trimmed_borders(source, given, *layout);
  const PictureSpan rows = locate_picture(sides[0], scale[1], offset[1] - static_cast<double>(trimmed_rows) / 2,
                                          given.height - trimmed_rows, layout->height);
  const PictureSpan columns = locate_picture(sides[1], scale[0], offset[0] - static_cast<double>(trimmed_columns) / 2,
                                             given.width - trimmed_columns, layout->width);

  Named<OutputImage> images;
  const int64_t batch = shape.size() == 4 ? shape[0] : 1;
  for (int64_t i = 0; i < batch; ++i) {
    SlicedArray pixels = pixels_of_item(output, i, *layout);
    // Before drawing, so that the values over the padding do not stretch a heat map's range.
    if (size != ImageSize::output)
      pixels = cropped(pixels, {rows.first, columns.first, 0}, {rows.count, columns.count, layout->channels});
    images.emplace_back(batch > 1 ? fmt::format("{}.{}", name, i) : name,
                        OutputImage{pixels, size, rows, columns, source.bgr, given.channels == 1});
  }
  return images;
}

}  // namespace anysize::cli
