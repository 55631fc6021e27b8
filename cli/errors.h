#pragma once

#include <fmt/core.h>

#include <exception>
#include <new>
#include <utility>

#include "anysize/error.h"

namespace anysize::cli {

/// The command line itself is wrong, whatever the model and inputs may be.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class E = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw E(fmt::format(format, std::forward<Arguments>(arguments)...));
}

inline void report(const std::exception& error, std::string_view where = "") {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  fmt::print(stderr, "anysize: {}{}{}\n", where, where.empty() ? "" : ": ", no_memory ? "out of memory" : error.what());
}

}  // namespace anysize::cli
