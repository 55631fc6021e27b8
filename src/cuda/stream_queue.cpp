#include "cuda/stream_queue.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/fail.h"
#include "ops/elements.h"

namespace anysize::cuda {
namespace {

constexpr std::uintptr_t per_thread_stream = 2;

/// Holds a stream up while the host queues what is to be timed, so that the card never waits for a launch in between.
void give_the_host_a_head_start(void* /*unused*/) { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

}  // namespace

StreamQueue::StreamQueue(const Memory& memory) : memory_(memory), latest_work_(std::make_shared<Event>(memory.gpu())) {
  const Gpu::Current current(memory.gpu());
  driver().create_stream(&stream_, stream_does_not_block);
  own_stream_.reset(stream_, [](Handle spent) {
    driver().wait_for_stream.attempt(spent);
    driver().destroy_stream.attempt(spent);
  });
}

StreamQueue::~StreamQueue() {
  const Gpu::Current current(memory_.gpu());
  // The weights that the work reads may be freed next.
  latest_work_->wait_quietly();
  launchers_ = {};
  own_stream_.reset();
}

void StreamQueue::begin(std::optional<void*> stream) {
  launches_.clear();
  tables_.clear();
  checks_.clear();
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
  latest_work_->hold_back(next);
  stream_ = next;
}

template <class Send>
void StreamQueue::flush(const Send& send) {
  try {
    upload_tables();
    send();
  } catch (...) {
    // Some of the launches may be running, and their memory must outlast them.
    latest_work_->record_quietly(stream_);
    throw;
  }
  launches_.clear();
  latest_work_->record(stream_);
}

void StreamQueue::submit() {
  if (launches_.size() == 0) return;
  const Gpu::Current current(memory_.gpu());
  Launcher& launcher = launchers_[std::min(stretch_++, launchers_.size() - 1)];
  flush([&] { memory_.switches().graphs ? launcher.send(launches_, stream_) : launches_.send_singly(stream_); });
}

void StreamQueue::wait() {
  submit();
  const Gpu::Current current(memory_.gpu());
  checks_.empty() ? driver().wait_for_stream(stream_) : wait_for_checks();
}

std::pair<FailedCheck*, int> StreamQueue::add_index_check(const std::string& node) {
  if (checks_.empty()) {
    constexpr FailedCheck none;
    if (std::size_t bytes = sizeof none; !failed_check_) failed_check_ = allocate_arena(bytes);
    const Gpu::Current current(memory_.gpu());
    memory_.gpu().staging().upload(failed_check_.get(), &none, sizeof none, stream_);
    latest_work_->record(stream_);
  }
  checks_.push_back(&node);
  return {static_cast<FailedCheck*>(failed_check_.get()), static_cast<int>(checks_.size() - 1)};
}

void StreamQueue::wait_for_checks() {
  const std::vector<const std::string*> nodes = std::exchange(checks_, {});
  FailedCheck failed;
  driver().download(&failed, failed_check_.get(), sizeof failed, stream_);
  driver().wait_for_stream(stream_);
  if (failed.has_failed == 0) return;
  try {
    checked_index(failed.index, failed.length);
  } catch (const Error& error) {
    fail_at<Error>(*nodes.at(failed.check), "", error);
  }
}

std::optional<double> StreamQueue::wait_and_time() {
  if (launches_.size() == 0) {
    wait();
    return std::nullopt;
  }
  const Gpu::Current current(memory_.gpu());
  Event start(memory_.gpu(), /*is_timed=*/true);
  Event stop(memory_.gpu(), /*is_timed=*/true);
  flush([&] {
    driver().call_on_host(stream_, give_the_host_a_head_start, nullptr);
    start.record(stream_);
    launches_.send_singly(stream_);
    stop.record(stream_);
  });
  wait();
  return stop.seconds_since(start);
}

void StreamQueue::transfer(const void* from, Place source, void* to, Place target, std::size_t bytes) {
  if (bytes == 0) return;
  submit();
  const Gpu::Current current(memory_.gpu());
  if (source == Place::host) {
    memory_.gpu().staging().upload(to, from, bytes, stream_);
  } else {
    (target == Place::host ? driver().download : driver().copy)(to, from, bytes, stream_);
  }
  latest_work_->record(stream_);
  if (target == Place::host) wait();
}

StreamQueue::Table StreamQueue::add_table(std::size_t bytes) {
  bytes = (bytes + chunk_bytes - 1) / chunk_bytes * chunk_bytes;
  if (std::size_t needed = tables_.size() + bytes; needed > table_capacity_) {
    submit();
    uploaded_tables_.clear();
    needed = std::max<std::size_t>(2 * needed, 1 << 20);
    table_memory_ = allocate_arena(needed);
    table_capacity_ = needed;
  }
  const std::size_t offset = tables_.size();
  tables_.resize(offset + bytes);
  return {tables_.data() + offset, static_cast<const std::byte*>(table_memory_.get()) + offset};
}

void StreamQueue::upload_tables() {
  if (!tables_.empty() && tables_ != uploaded_tables_) {
    uploaded_tables_.clear();
    memory_.gpu().staging().upload(table_memory_.get(), tables_.data(), tables_.size(), stream_);
    uploaded_tables_.swap(tables_);
  }
  tables_.clear();
}

}  // namespace anysize::cuda
