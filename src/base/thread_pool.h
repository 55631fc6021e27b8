// Parallel loops that last from microseconds to seconds, on the threads of an Executor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "anysize/executor.h"

namespace anysize {

inline constexpr int most_threads = 1024;

/// While it lives, this thread's loops use no more threads than this, and `ThreadPool::size` says so.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) : outer_(current_) { current_ = threads; }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { current_ = outer_; }

  static int current() { return current_; }

 private:
  static inline constinit thread_local int current_ = most_threads;
  int outer_;
};

/// A number of threads, of which the caller of `for_each` is one. It owns none, and copies are cheap.
class ThreadPool {
 public:
  /// Without an executor, it uses the `shared_workers`.
  explicit ThreadPool(int threads, std::shared_ptr<Executor> executor = {});

  int size() const { return std::min(size_, ThreadLimit::current()); }

  /// Calls `body(task, thread)` for each task below `tasks`, with `thread` below `size()`. Rethrows what it throws.
  ///
  /// Each thread starts on its own contiguous share, so that it meets the data it wrote in the loop before, and then
  /// helps the others from the ends of theirs.
  template <class Body>
  void for_each(std::int64_t tasks, const Body& body) const {
    run(tasks, &body,
        [](const void* erased, std::int64_t task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

  /// For predicting the speed on more cores than there are. While it is set, this thread does its loops alone, and
  /// reports the seconds that each task of a loop took.
  using LoopObserver = std::function<void(std::span<const double> seconds)>;
  static inline constinit thread_local const LoopObserver* observer = nullptr;

 private:
  using Invoke = void (*)(const void* body, std::int64_t task, int thread);
  class Loop;

  void run(std::int64_t tasks, const void* body, Invoke invoke) const;

  int size_;
  std::shared_ptr<Executor> executor_;
};

}  // namespace anysize
