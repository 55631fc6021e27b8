#include "base/fork.h"

#include <pthread.h>

#include <atomic>

namespace anysize {
namespace {

constinit std::mutex shared_state;
constinit std::atomic<int> forks = 0;

void enter_child() {
  ++forks;
  shared_state.unlock();
}

[[maybe_unused]] const int registered =
    pthread_atfork([] { shared_state.lock(); }, [] { shared_state.unlock(); }, enter_child);

}  // namespace

std::unique_lock<std::mutex> lock_shared_state() { return std::unique_lock(shared_state); }

int fork_count() { return forks.load(std::memory_order_relaxed); }

}  // namespace anysize
