#include "status.h"

#include <new>
#include <string>

#include "anysize/error.h"
#include "anysize/printable.h"

namespace anysize::triton {
namespace {

StatusCode code_of(Error::Cause cause) {
  if (cause == Error::Cause::internal) return StatusCode::internal;
  return cause == Error::Cause::out_of_memory ? StatusCode::unavailable : StatusCode::invalid_argument;
}

}  // namespace

void expect_success(Status* status) {
  if (status == nullptr) return;
  const std::string message = TRITONSERVER_ErrorMessage(status);
  TRITONSERVER_ErrorDelete(status);
  throw Error(message);
}

void log_failure(Status* status) noexcept {
  if (status == nullptr) return;
  Status* unlogged = TRITONSERVER_LogMessage(LogLevel::error, "anysize", 0, TRITONSERVER_ErrorMessage(status));
  if (unlogged != nullptr) TRITONSERVER_ErrorDelete(unlogged);
  TRITONSERVER_ErrorDelete(status);
}

void log_message(LogLevel level, std::string_view message) {
  expect_success(TRITONSERVER_LogMessage(level, "anysize", 0, printable_lines(message).c_str()));
}

Status* status_from(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const Error& known) {
    return TRITONSERVER_ErrorNew(code_of(known.cause()), printable_lines(known.what()).c_str());
  } catch (const std::bad_alloc&) {
    return TRITONSERVER_ErrorNew(StatusCode::unavailable, "out of memory");
  } catch (const std::exception& other) {
    return TRITONSERVER_ErrorNew(StatusCode::internal, printable_lines(other.what()).c_str());
  }
}

}  // namespace anysize::triton
