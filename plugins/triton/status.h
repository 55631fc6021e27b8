// Between Triton's errors, which are values, and anysize's, which are exceptions.
#pragma once

#include <exception>
#include <string_view>

#include "server.h"

namespace anysize::triton {

/// Throws an Error, unless the status is null.
void expect_success(Status* status);

/// For where no one is left to tell but the server's log.
void log_failure(Status* status) noexcept;

void log_message(LogLevel level, std::string_view message);

/// The caller owns it. Its code tells a client whose the fault is.
Status* status_from(const std::exception_ptr& error) noexcept;

template <class Work>
Status* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return status_from(std::current_exception());
  }
}

}  // namespace anysize::triton
