#include "api/c/boundary.h"

#include <new>

#include "anysize/printable.h"

struct anysize_error {
  anysize_cause cause = ANYSIZE_OTHER;
  std::string message;
  std::string node;
};

namespace anysize::c {
namespace {

/// For when there is no memory even for an error. It is never freed.
anysize_error no_memory{ANYSIZE_OUT_OF_MEMORY, "out of memory"};

anysize_cause cause_in_c(const Error& error) {
  switch (error.cause()) {
    case Cause::other: break;
    case Cause::internal: return ANYSIZE_INTERNAL;
    case Cause::invalid_model: return ANYSIZE_INVALID_MODEL;
    case Cause::invalid_input: return ANYSIZE_INVALID_INPUT;
    case Cause::size_rule: return ANYSIZE_SIZE_RULE;
    case Cause::overflow: return ANYSIZE_OVERFLOW;
    case Cause::memory_limit: return ANYSIZE_MEMORY_LIMIT;
    case Cause::out_of_memory: return ANYSIZE_OUT_OF_MEMORY;
    case Cause::stopped: return ANYSIZE_STOPPED;
  }
  // C has no classes of errors to fall back on.
  if (dynamic_cast<const ModelError*>(&error) != nullptr) return ANYSIZE_INVALID_MODEL;
  return dynamic_cast<const ShapeError*>(&error) != nullptr ? ANYSIZE_INVALID_INPUT : ANYSIZE_OTHER;
}

anysize_error describe_current_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return {cause_in_c(error), printable_lines(error.what()), std::string(error.node())};
  } catch (const std::bad_alloc&) {
    return no_memory;
  } catch (const std::exception& error) {
    return {ANYSIZE_OTHER, printable_lines(error.what())};
  } catch (...) {
    return {ANYSIZE_OTHER, "one of the caller's functions threw an exception"};
  }
}

}  // namespace

anysize_error* current_error() noexcept {
  try {
    return new anysize_error(describe_current_exception());
  } catch (...) {
    return &no_memory;
  }
}

std::span<const std::byte> file_content(const void* file, std::size_t bytes) {
  return {static_cast<const std::byte*>(bytes > 0 ? required(file, "file") : file), bytes};
}

Named<std::string> keys_and_values(const char* const* options) {
  Named<std::string> pairs;
  for (; options != nullptr && options[0] != nullptr; options += 2) {
    if (options[1] == nullptr) fail<Error>("option '{}' has no value; give keys and values in turn", options[0]);
    pairs.emplace_back(options[0], options[1]);
  }
  return pairs;
}

#pragma GCC visibility push(default)
extern "C" {

const char* anysize_error_message(const anysize_error* error) {
  return error != nullptr ? error->message.c_str() : nullptr;
}

anysize_cause anysize_error_cause(const anysize_error* error) {
  return error != nullptr ? error->cause : ANYSIZE_OTHER;
}

const char* anysize_error_node(const anysize_error* error) { return error != nullptr ? error->node.c_str() : nullptr; }

void anysize_error_free(anysize_error* error) {
  if (error != &no_memory) delete error;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::c
