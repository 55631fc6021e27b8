// NumPy's .npy format: a header in Python's notation, then the elements.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/array_views.h"

namespace anysize::cli {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// Fills `to` with the next `count` bytes, or throws.
using ReadBytes = std::function<void(void* to, std::size_t count)>;

struct NpyHeader {
  DType dtype = DType::float32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Reads up to the elements, and checks that they fill the rest of a file of `size` bytes.
NpyHeader read_npy_header(const ReadBytes& read, std::uint64_t size);

// These two give the elements that follow, from either byte order and either axis order.
Tensor read_npy_elements(const NpyHeader& header, const ReadBytes& read);
/// Offsets count from the first element.
SlicedArray slice_npy_elements(const NpyHeader& header, ReadAt read);

/// All that precedes the elements. NumPy has no bfloat16, so `dtype` must be another.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace anysize::cli
