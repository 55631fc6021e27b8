// An .npz file, as libzip has it open.
#pragma once

#include <zip.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "errors.h"

namespace anysize::cli {

template <auto release>
struct Releaser {
  void operator()(auto* handle) const { release(handle); }
};

using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;

constexpr std::string_view member_suffix = ".npy";

/// `failure` starts the message.
inline Archive open_archive(const std::filesystem::path& path, int flags, std::string_view failure) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code));
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("{}: {}", failure, cause);
}

/// A new one, which takes over the source that it is written to.
inline Archive open_archive(zip_source_t* destination, std::string_view failure) {
  Archive archive(zip_open_from_source(destination, ZIP_CREATE | ZIP_TRUNCATE, nullptr));
  if (archive) return archive;
  zip_source_free(destination);
  fail("{}: libzip cannot start an archive", failure);
}

}  // namespace anysize::cli
