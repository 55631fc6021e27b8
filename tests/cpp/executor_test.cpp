// The shared workers, and loops on them. `make sanitize` also runs these under TSan.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <numeric>
#include <set>
#include <thread>
#include <vector>

#include "anysize/error.h"
#include "base/range.h"
#include "base/shared_workers.h"
#include "base/thread_pool.h"

namespace anysize::test {
namespace {

/// The counts are plain integers, so that TSan sees a task or a thread's number that two threads have at once.
bool does_each_task_once(const ThreadPool& pool, int64_t tasks) {
  std::vector<int> by_task(tasks);
  std::vector<int64_t> by_thread(pool.size());
  pool.for_each(tasks, [&](int64_t task, int thread) {
    ++by_task.at(task);
    ++by_thread.at(thread);
  });
  return std::ranges::count(by_task, 1) == tasks && std::reduce(by_thread.begin(), by_thread.end()) == tasks;
}

/// The threads that serve a loop whose tasks all wait for each other.
std::set<std::thread::id> threads_that_meet(const ThreadPool& pool, int tasks) {
  std::latch all_here(tasks);
  std::vector<std::thread::id> ids(tasks);
  pool.for_each(tasks, [&](int64_t task, int /*thread*/) {
    ids[task] = std::this_thread::get_id();
    all_here.arrive_and_wait();
  });
  return {ids.begin(), ids.end()};
}

TEST(Executor, EachTaskRunsOnceOnAnyNumberOfThreads) {
  for (const int threads : {1, 2, 3, 7, 16, 64}) {
    const ThreadPool pool(threads);
    for (const int tasks : {0, 1, 2, 5, 63, 64, 65, 1000})
      EXPECT_TRUE(does_each_task_once(pool, tasks)) << tasks << " tasks on " << threads << " threads";
  }
}

TEST(Executor, TaperingPartsCoverTheirRangeAndEndSmall) {
  for (int64_t size = 8; size < 300; ++size) {
    const Range all = {5, 5 + size};
    int64_t done = all.begin;
    for (int64_t index = 0; index < 8; ++index) {
      const Range part = all.tapering_part(index, 8);
      ASSERT_EQ(part.begin, done);
      ASSERT_GT(part.size(), 0);
      done = part.end;
    }
    EXPECT_EQ(done, all.end);
    EXPECT_EQ(all.tapering_part(7, 8).size(), 1);
  }
}

TEST(Executor, AThreadThatHelpsAnotherTakesItsLastTasks) {
  struct OneAfterAnother final : Executor {
    void run(int count, const std::function<void(int)>& job) override {
      for (int number = 0; number < count; ++number) job(number);
    }
  };
  std::vector<int64_t> order;
  ThreadPool(2, std::make_shared<OneAfterAnother>()).for_each(6, [&](int64_t task, int /*thread*/) {
    order.push_back(task);
  });
  EXPECT_EQ(order, (std::vector<int64_t>{0, 1, 2, 5, 4, 3}));
}

TEST(Executor, PoolsShareTheirWorkersAndALoopTakesOnlyThoseThatItNeeds) {
  const ThreadPool first(8);
  const ThreadPool second(8);
  const auto all = threads_that_meet(first, 8);
  EXPECT_EQ(all.size(), 8);
  EXPECT_EQ(threads_that_meet(second, 8), all);
  const auto few = threads_that_meet(first, 3);
  EXPECT_EQ(threads_that_meet(second, 3), few);
}

TEST(Executor, TwoCallersEachGetHalf) {
  const ThreadPool pool(8);
  threads_that_meet(pool, 8);
  std::latch both_busy(2);
  std::latch all_here(8);
  std::atomic<int> met = 0;
  const auto call = [&] {
    const BusyCaller caller;
    both_busy.arrive_and_wait();
    pool.for_each(4, [&](int64_t /*task*/, int /*thread*/) {
      all_here.arrive_and_wait();
      ++met;
    });
  };
  {
    const std::jthread other(call);
    call();
  }
  EXPECT_EQ(met, 8);
}

TEST(Executor, ManyCallersAtOnceAndLoopsWithinLoops) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 6; ++caller) {
    callers.emplace_back([&wrong, caller] {
      for (int round = 0; round < 100; ++round) {
        const ThreadPool pool(1 + caller);
        pool.for_each(round % 4, [&](int64_t task, int /*thread*/) {
          if (!does_each_task_once(pool, round + task)) ++wrong;
        });
      }
    });
  }
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Executor, ALimitHoldsInsideTheLoopToo) {
  const ThreadPool pool(8);
  std::atomic<int> wrong = 0;
  {
    const ThreadLimit limit(3);
    pool.for_each(100, [&](int64_t /*task*/, int thread) { wrong += thread >= 3 || pool.size() != 3 ? 1 : 0; });
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(pool.size(), 8);
}

TEST(Executor, ATaskThatThrowsReachesTheCallerAndThePoolGoesOn) {
  ThreadPool pool(4);
  const auto fails = [](int64_t task, int /*thread*/) {
    if (task % 7 == 3) throw Error("no");
  };
  std::atomic<int> done = 0;
  for (int round = 0; round < 20; ++round) {
    EXPECT_THROW(pool.for_each(50, fails), Error);
    pool.for_each(50, [&](int64_t, int) { ++done; });
  }
  EXPECT_EQ(done, 1000);
}

}  // namespace
}  // namespace anysize::test
