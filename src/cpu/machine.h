// What all of an engine's CPU kernels share: the vector code for this processor, and the threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>

#include "base/arithmetic.h"
#include "base/range.h"
#include "base/thread_pool.h"
#include "cpu/simd/kernels.h"

namespace anysize::cpu {

/// Treats denormal numbers as zero on this thread while it lives. They cost a hundred cycles each on some processors.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t saved_ = 0;
};

/// Hands out aligned pieces of a scratch block. With no block, it only adds up their size.
class ScratchAllocator {
 public:
  explicit ScratchAllocator(std::byte* block = nullptr) : block_(block) {}

  template <class T>
  T* take(int64_t count) {
    std::byte* piece = block_ != nullptr ? block_ + used_ : nullptr;
    used_ = checked_add(used_, checked_add(checked_multiply(count, sizeof(T)), 63) / 64 * 64);
    return reinterpret_cast<T*>(piece);
  }

  /// Where what `allocate` takes comes next, once for each thread: that thread's piece. The allocator stays as it was.
  template <class Allocate>
  auto for_thread(int64_t thread, const Allocate& allocate) const {
    ScratchAllocator one;
    allocate(one);
    ScratchAllocator own(block_ + used_ + thread * one.used());
    return allocate(own);
  }

  int64_t used() const { return used_; }

 private:
  std::byte* block_;
  int64_t used_ = 0;
};

/// The size of a core's second-level cache, by which GEMMs and chains cut their work. No result depends on it.
int64_t level2_bytes();

/// The table for one of `instruction_sets()`.
std::optional<Kernels> kernels_for(std::string_view instruction_set);

/// It outlives the kernels, which refer to it. No kernel's result depends on how its work is split.
struct Machine {
  Machine(const Kernels& kernels, const Kernels& narrower, ThreadPool threads, bool use_winograd, double grain)
      : simd(kernels), narrow_simd(narrower), pool(std::move(threads)), winograd(use_winograd), grain(grain) {}

  const Kernels simd;
  /// With shorter vectors, where the processor has them too.
  const Kernels narrow_simd;
  const ThreadPool pool;
  const bool winograd;
  /// As in Settings.
  const double grain;

  /// For work across this many channels. Half-empty vectors waste time, and their loads and stores need masks.
  const Kernels& simd_for(int64_t channels) const { return channels <= narrow_simd.lanes ? narrow_simd : simd; }

  int64_t threads() const { return pool.size(); }

  /// For a choice between two ways to split work, which a small `grain` moves to smaller sizes.
  bool is_over(int64_t bytes, int64_t threshold) const {
    return static_cast<double>(bytes) > static_cast<double>(threshold) * grain;
  }

  /// Into how many tasks to split `units` of work that take about `cycles` in all: a few for each thread, so that they
  /// finish together.
  int64_t task_count(int64_t units, double cycles) const {
    const int64_t tasks = std::min({units, tasks_worth(cycles), threads() == 1 ? 1 : 4 * threads()});
    return tasks > threads() ? tasks - tasks % threads() : std::max<int64_t>(tasks, 1);
  }

  /// Into how many parts, from `fewest` to `most`, to cut each of `count` equal jobs so that few threads are left idle
  /// in the last round.
  int64_t even_parts(int64_t count, int64_t fewest, int64_t most) const {
    int64_t parts = fewest;
    while (parts < most && 8 * round_up(count * parts, threads()) > 9 * count * parts) ++parts;
    return parts;
  }

  /// Calls `body(range, thread)` on pieces of 0..units.
  template <class Body>
  void split(int64_t units, double cycles, const Body& body) const {
    const int64_t tasks = task_count(units, cycles);
    pool.for_each(tasks, [&](int64_t task, int thread) { body(Range{0, units}.part(task, tasks), thread); });
  }

  /// A loop for kernels that multiply and accumulate, which is where denormals breed.
  template <class Body>
  void for_each_flushed(int64_t tasks, const Body& body) const {
    pool.for_each(tasks, [&](int64_t task, int thread) {
      const FlushDenormals flush;
      body(task, thread);
    });
  }

  /// The same for a long loop, with `body(range, thread)`. A thread's pieces shrink, so that there are few of them, and
  /// yet small ones are left for a faster thread to take over.
  template <class Body>
  void split_tapering(int64_t units, double cycles, const Body& body) const {
    constexpr int64_t most_pieces = 8;
    const int64_t tasks = std::max<int64_t>(std::min(units, tasks_worth(cycles)), 1);
    const int64_t shares = std::min(tasks, threads());
    const int64_t pieces = shares == 1 ? 1 : std::min(tasks / shares, most_pieces);
    for_each_flushed(shares * pieces, [&](int64_t task, int thread) {
      body(Range{0, units}.part(task / pieces, shares).tapering_part(task % pieces, pieces), thread);
    });
  }

 private:
  /// With more, handing them out would cost more than it saves.
  int64_t tasks_worth(double cycles) const { return static_cast<int64_t>(std::min(cycles / (6000 * grain), 1e6)); }
};

}  // namespace anysize::cpu
