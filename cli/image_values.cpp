#include "image_values.h"

#include <algorithm>
#include <utility>

#include "base/array_views.h"

namespace anysize::cli {
namespace {

/// They stay in cache, and malloc reuses their memory.
constexpr int64_t values_at_a_time = 30'000;

}  // namespace

std::vector<ValueRange> channel_ranges(const SlicedArray& image, const Progress& progress) {
  std::vector<ValueRange> ranges(image.shape[2]);
  const Slabs slabs(image.shape, values_at_a_time, /*whole_axes=*/1);
  for (int64_t i = 0; i < slabs.count(); ++i) {
    const Tensor floats = as_float32(read_piece(image, slabs[i].start, slabs[i].shape));
    const std::span<const float> values = floats.values<float>();
    for (size_t channel = 0; channel < ranges.size(); ++channel) {
      ValueRange range = ranges[channel];
      for (size_t at = channel; at < values.size(); at += ranges.size()) {
        if (std::isfinite(values[at])) range = {std::min(range.low, values[at]), std::max(range.high, values[at])};
      }
      ranges[channel] = range;
    }
    progress(share_of(i + 1, slabs.count()));
  }
  return ranges;
}

SlicedArray converted_image(const SlicedArray& image, DType dtype, std::int64_t channels,
                            std::function<void(const Tensor& from, Tensor& to)> convert) {
  const auto read = [image, channels, convert = std::move(convert)](const Shape& start, Tensor& piece) {
    // With many channels, a read would otherwise take only a few pixels from each.
    const int64_t most = std::clamp<int64_t>(1024 * image.shape[2], values_at_a_time, 256 << 10);
    const Slabs slabs({piece.shape()[0], piece.shape()[1], image.shape[2]}, most, /*whole_axes=*/1);
    auto* next = static_cast<std::byte*>(piece.data());
    for (int64_t i = 0; i < slabs.count(); ++i) {
      const auto [corner, shape] = slabs[i];
      Tensor to = Tensor::borrow(piece.dtype(), {shape[0], shape[1], channels}, next);
      convert(read_piece(image, {start[0] + corner[0], start[1] + corner[1], 0}, shape), to);
      next += to.bytes();
    }
  };
  return {dtype, {image.shape[0], image.shape[1], channels}, read};
}

}  // namespace anysize::cli
