// Throwing errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include "anysize/error.h"

namespace anysize {

/// A fault in anysize itself, never in what the user gave it.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& what) : Error("internal error in anysize (please report it): " + what) {}
};

/// Out of line, because the message is the cold path of its many callers.
template <class E>
[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args arguments);

template <class E = ModelError, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_formatted<E>(format, fmt::make_format_args(arguments...));
}

/// States an invariant. Unlike assert, it stays in release builds and does not abort.
inline void ensure(bool invariant, const char* what) {
  if (!invariant) fail<InternalError>("{}", what);
}

}  // namespace anysize
