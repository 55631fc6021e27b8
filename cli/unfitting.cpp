#include "unfitting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "base/array_views.h"

namespace anysize::cli {
namespace {

/// The two pixels of a drawing that one of the picture's lies between. Both weigh nothing where a crop cut it off.
struct Neighbours {
  std::int64_t before = 0;
  std::int64_t after = 0;
  float weight_before = 0;
  float weight_after = 0;

  bool is_cut_off() const { return weight_before == 0 && weight_after == 0; }
  /// What weighs nothing is left out, since it may be infinite.
  float blend(float first, float second) const {
    return weight_after == 0 ? first : weight_before * first + weight_after * second;
  }
};

Neighbours neighbours_of(std::int64_t pixel, const PictureSpan& span, bool blended) {
  const double centre = (static_cast<double>(pixel) + 0.5) * span.scale + span.offset;
  if (centre < 0 || centre > static_cast<double>(span.output)) return {};
  const double inside = centre - static_cast<double>(span.first);
  const double place =
      std::clamp(blended ? inside - 0.5 : std::floor(inside), 0.0, static_cast<double>(span.count - 1));
  const auto before = static_cast<std::int64_t>(place);
  const auto way = static_cast<float>(place - std::floor(place));
  return {before, way == 0 ? before : before + 1, 1 - way, way};
}

/// The part of a drawing's rows that lies under some of the picture's columns. It keeps the last two that were read.
class DrawnRows {
 public:
  DrawnRows(const SlicedArray& drawing, std::int64_t left, std::int64_t width)
      : drawing_(drawing), left_(left), width_(width) {}

  const void* operator[](std::int64_t y) {
    auto& [index, row] = kept_[y % 2];
    if (!row || index != y) row = read_piece(drawing_, {y, left_, 0}, {1, width_, drawing_.shape[2]});
    index = y;
    return row.data();
  }

 private:
  const SlicedArray& drawing_;
  std::int64_t left_;
  std::int64_t width_;
  std::array<std::pair<std::int64_t, Tensor>, 2> kept_;
};

template <class Sample>
void blend_row(DrawnRows& rows, const Neighbours& y, std::span<const Neighbours> across, std::int64_t channels,
               void* to) {
  const auto* above = static_cast<const Sample*>(rows[y.before]);
  const auto* below = static_cast<const Sample*>(rows[y.after]);
  const auto between_rows = [&](std::int64_t at) { return y.blend(above[at], below[at]); };
  auto* next = static_cast<Sample*>(to);
  for (const Neighbours& x : across) {
    for (std::int64_t c = 0; c < channels; ++c) {
      const float value = x.blend(between_rows(x.before * channels + c), between_rows(x.after * channels + c));
      *next++ = std::is_integral_v<Sample> ? static_cast<Sample>(std::lrint(value)) : static_cast<Sample>(value);
    }
  }
}

void read_at_picture_size(const SlicedArray& drawing, const PictureSpan& rows, const PictureSpan& columns, bool blended,
                          const Shape& start, Tensor& piece) {
  std::memset(piece.data(), 0, piece.bytes());
  // A crop cuts off only the ends, so the columns that are left are adjacent.
  std::vector<Neighbours> across;
  std::int64_t skipped = 0;
  for (std::int64_t x = 0; x < piece.shape()[1]; ++x) {
    const Neighbours found = neighbours_of(start[1] + x, columns, blended);
    if (!found.is_cut_off()) across.push_back(found);
    if (across.empty()) ++skipped;
  }
  if (across.empty()) return;
  const std::int64_t left = across.front().before;
  DrawnRows drawn(drawing, left, across.back().after + 1 - left);
  for (Neighbours& x : across) x = {x.before - left, x.after - left, x.weight_before, x.weight_after};

  const std::int64_t channels = drawing.shape[2];
  const std::size_t pixel_bytes = channels * size_of(drawing.dtype);
  for (std::int64_t row = 0; row < piece.shape()[0]; ++row) {
    const Neighbours y = neighbours_of(start[0] + row, rows, blended);
    if (y.is_cut_off()) continue;
    auto* to = static_cast<std::byte*>(piece.data()) + (row * piece.shape()[1] + skipped) * pixel_bytes;
    if (blended) {
      (drawing.dtype == DType::uint8 ? blend_row<std::uint8_t> : blend_row<float>)(drawn, y, across, channels, to);
      continue;
    }
    const auto* from = static_cast<const std::byte*>(drawn[y.before]);
    for (const Neighbours& x : across) to = std::copy_n(from + x.before * pixel_bytes, pixel_bytes, to);
  }
}

}  // namespace

PictureSpan locate_picture(std::int64_t picture, double scale, double offset, std::int64_t input, std::int64_t output) {
  const double stride = static_cast<double>(input) / static_cast<double>(output);
  PictureSpan span{picture, output, scale / stride, offset / stride};
  // A pixel counts if its centre is over the picture.
  span.first = std::clamp<std::int64_t>(std::llround(span.offset), 0, output - 1);
  const std::int64_t end = std::llround(span.offset + static_cast<double>(picture) * span.scale);
  span.count = std::clamp(end, span.first + 1, output) - span.first;
  return span;
}

SlicedArray at_picture_size(const SlicedArray& drawing, const PictureSpan& rows, const PictureSpan& columns,
                            bool blended) {
  return {drawing.dtype, {rows.length, columns.length, drawing.shape[2]}, [=](const Shape& start, Tensor& piece) {
            read_at_picture_size(drawing, rows, columns, blended, start, piece);
          }};
}

}  // namespace anysize::cli
