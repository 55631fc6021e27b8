// NumPy's .npy format: a header in Python's notation, then the elements.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "anysize/tensor.h"

namespace anysize::cli {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// Fills `to` with the next `count` bytes, or throws.
using ReadBytes = std::function<void(void* to, std::size_t count)>;

/// Reads an array of `size` bytes in all, in either byte order and either axis order.
Tensor read_npy(const ReadBytes& read, std::uint64_t size);

/// All that precedes the elements. NumPy has no bfloat16, so `tensor` must be of another type.
std::string npy_header(const Tensor& tensor);

}  // namespace anysize::cli
