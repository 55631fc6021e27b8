// What every function of the C interface does at its boundary: it checks pointers, and turns exceptions into values.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "anysize/anysize.h"
#include "anysize/tensor.h"
#include "base/fail.h"

namespace anysize::c {

/// Call it only in a catch block.
anysize_error* current_error() noexcept;

template <class Work>
anysize_error* attempt(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* required(T* pointer, const char* argument) {
  if (pointer == nullptr) fail<Error>("the argument '{}' is NULL", argument);
  return pointer;
}

/// Gives the caller a new handle with what `make` returns, or else null and the error.
template <class Handle, class Make>
anysize_error* hand_over(Handle** result, const char* argument, const Make& make) noexcept {
  return attempt([&] {
    *required(result, argument) = nullptr;
    *result = new Handle(make());
  });
}

std::span<const std::byte> file_content(const void* file, std::size_t bytes);

/// From null, or from keys and values in turn and then null.
Named<std::string> keys_and_values(const char* const* options);

}  // namespace anysize::c
