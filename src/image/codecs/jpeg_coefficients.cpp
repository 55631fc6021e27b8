#include "image/codecs/jpeg_coefficients.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace anysize::image {

std::size_t JpegCoefficients::bytes_for(const jpeg_decompress_struct& state) {
  std::size_t blocks = 0;
  for (const jpeg_component_info& component : std::span(state.comp_info, state.num_components)) {
    blocks += round_up(component.width_in_blocks, component.h_samp_factor) *
              round_up(component.height_in_blocks, component.v_samp_factor);
  }
  return blocks * sizeof(JBLOCK);
}

jvirt_barray_ptr JpegCoefficients::add_array(std::size_t width, std::size_t height) {
  Array& array = arrays_.emplace_back(Array{.offset = used_, .row_bytes = width * sizeof(JBLOCK)});
  used_ += height * array.row_bytes;
  return reinterpret_cast<jvirt_barray_ptr>(&array);
}

JBLOCKARRAY JpegCoefficients::rows(jvirt_barray_ptr handle, std::size_t first, std::size_t count, bool will_change) {
  Array& array = *reinterpret_cast<Array*>(handle);
  if (array.has_changed) {
    file_.write(array.offset + array.first * array.row_bytes, std::as_bytes(std::span(array.coefficients)));
    array.stored_rows = std::max(array.stored_rows, array.first + array.rows.size());
  }
  array.first = first;
  array.has_changed = will_change;
  array.coefficients.assign(count * array.row_bytes / sizeof(JCOEF), 0);
  const std::span bytes = std::as_writable_bytes(std::span(array.coefficients));
  const std::size_t stored = std::clamp(array.stored_rows, first, first + count) - first;
  file_.read(array.offset + first * array.row_bytes, bytes.first(stored * array.row_bytes));

  array.rows.clear();
  for (std::size_t y = 0; y < count; ++y)
    array.rows.push_back(reinterpret_cast<JBLOCKROW>(&bytes[y * array.row_bytes]));
  return array.rows.data();
}

}  // namespace anysize::image
