// Arrays on disk: .npy files, and .npz files, which are zip archives of them.
#pragma once

#include <filesystem>
#include <functional>

#include "anysize/engine.h"
#include "progress.h"

namespace anysize::cli {

/// The arrays of an .npz file, or the one array of a .npy file, whose name is empty. Errors do not name the file.
Named<Tensor> read_arrays(const std::filesystem::path& path);

/// An array or a picture of whose file only the header has been read. It has claimed any scratch room that it needs.
struct OpenedArray {
  DType dtype = DType::float32;
  Shape shape;
  /// The first call does the long work, if there is any.
  std::function<SlicedArray(const Progress&)> unpack;
};

/// The same arrays, without holding the large ones.
Named<OpenedArray> open_arrays(const std::filesystem::path& path, const std::optional<std::string>& scratch);

/// bfloat16, which NumPy lacks, is widened to float32.
SlicedArray in_a_numpy_type(const SlicedArray& array);

// These write the whole file or nothing.
void write_npy(const std::filesystem::path& path, const SlicedArray& array, const Progress& progress);
void write_npz(const std::filesystem::path& path, const Named<SlicedArray>& arrays, const Progress& progress);

}  // namespace anysize::cli
