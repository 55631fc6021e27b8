#include "drawing.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <vector>

#include "image_values.h"

namespace anysize::cli {
namespace {

/// `range` has the values that are drawn as 0 and as 255. NaN gives 0.
uint8_t level_in(ValueRange range, float value) {
  const float scaled = (value - range.low) / (range.high - range.low) * 255;
  return scaled > 0 ? static_cast<uint8_t>(std::lrint(std::min(scaled, 255.0F))) : 0;
}

/// The usual range that a picture's values seem to have. Networks overshoot it a little.
ValueRange picture_range(ValueRange found) {
  if (found.within(-0.5F, 1.5F)) return {0, 1};
  if (found.within(-1.1F, 1.1F)) return {-1, 1};
  return found.within(-64, 384) && found.high > 32 ? ValueRange{0, 255} : found;
}

/// From black through purple, red and yellow to white, ever brighter.
std::array<Colour, 256> heat_colours() {
  constexpr std::array<Colour, 6> stops = {
      {{0, 0, 0}, {70, 15, 130}, {190, 45, 95}, {245, 125, 30}, {250, 215, 50}, {255, 255, 255}}};
  constexpr int between_stops = 51;
  std::array<Colour, 256> colours{};
  for (int level = 0; level < 256; ++level) {
    const int stop = std::min(level / between_stops, 4);
    const int way = level - stop * between_stops;
    for (size_t c = 0; c < 3; ++c) {
      colours[level][c] =
          static_cast<uint8_t>((stops[stop][c] * (between_stops - way) + stops[stop + 1][c] * way) / between_stops);
    }
  }
  return colours;
}

SlicedArray draw_grey(const SlicedArray& image, int64_t channel, ValueRange range) {
  return painted(image, [=](const float* values) { return std::array{level_in(range, values[channel])}; });
}

template <class LabelOf>
SlicedArray draw_classes(const SlicedArray& image, const LabelOf& label_of) {
  return painted(image, [label_of, colours = class_colours()](const float* values) {
    const int64_t label = label_of(values);
    return colours[label <= 0 ? 0 : (label - 1) % 255 + 1];
  });
}

SlicedArray draw_colours(const SlicedArray& image, bool bgr, const Progress& progress) {
  ValueRange range{0, 255};
  if (image.dtype != DType::uint8) {
    ValueRange found;
    for (const auto [low, high] : channel_ranges(image, progress))
      found = {std::min(found.low, low), std::max(found.high, high)};
    range = picture_range(found);
  }
  return painted(image, [=](const float* values) {
    const auto level = [&](int64_t channel) { return level_in(range, values[channel]); };
    return Colour{level(bgr ? 2 : 0), level(1), level(bgr ? 0 : 2)};
  });
}

SlicedArray draw_channel(const SlicedArray& image, int64_t channel, ValueRange found, bool input_is_grey) {
  if (!holds_floats(image.dtype)) {
    if (found.within(0, 1)) return draw_grey(image, channel, {0, 1});
    if (image.dtype == DType::uint8 && found.high > 127) return draw_grey(image, channel, {0, 255});
    return draw_classes(image,
                        [=](const float* values) { return static_cast<int64_t>(std::min(values[channel], 1e9F)); });
  }
  if (input_is_grey) return draw_grey(image, channel, picture_range(found));
  // Probabilities are not stretched, or a map that finds nothing would show its noise.
  const bool holds_probabilities = found.within(0, 1) && (found.low < 0.05F || found.high > 0.95F);
  const ValueRange range = holds_probabilities || found.low == found.high ? ValueRange{0, 1} : found;
  return painted(
      image, [=, colours = heat_colours()](const float* values) { return colours[level_in(range, values[channel])]; });
}

}  // namespace

std::array<Colour, 256> class_colours() {
  std::array<Colour, 256> colours{};
  for (int label = 1; label < 256; ++label) {
    for (int c = 0; c < 3; ++c) {
      const double turns = (label - 1) / std::numbers::phi - c / 3.0;
      colours[label][c] = static_cast<uint8_t>(145 + (110 - label % 3 * 20) * std::cos(2 * std::numbers::pi * turns));
    }
  }
  return colours;
}

Named<SlicedArray> draw(const std::string& label, const OutputImage& image, const Progress& progress) {
  const SlicedArray& pixels = image.pixels;
  const int64_t channels = image.channels();
  if (channels > 3) {
    const SlicedArray classes = draw_classes(pixels, [=](const float* scores) { return best_class(scores, channels); });
    return {{label, image.at_its_size(classes, /*blended=*/false)}};
  }
  if (channels == 3) return {{label, image.at_its_size(draw_colours(pixels, image.bgr, progress), /*blended=*/true)}};

  Named<SlicedArray> drawings;
  const std::vector<ValueRange> ranges = channel_ranges(pixels, progress);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const SlicedArray drawing = draw_channel(pixels, channel, ranges[channel], image.input_is_grey);
    drawings.emplace_back(channels > 1 ? fmt::format("{}.{}", label, channel) : label,
                          image.at_its_size(drawing, /*blended=*/holds_floats(pixels.dtype)));
  }
  return drawings;
}

}  // namespace anysize::cli
