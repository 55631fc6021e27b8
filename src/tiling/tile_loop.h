// Runs a schedule: for each tile of each part, it reads the pieces, runs the plan and writes the results.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "anysize/sliced_array.h"
#include "base/pages.h"
#include "base/thread_pool.h"
#include "tiling/schedule.h"

namespace anysize::tiling {

/// An input or an output, as the caller gives it.
using CallersArray = std::variant<Tensor, SlicedArray>;

struct TileLoopControls {
  /// It becomes the schedule's block.
  Pages& memory;
  const ThreadPool& pool;
  std::optional<std::string> scratch_folder;
  /// Either may be empty.
  std::function<bool()> should_stop;
  std::function<void(double done)> progress;
};

/// `arrays` has the model's inputs and outputs.
void run_tiles(const ScheduleRequest& request, Schedule& schedule, const std::map<ValueId, CallersArray>& arrays,
               const TileLoopControls& controls);

}  // namespace anysize::tiling
