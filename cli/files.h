// What the commands promise of the files that they write: each is whole or absent, and none replaces an input.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/os.h"

namespace anysize::cli {

/// Ctrl-C ends the program at once. While a file is written, it waits, so that no temporary file is left behind.
using os::Uninterrupted;

/// From this many bytes on, Ctrl-C does not wait for the whole file, but only until what there is of it is removed.
constexpr std::size_t long_write = 32 << 20;

/// Throws a UsageError if the two are one file. `what` is the output's noun, such as "the engine file".
void refuse_to_overwrite(const std::filesystem::path& model, const std::filesystem::path& output,
                         std::string_view what);

/// With the folders above it. It may be there already.
void make_folder(const std::filesystem::path& folder);

/// Writes the whole file or nothing. A pipe or a device, such as /dev/stdout, is written to as it is.
void write_text(const std::filesystem::path& path, std::string_view text);

/// Up to `most` bytes. Errors name the file.
std::string read_start(const std::filesystem::path& path, std::size_t most);

}  // namespace anysize::cli
