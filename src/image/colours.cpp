#include "image/colours.h"

#include <cmath>

#include "base/convert.h"
#include "base/dtype.h"

namespace anysize::image {
namespace {

constexpr int64_t byte_values = 256;
constexpr int64_t alpha = 3;

using Numbers = std::optional<std::vector<double>>;

bool suits(const Numbers& numbers, const PictureInput& input) {
  return !numbers || numbers->size() == 1 || ssize(*numbers) == input.layout.channels;
}

/// Three means are not meant for the mask beside a colour picture.
bool is_normalized(const PictureInput& input, const Options& options) {
  return is_float(input.spec.dtype) && suits(options.mean, input) && suits(options.stddev, input);
}

double largest(const Numbers& numbers) {
  double found = 0;
  if (numbers) {
    for (const double number : *numbers) found = std::max(found, std::abs(number));
  }
  return found;
}

/// Recipes give their numbers for values from 0 to 1, or from 0 to 255, and no mean of the first kind is above 1.
bool counts_to_255(const Options& options) {
  return largest(options.mean) > 0 ? largest(options.mean) > 1 : largest(options.stddev) > 1;
}

Tensor make_tables(const PictureInput& input, const Options& options) {
  const bool normalizes = is_normalized(input, options);
  const float full = !is_float(input.spec.dtype) || (normalizes && counts_to_255(options)) ? 1 : 255;
  std::vector<float> values;
  for (int64_t channel = 0; channel < input.layout.channels; ++channel) {
    const auto pick = [&](const Numbers& numbers, float otherwise) {
      return normalizes && numbers ? static_cast<float>((*numbers)[channel % numbers->size()]) : otherwise;
    };
    for (int64_t byte = 0; byte < byte_values; ++byte) {
      values.push_back((static_cast<float>(byte) / full - pick(options.mean, 0)) / pick(options.stddev, 1));
    }
  }
  return make_tensor(input.spec.dtype, {input.layout.channels, byte_values}, values);
}

}  // namespace

void check_normalization(const Options& options, std::span<const PictureInput> inputs) {
  if (!options.mean && !options.stddev) return;
  for (const double mean : options.mean.value_or(std::vector<double>())) {
    if (!std::isfinite(static_cast<float>(mean))) fail<Error>("mean cannot be {}", mean);
  }
  for (const double deviation : options.stddev.value_or(std::vector<double>())) {
    if (!std::isnormal(static_cast<float>(deviation)))
      fail<Error>("std cannot be {}: values are divided by it", deviation);
  }
  if (std::ranges::any_of(inputs, [&](const PictureInput& input) { return is_normalized(input, options); })) return;
  const auto& [spec, layout] = inputs.front();
  if (!is_float(spec.dtype)) {
    fail<Error>("input '{}' takes a picture's values as they are, in {}, so it can have no mean or std", spec.name,
                name_of(spec.dtype));
  }
  const bool is_mean = !suits(options.mean, inputs.front());
  fail<Error>("{} has {} numbers, and input '{}' has {} channel{}; give one number, or one for each channel",
              is_mean ? "mean" : "std", (is_mean ? options.mean : options.stddev)->size(), spec.name, layout.channels,
              layout.channels == 1 ? "" : "s");
}

ColourTables::ColourTables(const PictureInput& input, const Options& options)
    : layout_(input.layout), bgr_(options.bgr.value_or(false)), tables_(make_tables(input, options)) {}

template <class Element>
void ColourTables::convert_as(const Pixels& from, Element* to, ThreadPool& pool) const {
  const int64_t width = from.size.width;
  const int64_t channels = layout_.channels;
  const int64_t pixel_step = layout_.channels_last ? channels : 1;
  const int64_t channel_step = layout_.channels_last ? 1 : from.size.height * width;
  const int64_t source_step = from.channels;
  for_each_row(pool, from.size.height, width * channels, [&](int64_t y, int /*thread*/) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const Element* table = static_cast<const Element*>(tables_.data()) + channel * byte_values;
      Element* target = to + y * width * pixel_step + channel * channel_step;
      if (channel == alpha && source_step <= alpha) {
        for (int64_t x = 0; x < width; ++x) target[x * pixel_step] = table[255];
        continue;
      }
      const std::uint8_t* source = from.row(y) + (source_step == 1          ? 0
                                                  : bgr_ && channel < alpha ? 2 - channel
                                                                            : channel);
#pragma GCC unroll 4
      for (int64_t x = 0; x < width; ++x) target[x * pixel_step] = table[source[x * source_step]];
    }
  });
}

void ColourTables::convert(const Pixels& from, void* to, ThreadPool& pool) const {
  switch (size_of(tables_.dtype())) {
    case 1: return convert_as(from, static_cast<std::uint8_t*>(to), pool);
    case 2: return convert_as(from, static_cast<std::uint16_t*>(to), pool);
    case 4: return convert_as(from, static_cast<std::uint32_t*>(to), pool);
    default: return convert_as(from, static_cast<std::uint64_t*>(to), pool);
  }
}

void make_grey(const Pixels& from, const Pixels& to, ThreadPool& pool) {
  for_each_row(pool, from.size.height, from.row_bytes(), [&](int64_t y, int /*thread*/) {
    const std::uint8_t* pixel = from.row(y);
    const int64_t step = from.channels;
    for (std::uint8_t& grey : std::span(to.row(y), to.size.width)) {
      // The weights of ITU-R BT.601, in 16 bits.
      grey = static_cast<std::uint8_t>((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16);
      pixel += step;
    }
  });
}

}  // namespace anysize::image
