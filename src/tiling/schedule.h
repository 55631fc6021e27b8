// The schedule of a tiled run: its parts, their tiles, and a place for each stored value, all within a limit.
//
// One block of memory holds the values that are stored in memory, and above them the tile at hand.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <variant>
#include <vector>

#include "tiling/compiled_part.h"

namespace anysize::tiling {

/// Pieces and stores in the block start at multiples of this.
inline constexpr int64_t block_alignment = 64;

struct Tiles {
  Grid grid;
  int threads = 1;
  /// Of the largest.
  int64_t bytes = 0;
  /// As in TileCost, of all.
  double work = 0;
};

struct ScheduledPart {
  std::unique_ptr<CompiledPart> compiled;
  Tiles tiles;
  /// Of its tiles in the block.
  int64_t offset = 0;
};

struct StorePlace {
  bool is_on_disk = false;
  /// In the block, or in the scratch file.
  int64_t offset = 0;
};

struct Schedule {
  const SizedModel* model = nullptr;
  std::vector<ScheduledPart> parts;
  /// For the values that are neither inputs nor outputs.
  std::map<ValueId, StorePlace> places;
  int64_t block_bytes = 0;
  int64_t scratch_bytes = 0;
};

/// A paragraph for each part, for ANYSIZE_DUMP.
std::string to_text(const Schedule& schedule);

/// Why there is no schedule.
struct Obstacle {
  enum class Reason { tile, global, data };

  std::string node;
  /// What its smallest tile needs.
  int64_t bytes = 0;
  /// Whether even a small tile is too large, the node looks at the whole picture, or the data decides its lengths.
  Reason reason = Reason::tile;
};

struct ScheduleRequest {
  const SizedModel& model;
  const Backend& backend;
  /// The inputs and outputs that are the caller's tensors, and not reached through calls.
  std::set<ValueId> tensors;
  int threads = 1;

  /// Whether a tile uses the caller's own tensor, as it does where it needs all of it.
  bool is_used_in_place(ValueId value, const Box& box) const;
};

std::variant<Schedule, Obstacle> make_schedule(const ScheduleRequest& request, int64_t limit);

}  // namespace anysize::tiling
