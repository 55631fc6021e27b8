#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/shared_workers.h"

namespace anysize {

class ThreadPool::Loop {
 public:
  Loop(int64_t tasks, int threads, const void* body, Invoke invoke)
      : shares_(threads), body_(body), invoke_(invoke), open_shares_(threads) {
    for (int64_t thread = 0; thread < threads; ++thread) {
      Share& share = shares_[thread];
      share.begin = ceil_div(tasks * thread, threads);
      share.end.store(ceil_div(tasks * (thread + 1), threads), std::memory_order_relaxed);
      share.unclaimed.store(share.end.load(std::memory_order_relaxed) - share.begin, std::memory_order_relaxed);
    }
  }

  void work(int thread) {
    // Kernels ask for the number of threads inside their loops too.
    const ThreadLimit callers(limit_);
    Share& own = shares_[thread];
    for (int64_t task = own.begin; claim(own); ++task) attempt(task, thread);
    for (std::size_t i = 1; i < shares_.size() && open_shares_.load(std::memory_order_relaxed) > 0; ++i) {
      Share& other = shares_[(thread + i) % shares_.size()];
      while (claim(other)) attempt(other.end.fetch_sub(1, std::memory_order_relaxed) - 1, thread);
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// Its owner takes tasks from the front, in order, and the other threads from the back.
  struct alignas(64) Share {
    int64_t begin = 0;
    std::atomic<int64_t> end = 0;
    std::atomic<int64_t> unclaimed = 0;
  };

  bool claim(Share& share) {
    // Reading first spares a finished share's cache line from being fought over.
    if (share.unclaimed.load(std::memory_order_relaxed) <= 0) return false;
    const int64_t unclaimed = share.unclaimed.fetch_sub(1, std::memory_order_relaxed);
    if (unclaimed == 1) open_shares_.fetch_sub(1, std::memory_order_relaxed);
    return unclaimed > 0;
  }

  void attempt(int64_t task, int thread) {
    try {
      invoke_(body_, task, thread);
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::vector<Share> shares_;
  const void* body_;
  Invoke invoke_;
  const int limit_ = ThreadLimit::current();
  std::atomic<int> open_shares_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

ThreadPool::ThreadPool(int threads, std::shared_ptr<Executor> executor)
    : size_(threads), executor_(executor ? std::move(executor) : shared_workers()) {}

void ThreadPool::run(int64_t tasks, const void* body, Invoke invoke) const {
  if (observer != nullptr) {
    std::vector<double> seconds;
    for (int64_t task = 0; task < tasks; ++task) {
      const auto start = std::chrono::steady_clock::now();
      invoke(body, task, 0);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return (*observer)(seconds);
  }
  const auto threads = static_cast<int>(std::min<int64_t>(tasks, size()));
  if (threads <= 1) {
    for (int64_t task = 0; task < tasks; ++task) invoke(body, task, 0);
    return;
  }
  Loop loop(tasks, threads, body, invoke);
  executor_->run(threads, [&loop](int thread) { loop.work(thread); });
  loop.rethrow();
}

}  // namespace anysize
