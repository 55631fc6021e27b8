// Lists of named tensors.
#include <algorithm>

#include "api/c/boundary.h"
#include "api/c/handles.h"
#include "base/dtype.h"
#include "base/text.h"

namespace anysize::c {
namespace {

using Entry = anysize_tensors::Entry;

Entry entry_without_data(const char* name, anysize_dtype dtype, size_t rank, const int64_t* shape) {
  Entry entry{required(name, "name")};
  const std::optional<DType> known = dtype_from_onnx(dtype);
  if (!known) fail<ShapeError>("tensor '{}' has the type {}, which is no anysize_dtype", name, static_cast<int>(dtype));
  entry.dtype = *known;
  if (rank > 0) entry.shape.assign(required(shape, "shape"), shape + rank);
  if (std::ranges::any_of(entry.shape, [](int64_t length) { return length < 0; }))
    fail<ShapeError>("tensor '{}' has the shape {}; no length may be negative", name, describe_list(entry.shape));
  return entry;
}

const Entry* entry_at(const anysize_tensors* tensors, size_t index) {
  return index < anysize_tensors_count(tensors) ? &tensors->entries[index] : nullptr;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

anysize_error* anysize_tensors_new(anysize_tensors** tensors) {
  return hand_over(tensors, "tensors", [] { return anysize_tensors(); });
}

void anysize_tensors_free(anysize_tensors* tensors) { delete tensors; }

anysize_error* anysize_tensors_add(anysize_tensors* tensors, const char* name, anysize_dtype dtype, size_t rank,
                                   const int64_t* shape, const void* data) {
  return attempt([&] {
    Entry entry = entry_without_data(name, dtype, rank, shape);
    const Tensor tensor = Tensor::borrow(entry.dtype, entry.shape, const_cast<void*>(data));
    if (data != nullptr || tensor.size() == 0) entry.tensor = tensor;
    required(tensors, "tensors")->entries.push_back(std::move(entry));
  });
}

anysize_error* anysize_tensors_read_picture(anysize_tensors* tensors, const char* name, const char* path) {
  return attempt(
      [&] { required(tensors, "tensors")->add(required(name, "name"), read_picture(required(path, "path"))); });
}

anysize_error* anysize_tensors_decode_picture(anysize_tensors* tensors, const char* name, const void* file,
                                              size_t bytes) {
  return attempt(
      [&] { required(tensors, "tensors")->add(required(name, "name"), decode_picture(file_content(file, bytes))); });
}

anysize_error* anysize_tensors_add_sliced(anysize_tensors* tensors, const char* name, anysize_dtype dtype, size_t rank,
                                          const int64_t* shape, anysize_piece_function function, void* user) {
  return attempt([&] {
    Entry entry = entry_without_data(name, dtype, rank, shape);
    entry.piece_function = required(function, "function");
    entry.user = user;
    required(tensors, "tensors")->entries.push_back(std::move(entry));
  });
}

size_t anysize_tensors_count(const anysize_tensors* tensors) {
  return tensors != nullptr ? tensors->entries.size() : 0;
}

const char* anysize_tensors_name(const anysize_tensors* tensors, size_t index) {
  const Entry* entry = entry_at(tensors, index);
  return entry != nullptr ? entry->name.c_str() : nullptr;
}

anysize_dtype anysize_tensors_dtype(const anysize_tensors* tensors, size_t index) {
  const Entry* entry = entry_at(tensors, index);
  return entry != nullptr ? static_cast<anysize_dtype>(entry->dtype) : ANYSIZE_NO_DTYPE;
}

size_t anysize_tensors_rank(const anysize_tensors* tensors, size_t index) {
  const Entry* entry = entry_at(tensors, index);
  return entry != nullptr ? entry->shape.size() : 0;
}

const int64_t* anysize_tensors_shape(const anysize_tensors* tensors, size_t index) {
  const Entry* entry = entry_at(tensors, index);
  return entry != nullptr ? entry->shape.data() : nullptr;
}

const void* anysize_tensors_data(const anysize_tensors* tensors, size_t index) {
  const Entry* entry = entry_at(tensors, index);
  return entry != nullptr ? entry->tensor.data() : nullptr;
}

size_t anysize_tensors_bytes(const anysize_tensors* tensors, size_t index) {
  const Entry* entry = entry_at(tensors, index);
  return entry != nullptr ? entry->tensor.bytes() : 0;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::c
