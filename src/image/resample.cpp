#include "image/resample.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

namespace anysize::image {
namespace {

/// Four of a pixel's channels, or fewer and the start of the next pixel. Every processor has vectors of this length.
using Quad [[gnu::vector_size(16)]] = float;
constexpr int64_t quad = 4;

/// The compiler vectorises loops of this constant length, and keeps their sums in registers.
constexpr int64_t block = 16;

// Here and below, `known_taps` is 0 where their number is known only at run time.
template <int64_t known_taps, int64_t length, class Sample>
void blend_block(const Sample* __restrict from, int64_t stride, const float* __restrict weights, int64_t taps,
                 float* __restrict to) {
  if (known_taps == 2) {
    for (int64_t i = 0; i < length; ++i)
      to[i] = weights[0] * static_cast<float>(from[i]) + weights[1] * static_cast<float>(from[stride + i]);
    return;
  }
  // Adding to -0 changes no value, not even a zero's sign, so a pass that only copies keeps every bit.
  std::array<float, length> sums{};
  sums.fill(-0.0F);
  for (int64_t tap = 0; tap < taps; ++tap, from += stride) {
    for (int64_t i = 0; i < length; ++i) sums[i] += weights[tap] * static_cast<float>(from[i]);
  }
  std::memcpy(to, sums.data(), sizeof sums);
}

template <int64_t known_taps, class Sample>
void blend_rows(const Pixels from, const Taps& down, int64_t y, float* to) {
  const Sample* top = from.row<Sample>(down.first[y]);
  const int64_t taps = down.width;
  const float* weights = &down.weights[y * taps];
  int64_t i = 0;
  for (; i + block <= from.row_samples(); i += block)
    blend_block<known_taps, block>(top + i, from.stride, weights, taps, to + i);
  for (; i < from.row_samples(); ++i) blend_block<known_taps, 1>(top + i, from.stride, weights, taps, to + i);
}

Quad load_quad(const float* from) {
  Quad values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

/// Both rows have room for a Quad at their last pixel.
template <int64_t known_taps, bool has_many_bands = false>
void sample_row(const float* from, const Taps& across, int64_t channels, float* to) {
  const float* weights = across.weights.data();
  const int64_t taps = known_taps != 0 ? known_taps : across.width;
  for (const int64_t first : across.first) {
    for (int64_t band = 0; band < (has_many_bands ? channels : 1); band += quad) {
      const float* pixel = from + first * channels + band;
      Quad sum = load_quad(pixel) * weights[0];
      for (int64_t tap = 1; tap < taps; ++tap) sum += load_quad(pixel + tap * channels) * weights[tap];
      std::memcpy(to + band, &sum, sizeof sum);
    }
    to += channels;
    weights += taps;
  }
}

template <int64_t length>
void round_block(const float* __restrict from, std::uint8_t* __restrict to) {
  for (int64_t i = 0; i < length; ++i) {
    // Adding 0.5 rounds only negative values wrongly, and those are clipped to 0.
    const auto rounded = static_cast<std::int16_t>(from[i] + 0.5F);  // NOLINT(bugprone-incorrect-roundings)
    to[i] = static_cast<std::uint8_t>(std::min<std::int16_t>(std::max<std::int16_t>(rounded, 0), 255));
  }
}

void store_row(const float* from, std::uint8_t* to, int64_t length) {
  int64_t i = 0;
  for (; i + block <= length; i += block) round_block<block>(from + i, to + i);
  for (; i < length; ++i) round_block<1>(from + i, to + i);
}

template <class Sample>
void store_row(const float* from, Sample* to, int64_t length) {
  std::transform(from, from + length, to, clamped_to<Sample>);
}

/// How many source pixels the taps cover, from the first to the last.
int64_t reach_of(const Taps& taps) { return taps.first.back() + taps.width - taps.first.front(); }

/// `taps`, for a source that starts at the first pixel that they read.
Taps from_the_start(Taps taps) {
  const int64_t origin = taps.first.front();
  for (int64_t& first : taps.first) first -= origin;
  return taps;
}

/// `from` is just the pixels under the taps, which start at 0.
void apply(const Pixels& from, const Taps& down, const Taps& across, const Pixels& to, const ThreadPool& pool) {
  const int64_t floats_for_a_thread = round_up(from.row_samples() + to.row_samples() + 2 * quad, block) + block;
  std::vector<float> scratch(pool.size() * floats_for_a_thread);
  const int64_t work = from.row_samples() * down.width + to.row_samples() * across.width;
  const auto sample = to.channels > quad ? sample_row<0, true> : across.width == 2 ? sample_row<2> : sample_row<0>;
  for_each_row(pool, to.size.height, work, [&](int64_t y, int thread) {
    float* blended = &scratch[thread * floats_for_a_thread];
    float* sampled = blended + from.row_samples() + quad;
    with_sample_type(from.dtype, [&]<class Sample>(Sample) {
      (down.width == 2 ? blend_rows<2, Sample> : blend_rows<0, Sample>)(from, down, y, blended);
    });
    sample(blended, across, to.channels, sampled);
    with_sample_type(to.dtype, [&]<class Sample>(Sample) { store_row(sampled, to.row<Sample>(y), to.row_samples()); });
  });
}

bool enlarges_a_side(Size source, Size resized) {
  return resized.height > source.height || resized.width > source.width;
}

/// The order matters to Pillow's clipping, and is then that of Pillow 13.
bool pillow_goes_down_first(Size source, Size resized) {
  const int64_t rows_lost = source.height - resized.height;
  return rows_lost > 0 && rows_lost > 2 * (source.width - resized.width);
}

ByteFit::Pass pass_of(Taps down, Taps across) {
  const auto axis = [](Taps& taps) {
    return ByteFit::Axis{ssize(taps.first), 0, taps.width, std::move(taps.first), std::move(taps.weights)};
  };
  return {axis(down), axis(across)};
}

/// Resizes a picture in blocks that are small enough for its buffers.
class Resampler {
 public:
  Resampler(const PixelSource& from, ResampleFilter filter, Size resized, const ThreadPool& pool, int64_t buffer_bytes)
      : from_(from),
        filter_(filter),
        resized_(resized),
        pool_(pool),
        buffer_bytes_(buffer_bytes),
        taps_{taps_down(0, 1).width, taps_across(0, 1).width} {}

  void draw(int64_t top, int64_t left, const Pixels& to) const {
    const auto [height, width] = to.size;
    switch (side_to_halve(to.size)) {
      case Side::height:
        draw(top, left, to.window(0, 0, {height / 2, width}));
        return draw(top + height / 2, left, to.window(height / 2, 0, {height - height / 2, width}));
      case Side::width:
        draw(top, left, to.window(0, 0, {height, width / 2}));
        return draw(top, left + width / 2, to.window(0, width / 2, {height, width - width / 2}));
      case Side::neither: return draw_block(top, left, to);
    }
  }

 private:
  enum class Side { neither, height, width };

  bool enlarges() const { return enlarges_a_side(from_.size, resized_); }
  Taps taps_down(int64_t top, int64_t count) const {
    return make_taps(filter_, {from_.size.height, resized_.height, top, count}, enlarges());
  }
  Taps taps_across(int64_t left, int64_t count) const {
    return make_taps(filter_, {from_.size.width, resized_.width, left, count}, enlarges());
  }

  bool clips_between_passes() const { return filter_.clips_between_passes() && from_.dtype != DType::float32; }

  bool goes_down_first() const { return !clips_between_passes() || pillow_goes_down_first(from_.size, resized_); }

  bool fits_a_buffer(Size source) const { return source.height * source.width * from_.pixel_bytes() <= buffer_bytes_; }
  bool takes_two_passes(Size source) const { return clips_between_passes() || !fits_a_buffer(source); }

  Size size_between_passes(Size source, Size block) const {
    return goes_down_first() ? Size{block.height, source.width} : Size{source.height, block.width};
  }
  DType dtype_between_passes() const { return clips_between_passes() ? from_.dtype : DType::float32; }

  /// No smaller than the source's region under a block, wherever the block lies.
  Size source_under(Size block) const {
    const auto length = [](int64_t count, int64_t source, int64_t resized, int64_t taps) {
      return std::min(ceil_div((count - 1) * source, resized) + taps + 1, source);
    };
    return {length(block.height, from_.size.height, resized_.height, taps_.height),
            length(block.width, from_.size.width, resized_.width, taps_.width)};
  }

  /// Of the tables of taps, the threads' rows and the picture between the passes.
  int64_t working_bytes(Size block) const {
    const Size source = source_under(block);
    const int64_t tables = block.height * (taps_.height + 2) + block.width * (taps_.width + 2);
    const int64_t rows = pool_.size() * (source.width + block.width) * from_.channels;
    const Size between = takes_two_passes(source) ? size_between_passes(source, block) : Size{};
    return static_cast<int64_t>((tables + rows) * sizeof(float) +
                                between.height * between.width * from_.channels * size_of(dtype_between_passes()));
  }

  Side side_to_halve(Size block) const {
    const Size source = source_under(block);
    // Neighbouring blocks overlap by the filter's width. A block of only a few such widths is read in strips instead.
    constexpr int64_t filter_widths = 8;
    const bool is_tall = source.height > filter_widths * taps_.height;
    const bool is_wide = source.width > filter_widths * taps_.width;
    if (!fits_a_buffer(source) && (is_tall || is_wide))
      return is_tall && (!is_wide || block_aspect * source.height >= source.width) ? Side::height : Side::width;

    // Where even one result outgrows the buffer, ever smaller blocks would only read the same pixels again.
    if (working_bytes(block) <= std::max(buffer_bytes_, 2 * working_bytes({1, 1}))) return Side::neither;
    const Size half = source_under({ceil_div(block.height, 2), ceil_div(block.width, 2)});
    const bool rows_overlap_less = half.height * source.width < source.height * half.width;
    return block.width == 1 || (block.height > 1 && rows_overlap_less) ? Side::height : Side::width;
  }

  void draw_block(int64_t top, int64_t left, const Pixels& to) const {
    Taps down = taps_down(top, to.size.height);
    Taps across = taps_across(left, to.size.width);
    const Region source{down.first.front(), across.first.front(), {reach_of(down), reach_of(across)}};
    down = from_the_start(std::move(down));
    across = from_the_start(std::move(across));
    if (!takes_two_passes(source.size)) return apply(from_.read(source).pixels, down, across, to, pool_);

    const Size between = size_between_passes(source.size, to.size);
    check_limits<ShapeError>(between, "between its two passes, resizing would make the picture", to.channels);
    const Tensor memory(dtype_between_passes(), {between.height, between.width, to.channels});
    const Pixels halfway = pixels_of(memory);
    if (goes_down_first()) {
      pass_down(source, down, halfway);
      apply(halfway, copying_taps(0, between.height), across, to, pool_);
    } else {
      pass_across(source, across, halfway);
      apply(halfway, down, copying_taps(0, between.width), to, pool_);
    }
  }

  /// How many lines of this length fit a buffer.
  int64_t lines_in_a_strip(int64_t length, int64_t lines) const {
    return std::clamp<int64_t>(buffer_bytes_ / (length * from_.pixel_bytes()), 1, lines);
  }

  void pass_down(Region source, const Taps& down, const Pixels& to) const {
    const int64_t step = lines_in_a_strip(source.size.height, source.size.width);
    for (int64_t x = 0; x < source.size.width; x += step) {
      const int64_t width = std::min(step, source.size.width - x);
      const Patch strip = from_.read({source.top, source.left + x, {source.size.height, width}});
      apply(strip.pixels, down, copying_taps(0, width), to.window(0, x, {to.size.height, width}), pool_);
    }
  }

  void pass_across(Region source, const Taps& across, const Pixels& to) const {
    const int64_t step = lines_in_a_strip(source.size.width, source.size.height);
    for (int64_t y = 0; y < source.size.height; y += step) {
      const int64_t height = std::min(step, source.size.height - y);
      const Patch strip = from_.read({source.top + y, source.left, {height, source.size.width}});
      apply(strip.pixels, copying_taps(0, height), across, to.window(y, 0, {height, to.size.width}), pool_);
    }
  }

  const PixelSource& from_;
  ResampleFilter filter_;
  Size resized_;
  const ThreadPool& pool_;
  int64_t buffer_bytes_;
  /// The rows and columns under one result.
  Size taps_;
};

}  // namespace

void resample(const PixelSource& from, ResampleFilter filter, Size resized, int64_t top, int64_t left, const Pixels& to,
              const ThreadPool& pool, int64_t buffer_bytes) {
  if (resized != from.size) return Resampler(from, filter, resized, pool, buffer_bytes).draw(top, left, to);
  for_each_block(to.size, buffer_bytes / from.pixel_bytes(), [&](Region block) {
    const Patch part = from.read({top + block.top, left + block.left, block.size});
    for (int64_t y = 0; y < block.size.height; ++y)
      std::memcpy(to.at(block.top + y, block.left), part.pixels.at(y, 0), block.size.width * from.pixel_bytes());
  });
}

std::vector<ByteFit::Pass> passes_to_resample(Size source, ResampleFilter filter, Size resized, Region part) {
  const auto [height, width] = part.size;
  if (resized == source) return {pass_of(copying_taps(part.top, height), copying_taps(part.left, width))};
  const bool enlarges = enlarges_a_side(source, resized);
  const Taps down = make_taps(filter, {source.height, resized.height, part.top, height}, enlarges);
  const Taps across = make_taps(filter, {source.width, resized.width, part.left, width}, enlarges);
  if (!filter.clips_between_passes()) return {pass_of(down, across)};
  const auto under = [](const Taps& taps) { return copying_taps(taps.first.front(), reach_of(taps)); };
  if (pillow_goes_down_first(source, resized))
    return {pass_of(down, under(across)), pass_of(copying_taps(0, height), from_the_start(across))};
  return {pass_of(under(down), across), pass_of(from_the_start(down), copying_taps(0, width))};
}

}  // namespace anysize::image
