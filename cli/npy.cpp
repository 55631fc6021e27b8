#include "npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>
#include <utility>

#include "errors.h"
#include "notation.h"

namespace anysize::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t longest_header = 1 << 20;
/// NumPy's own limit.
constexpr size_t most_axes = 64;

struct TypeCode {
  std::string_view code;
  DType dtype;
};

// "V2", two bytes of no stated meaning, is how NumPy saves the bfloat16 of the ml_dtypes package.
constexpr std::array<TypeCode, 13> type_codes = {{
    {"f4", DType::float32},
    {"f8", DType::float64},
    {"f2", DType::float16},
    {"V2", DType::bfloat16},
    {"b1", DType::boolean},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
}};

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The rest of the header's dictionary, from the value of `key` on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t at = dictionary.find(key);
  if (at == std::string_view::npos) fail("the .npy header is damaged: it has no '{}'", key);
  return skip(dictionary.substr(at + key.size()), "'\": ");
}

Shape parse_tuple(std::string_view text) {
  if (!text.starts_with('(')) fail("the .npy header is damaged: its shape is not a tuple");
  Shape shape;
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    int64_t length = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), length);
    if (error != std::errc() || length < 0) fail("the .npy header is damaged: its shape is not a list of lengths");
    if (shape.size() == most_axes) fail("the .npy header is damaged: its shape has more than {} axes", most_axes);
    shape.push_back(length);
    text.remove_prefix(end - text.data());
  }
  return shape;
}

NpyHeader parse_header(std::string_view dictionary) {
  std::string_view type = value_of(dictionary, "descr");
  if (type.starts_with('[')) fail("it holds an array of records; a model takes plain numbers");
  type = type.substr(0, type.find_first_of("'\""));
  const auto* known = std::find_if(type_codes.begin(), type_codes.end(),
                                   [&](const TypeCode& entry) { return entry.code == skip(type, "<>|="); });
  if (known == type_codes.end()) fail("its elements are of type '{}'; a model takes real numbers or booleans", type);
  return {.dtype = known->dtype,
          .shape = parse_tuple(value_of(dictionary, "shape")),
          .big_endian = type.starts_with('>'),
          .fortran_order = value_of(dictionary, "fortran_order").starts_with("True")};
}

void expect_elements(const NpyHeader& header, uint64_t available) {
  uint64_t needed = size_of(header.dtype);
  bool overflows = false;
  for (const int64_t length : header.shape) overflows |= __builtin_mul_overflow(needed, length, &needed);
  if (overflows || needed > available) {
    fail("it is cut short: its header promises {} {}, and only {} bytes follow", describe(header.shape),
         name_of(header.dtype), available);
  }
  if (needed < available) {
    fail("it is damaged, or holds several arrays: its header promises {} {}, which is {} bytes, and {} follow",
         describe(header.shape), name_of(header.dtype), needed, available);
  }
}

void make_native(const NpyHeader& header, Tensor& elements) {
  const size_t width = size_of(header.dtype);
  const std::span bytes(static_cast<uint8_t*>(elements.data()), elements.bytes());
  for (size_t at = 0; header.big_endian && at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
  if (header.dtype == DType::boolean) {
    // A bool that is neither 0 nor 1 is undefined behaviour.
    for (uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
}

/// Fortran's order is the row-major order of the array with its axes reversed.
Shape stored_shape(const NpyHeader& header) {
  return header.fortran_order ? Shape(header.shape.rbegin(), header.shape.rend()) : header.shape;
}

SlicedArray with_axes_reversed(SlicedArray array) {
  Shape axes(array.shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return transposed(std::move(array), axes);
}

}  // namespace

NpyHeader read_npy_header(const ReadBytes& read, uint64_t size) {
  const auto take = [&](size_t count) {
    if (count > size) fail("it is cut short in its .npy header");
    std::string text(count, '\0');
    read(text.data(), count);
    size -= count;
    return text;
  };
  if (take(npy_magic.size()) != npy_magic) fail("it is not a .npy array");
  const int version = static_cast<unsigned char>(take(2).front());
  if (version < 1 || version > 3) fail("it has .npy version {}; versions 1 to 3 can be read", version);

  uint32_t length = 0;
  const std::string length_field = take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_field.data(), length_field.size());
  if (length > longest_header) fail("the .npy header is damaged: it claims to be {} bytes long", length);
  NpyHeader header = parse_header(take(length));
  expect_elements(header, size);
  return header;
}

Tensor read_npy_elements(const NpyHeader& header, const ReadBytes& read) {
  Tensor stored(header.dtype, stored_shape(header));
  read(stored.data(), stored.bytes());
  make_native(header, stored);
  return header.fortran_order ? read_whole(with_axes_reversed(in_memory(stored))) : stored;
}

SlicedArray slice_npy_elements(const NpyHeader& header, ReadAt read) {
  SlicedArray stored = in_row_major(header.dtype, stored_shape(header), std::move(read));
  stored.read = [header, read_bytes = stored.read](const Shape& start, Tensor& piece) {
    read_bytes(start, piece);
    make_native(header, piece);
  };
  return header.fortran_order ? with_axes_reversed(stored) : stored;
}

std::string npy_header(DType dtype, const Shape& shape) {
  const auto* type =
      std::find_if(type_codes.begin(), type_codes.end(), [&](const TypeCode& entry) { return entry.dtype == dtype; });
  std::string dictionary = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': (", type->code);
  for (const int64_t length : shape) dictionary += fmt::format("{}, ", length);
  dictionary += ")}";

  // The format wants the elements to start at a multiple of 64 bytes, after a newline.
  constexpr size_t preamble = npy_magic.size() + 4;
  dictionary.append(63 - (preamble + dictionary.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(dictionary.size() & 0xff),
                                          static_cast<char>(dictionary.size() >> 8)};
  return std::string(npy_magic) + version_and_length + dictionary;
}

}  // namespace anysize::cli
