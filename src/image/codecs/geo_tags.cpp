#include "image/codecs/geo_tags.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "image/codecs/orientation.h"
#include "image/codecs/tiff_reader.h"

namespace anysize::image {
namespace {

constexpr std::uint32_t pixel_scale_tag = 33550;
constexpr std::uint32_t tie_points_tag = 33922;
constexpr std::uint32_t transformation_tag = 34264;
constexpr std::uint32_t key_directory_tag = 34735;
constexpr std::uint32_t double_parameters_tag = 34736;
constexpr std::uint32_t ascii_parameters_tag = 34737;

/// A raster's column, row and 0, and then the map's x, y and z.
constexpr std::size_t tie_point_size = 6;

/// libtiff makes up a field for a tag that it does not know, unless GDAL, in the same process, has declared another.
template <class T>
std::vector<T> values_of_tag(TIFF* file, std::uint32_t tag, TIFFDataType type) {
  const TIFFField* field = TIFFFindField(file, tag, TIFF_ANY);
  if (field == nullptr) return {};
  const bool has_type = TIFFFieldDataType(field) == type;
  T* values = nullptr;
  std::uint32_t count = 0;
  std::uint16_t short_count = 0;
  if (TIFFFieldPassCount(field) == 0) {
    if (has_type && type == TIFF_ASCII && TIFFGetField(file, tag, &values) != 0)
      while (values[count] != 0) ++count;
  } else if (TIFFFieldReadCount(field) == TIFF_VARIABLE2) {
    TIFFGetField(file, tag, &count, &values);
  } else if (TIFFGetField(file, tag, &short_count, &values) != 0) {
    count = short_count;
  }
  if (values == nullptr) return {};
  if (!has_type) fail<Error>("is a GeoTIFF file that is damaged: tag {} is of the wrong type", tag);
  return {values, values + count};
}

GeoTags stored_geo_tags(TIFF* file) {
  const std::vector<char> text = values_of_tag<char>(file, ascii_parameters_tag, TIFF_ASCII);
  GeoTags tags{values_of_tag<double>(file, pixel_scale_tag, TIFF_DOUBLE),
               values_of_tag<double>(file, tie_points_tag, TIFF_DOUBLE),
               values_of_tag<double>(file, transformation_tag, TIFF_DOUBLE),
               values_of_tag<std::uint16_t>(file, key_directory_tag, TIFF_SHORT),
               values_of_tag<double>(file, double_parameters_tag, TIFF_DOUBLE),
               {text.begin(), std::ranges::find(text, '\0')}};
  if (tags.pixel_scale.size() == 1 || tags.tie_points.size() % tie_point_size != 0 ||
      (!tags.transformation.empty() && tags.transformation.size() != 16)) {
    fail<Error>("is a GeoTIFF file that is damaged: its scale, tie points or transformation lack some numbers");
  }
  return tags;
}

/// Whether a raster's coordinates count from the centre of its first pixel, and not from that pixel's corner.
bool pixel_is_point(std::span<const std::uint16_t> directory) {
  // After a header of four numbers, each key has its name, where its values are (0: here), their count, and one.
  constexpr std::array<std::uint16_t, 4> key{1025, 0, 1, 2};
  for (std::size_t at = key.size(); at + key.size() <= directory.size(); at += key.size()) {
    if (std::ranges::equal(directory.subspan(at, key.size()), key)) return true;
  }
  return false;
}

/// Along axis `i`, where 0 is x, the new raster has `stored[source[i]] * scale[i] + offset[i]`.
struct RasterChange {
  std::array<int, 2> source{0, 1};
  std::array<double, 2> scale{1, 1};
  std::array<double, 2> offset{0, 0};

  bool operator==(const RasterChange& other) const = default;
};

RasterChange change_to(const Placement& placement, Size stored, Turn turn, bool counts_from_centres) {
  RasterChange change{{0, 1}, placement.scale, placement.offset};
  if (turn.transposes) change.source = {1, 0};
  for (int axis = 0; axis < 2; ++axis) {
    if (axis == 0 ? turn.mirrors_x : turn.mirrors_y) {
      change.offset[axis] +=
          change.scale[axis] * static_cast<double>(change.source[axis] == 0 ? stored.width : stored.height);
      change.scale[axis] *= -1;
    }
    if (counts_from_centres) change.offset[axis] += (change.scale[axis] - 1) / 2;
  }
  return change;
}

/// The 4x4 matrix that says the same as a pixel scale and one tie point. Rows count southward.
std::vector<double> as_transformation(std::vector<double> scale, std::span<const double> tie) {
  scale.resize(3);
  scale[1] *= -1;
  std::vector<double> matrix(16);
  for (std::size_t i = 0; i < 3; ++i) {
    matrix[4 * i + i] = scale[i];
    matrix[4 * i + 3] = tie[3 + i] - scale[i] * tie[i];
  }
  matrix[15] = 1;
  return matrix;
}

void change_transformation(std::vector<double>& matrix, const RasterChange& change) {
  for (std::size_t row = 0; row < matrix.size(); row += 4) {
    const std::array stored{matrix[row], matrix[row + 1]};
    for (int axis = 0; axis < 2; ++axis) {
      matrix[row + axis] = stored[change.source[axis]] / change.scale[axis];
      matrix[row + 3] -= matrix[row + axis] * change.offset[axis];
    }
  }
}

GeoTags with_raster_changed(GeoTags tags, const RasterChange& change) {
  if (change == RasterChange{}) return tags;
  std::vector<double>& scale = tags.pixel_scale;
  std::vector<double>& ties = tags.tie_points;
  const bool is_turned = change.source[0] != 0 || change.scale[0] < 0 || change.scale[1] < 0;
  if (is_turned && !scale.empty() && !ties.empty()) {
    // A scale can describe only a raster whose rows run east and whose columns run south.
    tags.transformation = as_transformation(std::exchange(scale, {}), std::exchange(ties, {}));
  }
  change_transformation(tags.transformation, change);
  for (std::size_t at = 0; at < ties.size(); at += tie_point_size) {
    const std::array stored{ties[at], ties[at + 1]};
    for (int axis = 0; axis < 2; ++axis)
      ties[at + axis] = stored[change.source[axis]] * change.scale[axis] + change.offset[axis];
  }
  if (scale.empty()) return tags;
  if (change.source[0] != 0) std::swap(scale[0], scale[1]);
  for (int axis = 0; axis < 2; ++axis) scale[axis] /= std::abs(change.scale[axis]);
  if (ties.size() == tie_point_size) {
    // Many readers take a lone tie point to be that of the first pixel.
    ties[3] -= std::exchange(ties[0], 0) * scale[0];
    ties[4] += std::exchange(ties[1], 0) * scale[1];
  }
  return tags;
}

}  // namespace

GeoTags geo_tags_of(ByteSource file, const Placement& placement) {
  const TiffReader reader(std::move(file));
  const GeoTags tags = stored_geo_tags(reader.file().handle());
  return with_raster_changed(
      tags, change_to(placement, reader.size(), Turn(reader.orientation()), pixel_is_point(tags.key_directory)));
}

bool write_geo_tags(TIFF* file, const GeoTags& tags) {
  const auto declare = [&](std::uint32_t tag, TIFFDataType type) {
    const bool has_count = type != TIFF_ASCII;
    const short length = has_count ? TIFF_VARIABLE2 : TIFF_VARIABLE;
    const TIFFFieldInfo field{tag, length, length, type, FIELD_CUSTOM, 1, has_count, const_cast<char*>("GeoTIFF")};
    return TIFFMergeFieldInfo(file, &field, 1) == 0;
  };
  const auto write = [&](std::uint32_t tag, TIFFDataType type, const auto& values) {
    return values.empty() ||
           (declare(tag, type) && TIFFSetField(file, tag, static_cast<int>(values.size()), values.data()) != 0);
  };
  const std::string& text = tags.ascii_parameters;
  return write(pixel_scale_tag, TIFF_DOUBLE, tags.pixel_scale) && write(tie_points_tag, TIFF_DOUBLE, tags.tie_points) &&
         write(transformation_tag, TIFF_DOUBLE, tags.transformation) &&
         write(key_directory_tag, TIFF_SHORT, tags.key_directory) &&
         write(double_parameters_tag, TIFF_DOUBLE, tags.double_parameters) &&
         (text.empty() ||
          (declare(ascii_parameters_tag, TIFF_ASCII) && TIFFSetField(file, ascii_parameters_tag, text.c_str()) != 0));
}

}  // namespace anysize::image
