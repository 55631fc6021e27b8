// Predicts how much faster a model would run on more cores than this machine has.
//
//   predict_cores MODEL SIDE [CORES...]
//
// An engine is compiled for that many threads, so its loops have the tasks that they would have there. One thread does
// them all and times each. They are then dealt out as the pool would deal them, and what is in no loop stays serial.
// Memory bandwidth, shared caches and clock speeds are left out, so the result is the most that the cores could reach.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <numeric>

#include "anysize/engine.h"
#include "base/range.h"
#include "base/thread_pool.h"

namespace {

using Seconds = std::vector<double>;

constexpr int repeats = 5;
/// Assumed: a cache line's way to another core and back to start a loop and end it, and one more for each worker.
constexpr double seconds_per_loop = 1e-6;
constexpr double seconds_per_worker = 0.2e-6;

/// A core does its own share from the front, and then takes from the back of the next share that has any left.
double time_on(int cores, const Seconds& tasks) {
  const int64_t used = std::min<int64_t>(cores, std::ssize(tasks));
  std::vector<anysize::Range> shares;
  for (int64_t core = 0; core < used; ++core) shares.push_back(anysize::Range{0, std::ssize(tasks)}.part(core, used));
  Seconds free_at(used, 0.0);
  for (std::size_t dealt = 0; dealt < tasks.size(); ++dealt) {
    const int64_t core = std::ranges::min_element(free_at) - free_at.begin();
    int64_t owner = core;
    while (shares[owner].size() == 0) owner = (owner + 1) % used;
    free_at[core] += tasks[owner == core ? shares[owner].begin++ : --shares[owner].end];
  }
  const double end = used > 0 ? std::ranges::max(free_at) : 0;
  return end + (used > 1 ? seconds_per_loop + seconds_per_worker * static_cast<double>(used) : 0);
}

/// Each task, and the time outside all tasks, at its quickest over the repeats.
struct Recording {
  std::vector<Seconds> loops;
  double serial = std::numeric_limits<double>::infinity();

  void add_run(const anysize::Engine& engine, const anysize::Named<anysize::Tensor>& inputs) {
    std::size_t loop = 0;
    double in_tasks = 0;
    const anysize::ThreadPool::LoopObserver record = [&](std::span<const double> tasks) {
      if (loop == loops.size()) loops.emplace_back(tasks.begin(), tasks.end());
      Seconds& best = loops[loop++];
      std::ranges::transform(best, tasks, best.begin(), std::ranges::min);
      in_tasks += std::reduce(tasks.begin(), tasks.end());
    };
    anysize::ThreadPool::observer = &record;
    const auto start = std::chrono::steady_clock::now();
    engine.run(inputs);
    serial =
        std::min(serial, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() - in_tasks);
    anysize::ThreadPool::observer = nullptr;
  }

  double seconds_on(int cores) const {
    double seconds = serial;
    for (const Seconds& tasks : loops) seconds += time_on(cores, tasks);
    return seconds;
  }
};

/// A batch of one, with `side` for every other free axis.
anysize::Named<anysize::Tensor> inputs_for(const anysize::Engine& engine, std::int64_t side) {
  anysize::Named<anysize::Tensor> inputs;
  for (const anysize::TensorInfo& input : engine.inputs()) {
    anysize::Shape shape;
    for (const anysize::Dimension& length : input.shape) {
      const auto* fixed = std::get_if<std::int64_t>(&length);
      shape.push_back(fixed != nullptr ? *fixed : shape.empty() ? 1 : side);
    }
    anysize::Tensor& tensor = inputs.emplace_back(input.name, anysize::Tensor(input.dtype, shape)).second;
    std::ranges::fill(tensor.values<float>(), 0.5F);
  }
  return inputs;
}

void predict(const std::string& model, std::int64_t side, std::vector<int> counts) {
  counts.insert(counts.begin(), 1);
  std::vector<anysize::Engine> engines;
  for (const int cores : counts) engines.push_back(anysize::Engine::load(model, {.threads = cores}));
  const auto inputs = inputs_for(engines[0], side);
  std::vector<Recording> recordings(counts.size());
  // They take turns, so that a noisy machine slows them alike.
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (std::size_t i = 0; i < counts.size(); ++i) recordings[i].add_run(engines[i], inputs);
  }
  fmt::print("| cores | work, ms | serial, ms | predicted, ms | speed-up |\n| --- | --- | --- | --- | --- |\n");
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const double seconds = recordings[i].seconds_on(counts[i]);
    fmt::print("| {} | {:.1f} | {:.2f} | {:.1f} | {:.1f} |\n", counts[i], 1e3 * recordings[i].seconds_on(1),
               1e3 * recordings[i].serial, 1e3 * seconds, recordings[0].seconds_on(1) / seconds);
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3) throw anysize::Error("usage: predict_cores MODEL SIDE [CORES...]");
  std::vector<int> cores;
  for (int i = 3; i < count; ++i) cores.push_back(std::stoi(words[i]));
  predict(words[1], std::stoll(words[2]), cores.empty() ? std::vector{2, 16, 64} : cores);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
