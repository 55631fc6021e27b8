#include <algorithm>
#include <bit>
#include <utility>

#include "base/dtype.h"
#include "base/indexing.h"
#include "runtime/frame.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace anysize {
namespace {

/// More than any memory, and few enough that kernels can count their bytes and scratch without overflow.
constexpr double most_elements = 0x1p48;

bool is_vast(const Array& array) {
  double count = 1;
  for (const int64_t length : array.shape) count *= static_cast<double>(std::max<int64_t>(length, 1));
  return count > most_elements;
}

}  // namespace

BoundStage::BoundStage(const Plan& plan, std::size_t stage, const RunState& state)
    : stage_(&plan.lowered->stages[stage]),
      layout_(&plan.layouts[stage]),
      state_(&state),
      numbers_(layout_->numbers.size()),
      has_work_(stage_->steps.size()),
      block_bytes_(layout_->arena_buffers.size() + stage_->steps.size()),
      block_offsets_(block_bytes_.size()) {
  std::size_t view_count = stage_->binding_point ? stage_->binding_point->inputs.size() : 0;
  for (const Step& step : stage_->steps) view_count += step.inputs.size() + step.outputs.size();
  arrays_.reserve(view_count);

  const int64_t* next = numbers_.data();
  const auto take = [&next](std::size_t count) { return std::span(std::exchange(next, next + count), count); };
  const auto add_arrays = [&](const std::vector<View>& views) {
    for (const View& view : views) {
      sources_.push_back({view.buffer, take(1).data()});
      const auto shape = take(view.shape.size());
      arrays_.push_back({nullptr, view.dtype, shape, take(view.strides.size())});
    }
    return std::span<const Array>(arrays_).last(views.size());
  };
  for (const Step& step : stage_->steps) {
    launches_.push_back(
        {add_arrays(step.inputs), add_arrays(step.outputs), take(step.parameters.size()), nullptr, state.queue.get()});
  }
  if (stage_->binding_point) launches_.push_back({add_arrays(stage_->binding_point->inputs)});
  for (const auto& [buffer, slots] : layout_->size_tensors) {
    size_tensors_.emplace_back(plan.lowered->buffers[buffer].dtype, Shape{ssize(slots)});
  }
}

bool BoundStage::bind(std::span<const int64_t> symbols) {
  layout_->program.run(symbols, results_);
  bool valid = true;
  const auto read = [&](SizeProgram::Slot slot) {
    valid = valid && results_[slot] != no_value;
    return results_[slot];
  };
  std::transform(layout_->numbers.begin(), layout_->numbers.end(), numbers_.begin(), read);
  auto scratch = std::transform(layout_->arena_sizes.begin(), layout_->arena_sizes.end(), block_bytes_.begin(), read);
  for (const auto& [output, slots] : layout_->output_shapes) std::for_each(slots.begin(), slots.end(), read);
  if (!valid || std::any_of(arrays_.begin(), arrays_.end(), is_vast) || !write_size_tensors()) return false;

  for (std::size_t i = 0; i < stage_->steps.size(); ++i) {
    const Step& step = stage_->steps[i];
    has_work_[i] = false;
    for (std::size_t output = 0; output < step.outputs.size(); ++output) {
      if (step.outputs[output].buffer >= 0 && element_count(launches_[i].outputs[output].shape) > 0)
        has_work_[i] = true;
    }
    *scratch++ = has_work_[i] ? static_cast<int64_t>(step.kernel->scratch_bytes(launches_[i])) : 0;
  }
  layout_->arena.place(block_bytes_, block_offsets_);
  arena_bytes_ = {ArenaLayout::alignment, 0};
  for (std::size_t block = 0; block < block_bytes_.size(); ++block) {
    // Never empty, so that even an empty tensor has an address.
    const int64_t end = block_offsets_[block] + round_up(block_bytes_[block], ArenaLayout::alignment);
    int64_t& bytes = arena_bytes_[static_cast<int>(layout_->block_places[block])];
    bytes = std::max({bytes, end, ArenaLayout::alignment});
  }
  return true;
}

bool BoundStage::write_size_tensors() {
  for (std::size_t i = 0; i < size_tensors_.size(); ++i) {
    Tensor& tensor = size_tensors_[i];
    int64_t position = 0;
    for (const SizeProgram::Slot slot : layout_->size_tensors[i].second) {
      const int64_t value = results_[slot];
      switch (tensor.dtype()) {
        case DType::float32: tensor.values<float>()[position] = static_cast<float>(std::bit_cast<double>(value)); break;
        case DType::float64: tensor.values<double>()[position] = std::bit_cast<double>(value); break;
        case DType::boolean: tensor.values<bool>()[position] = value != 0; break;
        case DType::int32: tensor.values<std::int32_t>()[position] = static_cast<std::int32_t>(value); break;
        default: tensor.values<int64_t>()[position] = value;
      }
      if (value == (is_float(tensor.dtype()) ? no_real_value : no_value)) return false;
      ++position;
    }
  }
  return true;
}

Shape BoundStage::shape_in(const std::vector<SizeProgram::Slot>& slots) const {
  Shape shape;
  shape.reserve(slots.size());
  for (const SizeProgram::Slot slot : slots) shape.push_back(results_[slot]);
  return shape;
}

int64_t BoundStage::elements_touched(std::size_t step) const {
  int64_t elements = 0;
  for (const auto arrays : {launches_[step].inputs, launches_[step].outputs}) {
    for (const Array& array : arrays) elements += element_count(array.shape);
  }
  return elements;
}

void BoundStage::reserve_on_device() {
  auto bytes = static_cast<std::size_t>(arena_bytes_[1]);
  if (bytes <= device_capacity_) return;
  if (state_->device->separates_buffers()) return separate_device_blocks();
  // The old block goes first, since there may be no room for both.
  state_->queue->wait();
  device_arena_.reset();
  device_capacity_ = 0;
  device_arena_ = state_->queue->allocate_arena(bytes);
  device_capacity_ = bytes;
}

void BoundStage::separate_device_blocks() {
  state_->queue->wait();
  device_blocks_.assign(block_bytes_.size(), nullptr);
  for (std::size_t block = 0; block < block_bytes_.size(); ++block) {
    auto bytes = static_cast<std::size_t>(block_bytes_[block]);
    if (layout_->block_places[block] == Place::device) device_blocks_[block] = state_->queue->allocate_arena(bytes);
  }
}

std::byte* BoundStage::address_of_block(std::size_t block) const {
  const bool is_on_host = layout_->block_places[block] == Place::host;
  if (!is_on_host && !device_blocks_.empty()) return static_cast<std::byte*>(device_blocks_[block].get());
  return (is_on_host ? host_arena() : static_cast<std::byte*>(device_arena_.get())) + block_offsets_[block];
}

void BoundStage::acquire(std::span<std::byte*> addresses) {
  if (lent_arena_ == nullptr) reserve();
  reserve_on_device();
  for (std::size_t i = 0; i < layout_->arena_buffers.size(); ++i) {
    addresses[layout_->arena_buffers[i]] = address_of_block(i);
  }
  for (std::size_t i = 0; i < size_tensors_.size(); ++i) {
    addresses[layout_->size_tensors[i].first] = static_cast<std::byte*>(size_tensors_[i].data());
  }
}

bool BoundStage::take_kept_results() {
  const std::optional<KeptFor> kept = std::exchange(kept_for_, std::nullopt);
  // An arena that has grown has lost its contents.
  return kept && lent_arena_ == nullptr && kept->results == results_ && kept->block_offsets == block_offsets_ &&
         kept->capacity == arena_.capacity();
}

void BoundStage::note_kept_results() {
  if (lent_arena_ == nullptr) kept_for_ = {results_, block_offsets_, arena_.capacity()};
}

void BoundStage::run(std::size_t step, const Launch& launch) const {
#ifdef __SANITIZE_ADDRESS__
  // To ASan the arena is one block. Closing all of it but this step's own lets it see a kernel that strays.
  const auto reopen = [this](std::byte* arena) { ASAN_UNPOISON_MEMORY_REGION(arena, arena_bytes_[0]); };
  const std::unique_ptr<std::byte, decltype(reopen)> closed(host_arena(), reopen);
  ASAN_POISON_MEMORY_REGION(host_arena(), arena_bytes_[0]);
  const auto open = [this](std::size_t block) {
    if (layout_->block_places[block] == Place::host)
      ASAN_UNPOISON_MEMORY_REGION(address_of_block(block), block_bytes_[block]);
  };
  const std::vector<BufferId>& buffers = layout_->arena_buffers;
  open(buffers.size() + step);
  for (const auto* views : {&stage_->steps[step].inputs, &stage_->steps[step].outputs}) {
    for (const View& view : *views) {
      const auto found = std::lower_bound(buffers.begin(), buffers.end(), view.buffer);
      if (found != buffers.end() && *found == view.buffer) open(found - buffers.begin());
    }
  }
#endif
  stage_->steps[step].kernel->run(launch);
}

const Launch& BoundStage::launch(std::size_t step, std::span<std::byte* const> addresses) {
  Launch& launch = launches_[step];
  const std::size_t first = launch.inputs.data() - arrays_.data();
  for (std::size_t i = first; i < first + launch.inputs.size() + launch.outputs.size(); ++i) {
    const auto [buffer, offset] = sources_[i];
    std::byte* base = buffer < 0 ? nullptr : addresses[buffer];
    arrays_[i].data = base == nullptr ? nullptr : base + *offset * static_cast<int64_t>(size_of(arrays_[i].dtype));
  }
  if (step < stage_->steps.size()) launch.scratch = address_of_block(layout_->arena_buffers.size() + step);
  return launch;
}

}  // namespace anysize
