#include "tiling/tile_loop.h"

#include <algorithm>
#include <utility>

#include "base/array_views.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/indexing.h"
#include "ops/compose.h"
#include "tiling/accumulator.h"

namespace anysize::tiling {
namespace {

class TileLoop {
 public:
  TileLoop(const ScheduleRequest& request, Schedule& schedule, const std::map<ValueId, CallersArray>& arrays,
           const TileLoopControls& controls)
      : request_(request), model_(request.model), schedule_(schedule), arrays_(arrays), controls_(controls) {
    if (schedule.scratch_bytes > 0)
      scratch_ = std::make_unique<ScratchFile>(controls.scratch_folder, schedule.scratch_bytes);
    controls.memory.reserve(schedule.block_bytes);
    for (const auto& [value, array] : arrays) {
      const auto* tensor = std::get_if<Tensor>(&array);
      stores_[value] = tensor != nullptr ? in_memory(*tensor, &controls.pool) : std::get<SlicedArray>(array);
    }
    for (const auto& [value, place] : schedule.places) stores_[value] = store_at(place, value);
    for (const ScheduledPart& part : schedule.parts) work_ += part.tiles.work;
  }

  void run() {
    for (ScheduledPart& part : schedule_.parts) {
      run(part);
      part.compiled.reset();
      if (const Device* device = request_.backend.device()) device->release_memory();
    }
  }

 private:
  SlicedArray store_at(StorePlace place, ValueId value) const {
    const DType dtype = model_.dtype(value);
    const Shape shape = reordered(model_.values[value].shape, model_.values[value].stored_order);
    if (!place.is_on_disk)
      return in_memory(Tensor::borrow(dtype, shape, controls_.memory.data() + place.offset), &controls_.pool);
    const auto read = [this, place](std::size_t at, std::span<std::byte> into) {
      scratch_->read(place.offset + at, into);
    };
    const auto write = [this, place](std::size_t at, Bytes bytes) { scratch_->write(place.offset + at, bytes); };
    return in_row_major(dtype, shape, read, write, &controls_.pool);
  }

  void run(const ScheduledPart& scheduled) {
    const ThreadLimit limit(scheduled.tiles.threads);
    const Part& part = scheduled.compiled->part();
    std::map<ValueId, Accumulator> accumulators;
    for (const ValueId result : part.results) {
      const SizedNode& producer = model_.nodes[model_.values[result].producer];
      if (producer.is_reduction && !part.is_whole)
        accumulators.try_emplace(result, model_.dtype(result), model_.values[result].shape, producer.locality);
    }
    // Row by row, as pictures lie in files. The grid has the width first.
    const Shape counts(scheduled.tiles.grid.rbegin(), scheduled.tiles.grid.rend());
    for_each_index(counts, [&](const Shape& index, int64_t /*position*/) {
      if (controls_.progress) controls_.progress(std::min(done_ / work_, 1.0));
      scheduled.compiled->regions().move_to(scheduled.tiles.grid, {index.rbegin(), index.rend()});
      run_tile(*scheduled.compiled, controls_.memory.data() + scheduled.offset, accumulators);
      done_ += scheduled.tiles.work / static_cast<double>(element_count(counts));
    });
    for (auto& [value, accumulator] : accumulators)
      stores_.at(value).write(Shape(model_.values[value].shape.size()), std::move(accumulator).result());
  }

  void run_tile(CompiledPart& compiled, std::byte* memory, std::map<ValueId, Accumulator>& accumulators) {
    const Part& part = compiled.part();
    const Regions& regions = compiled.regions();
    std::vector<Tensor> sources;
    sources.reserve(part.sources.size());
    for (const ValueId source : part.sources) sources.push_back(take_piece(source, regions.held(source), memory));
    std::vector<Tensor> results;
    results.reserve(part.results.size());
    for (const ValueId result : part.results) results.push_back(take_piece(result, regions.share(result), memory));
    compiled.bind();
    ensure(memory + compiled.arena_bytes() <= controls_.memory.data() + schedule_.block_bytes,
           "a tile is larger than its schedule allows");

    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Box& box = regions.held(part.sources[i]);
      if (!request_.is_used_in_place(part.sources[i], box) && sources[i].size() > 0)
        stores_.at(part.sources[i]).read(start_of(part.sources[i], box), sources[i]);
    }
    compiled.run(sources, results, memory, controls_.should_stop);

    for (std::size_t i = 0; i < results.size(); ++i) {
      const ValueId result = part.results[i];
      const Box& share = regions.share(result);
      if (!regions.owns(result) || request_.is_used_in_place(result, share) || results[i].size() == 0) continue;
      const auto accumulator = accumulators.find(result);
      accumulator != accumulators.end() ? accumulator->second.add(share, results[i])
                                        : stores_.at(result).write(start_of(result, share), results[i]);
    }
  }

  /// Moves `memory` past what it takes.
  Tensor take_piece(ValueId value, const Box& box, std::byte*& memory) const {
    if (request_.is_used_in_place(value, box)) return std::get<Tensor>(arrays_.at(value));
    Shape shape;
    for (const int64_t axis : model_.values[value].stored_order) shape.push_back(box[axis].size());
    std::byte* start = std::exchange(memory, memory + round_up(model_.bytes(value, box), block_alignment));
    return Tensor::borrow(model_.dtype(value), std::move(shape), start);
  }

  Shape start_of(ValueId value, const Box& box) const {
    Shape start;
    for (const int64_t axis : model_.values[value].stored_order) start.push_back(box[axis].begin);
    return start;
  }

  const ScheduleRequest& request_;
  const SizedModel& model_;
  Schedule& schedule_;
  const std::map<ValueId, CallersArray>& arrays_;
  const TileLoopControls& controls_;
  std::unique_ptr<ScratchFile> scratch_;
  std::map<ValueId, SlicedArray> stores_;
  double work_ = 1;
  double done_ = 0;
};

}  // namespace

void run_tiles(const ScheduleRequest& request, Schedule& schedule, const std::map<ValueId, CallersArray>& arrays,
               const TileLoopControls& controls) {
  TileLoop(request, schedule, arrays, controls).run();
}

}  // namespace anysize::tiling
