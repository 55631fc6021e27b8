// Runs on files that may be too large to hold. Each has the stages below, and only one of them uses memory at a time:
//
//   claim the room on disk -> decode into scratch files -> run in pieces into scratch files -> the caller encodes those
#pragma once

#include <functional>

#include "anysize/engine.h"
#include "array_files.h"
#include "progress.h"
#include "run_pipeline.h"

namespace anysize::cli {

/// `check` gets the run before its long work starts, with the outputs whose shapes are known and without their values.
FinishedRun run_tiled(const Engine& engine, const Named<OpenedArray>& inputs,
                      const std::function<void(const FinishedRun&)>& check, ProgressBar& progress);

}  // namespace anysize::cli
