#include "cuda/stream_queue.h"

#include <algorithm>

#include "base/fail.h"

namespace anysize::cuda {
namespace {

constexpr std::uintptr_t per_thread_stream = 2;

bool is_pinned(const void* host_memory) {
  // It stays 0 for memory that the driver does not know.
  unsigned type = 0;
  void* answer = &type;
  constexpr PointerAttribute question = PointerAttribute::memory_type;
  driver().describe_pointer(1, &question, &answer, host_memory);
  return type != 0;
}

}  // namespace

StreamQueue::StreamQueue(const Memory& memory) : memory_(memory) {
  const Gpu& gpu = memory.gpu();
  const Gpu::Current current(gpu);
  Handle event = nullptr;
  driver().create_event(&event, event_is_not_timed);
  latest_work_.reset(event, [](Handle spent) { driver().destroy_event.attempt(spent); });
  driver().create_stream(&stream_, stream_does_not_block);
  own_stream_.reset(stream_, [](Handle spent) {
    driver().wait_for_stream.attempt(spent);
    driver().destroy_stream.attempt(spent);
  });
}

StreamQueue::~StreamQueue() {
  const Gpu::Current current(memory_.gpu());
  launchers_ = {};
  own_stream_.reset();
  latest_work_.reset();
}

void StreamQueue::begin(std::optional<void*> stream) {
  launches_.clear();
  tables_.clear();
  stretch_ = 0;
  Handle next = stream.value_or(own_stream_.get());
  // Its handle is the same in every thread, so memory that was lent for one such stream would go to another.
  if (reinterpret_cast<std::uintptr_t>(next) == per_thread_stream)
    fail<Error>("the per-thread default stream cannot be used; give a stream of your own");
  const Gpu::Current current(memory_.gpu());
  int capturing = 0;
  driver().is_capturing(next, &capturing);
  // A caller's graph would point at memory that later runs move.
  if (capturing != 0)
    fail<Error>("a run cannot be captured into a CUDA graph; anysize makes its own for sizes that repeat");
  driver().order_after_event(next, latest_work_.get(), 0);
  stream_ = next;
}

void StreamQueue::submit() {
  if (launches_.size() == 0) return;
  const Gpu::Current current(memory_.gpu());
  upload_tables();
  launchers_[std::min(stretch_++, launchers_.size() - 1)].send(launches_, stream_);
  launches_.clear();
  driver().record_event(latest_work_.get(), stream_);
}

void StreamQueue::wait() {
  submit();
  const Gpu::Current current(memory_.gpu());
  driver().wait_for_stream(stream_);
}

void StreamQueue::transfer(const void* from, Place source, void* to, Place target, std::size_t bytes) {
  if (bytes == 0) return;
  submit();
  const Gpu::Current current(memory_.gpu());
  const auto& call = source == Place::host   ? driver().upload
                     : target == Place::host ? driver().download
                                             : driver().copy;
  call(to, from, bytes, stream_);
  driver().record_event(latest_work_.get(), stream_);
  // The driver takes its own copy of ordinary host memory, but reads pinned memory only when the stream gets there.
  if (target == Place::host || (source == Place::host && is_pinned(from))) wait();
}

StreamQueue::Table StreamQueue::add_table(std::size_t bytes) {
  bytes = (bytes + chunk_bytes - 1) / chunk_bytes * chunk_bytes;
  if (std::size_t needed = tables_.size() + bytes; needed > table_capacity_) {
    submit();
    uploaded_tables_.clear();
    needed = std::max<std::size_t>(2 * needed, 1 << 20);
    table_memory_ = memory_.gpu().allocate(needed);
    table_capacity_ = needed;
  }
  const std::size_t offset = tables_.size();
  tables_.resize(offset + bytes);
  return {tables_.data() + offset, static_cast<const std::byte*>(table_memory_.get()) + offset};
}

void StreamQueue::upload_tables() {
  if (!tables_.empty() && tables_ != uploaded_tables_) {
    uploaded_tables_.clear();
    driver().upload(table_memory_.get(), tables_.data(), tables_.size(), stream_);
    uploaded_tables_.swap(tables_);
  }
  tables_.clear();
}

}  // namespace anysize::cuda
