#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace anysize {
namespace {

constexpr int64_t unlimited = std::numeric_limits<int>::max();

/// A quota of "max" or -1, or a missing file, sets no limit.
int64_t cpus_in(std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_file >> quota;
  period_file >> period;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : unlimited;
}

/// The tightest quota on this process's cgroup and its ancestors, in version 2 or version 1.
int64_t cgroup_cpus() {
  std::ifstream old_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream old_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  int64_t cpus = cpus_in(old_quota, old_period);

  std::string group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(3);
  }
  for (;; group.resize(group.rfind('/'))) {
    std::ifstream limit("/sys/fs/cgroup" + group + "/cpu.max");
    cpus = std::min(cpus, cpus_in(limit, limit));
    if (group.empty()) return cpus;
  }
}

}  // namespace

int usable_cpu_count() {
  cpu_set_t mask;
  const int64_t allowed =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : std::thread::hardware_concurrency();
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, cgroup_cpus())));
}

}  // namespace anysize
