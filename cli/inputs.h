// Deciding which array or picture in which file is which input of the model.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "anysize/engine.h"
#include "array_files.h"

namespace anysize::cli {

/// Flags such as "mask=mask.npy".
Named<std::filesystem::path> parse_input_flags(const std::vector<std::string>& flags, const Engine& engine);

/// For each named input: a file's picture, its only array, or the array of that name.
Named<Tensor> read_named_inputs(const Named<std::filesystem::path>& files, const Engine& engine);

/// `given`, and what a file holds. If just one input is not given, a file's only array is it, whatever its name.
Named<Tensor> read_other_inputs(const std::filesystem::path& file, Named<Tensor> given, const Engine& engine);

// The same two for a tiled run. An engine that is to take pictures must have a fit.
Named<OpenedArray> open_named_inputs(const Named<std::filesystem::path>& files, const Engine& engine);
Named<OpenedArray> open_other_inputs(const std::filesystem::path& file, Named<OpenedArray> given, const Engine& engine);

}  // namespace anysize::cli
