// Arrays on disk: .npy files, and .npz files, which are zip archives of them.
#pragma once

#include <filesystem>

#include "anysize/engine.h"

namespace anysize::cli {

/// The arrays of an .npz file, or the one array of a .npy file, whose name is empty. Errors do not name the file.
Named<Tensor> read_arrays(const std::filesystem::path& path);

/// Writes the whole file or nothing. bfloat16, which NumPy lacks, is widened to float32.
void write_npz(const std::filesystem::path& path, const Named<Tensor>& arrays);

}  // namespace anysize::cli
