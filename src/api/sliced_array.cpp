#include "anysize/sliced_array.h"

#include <memory>

#include "base/array_views.h"
#include "base/file.h"

namespace anysize {

SlicedArray scratch_array(DType dtype, const Shape& shape, const std::optional<std::string>& folder) {
  const auto file = std::make_shared<ScratchFile>(folder, bytes_in(dtype, shape));
  return in_row_major(
      dtype, shape, [file](std::size_t offset, std::span<std::byte> into) { file->read(offset, into); },
      [file](std::size_t offset, Bytes bytes) { file->write(offset, bytes); });
}

}  // namespace anysize
