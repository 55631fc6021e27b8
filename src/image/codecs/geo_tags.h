// GeoTIFF: the tags that tie a raster to a map, and what becomes of them when the raster is turned, scaled or cut.
#pragma once

#include <tiffio.h>

#include "anysize/picture.h"
#include "image/codecs/byte_source.h"

namespace anysize::image {

/// As the public `read_geo_tags`, for a TIFF file. Errors are worded as in codecs.h.
GeoTags geo_tags_of(ByteSource file, const Placement& placement);

/// False if libtiff refuses one.
bool write_geo_tags(TIFF* file, const GeoTags& tags);

}  // namespace anysize::image
