#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "anysize/error.h"

namespace anysize::test {

/// The message of the Error that `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace anysize::test
