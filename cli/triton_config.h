// The config.pbtxt of a model in a Triton repository.
#pragma once

#include <string>

#include "anysize/engine.h"

namespace anysize::cli {

/// Why Triton cannot gather requests for this model into batches. Empty if it can.
std::string obstacle_to_batching(const Engine& engine);

/// Whether requests give this input as the bytes of a picture file.
bool takes_picture_files(const Engine& engine, const TensorInfo& input);

/// A `max_batch_size` of 0 turns batching off. Of the options that the user has `given`, it holds those that an engine
/// file does not.
std::string triton_config(const Engine& engine, const Options& given, int max_batch_size);

}  // namespace anysize::cli
