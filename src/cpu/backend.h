// The CPU back end: float32 vector kernels on a thread pool.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "anysize/executor.h"
#include "lower/backend.h"

namespace anysize::cpu {

struct Settings {
  int threads = 1;
  bool winograd = true;
  /// One of `instruction_sets()`, or "reference". Empty: the environment's ANYSIZE_ISA, or else the best.
  std::string instruction_set;
  /// Null for the shared workers.
  std::shared_ptr<Executor> executor;
  /// Scales the least work that is worth splitting. Tests lower it, so that small problems are split as large ones are.
  double grain = 1;
};

/// Those that this build has kernels for and this processor can run, best first: "avx512", "zen3", "avx2", "sse4",
/// "neon".
std::vector<std::string> instruction_sets();

std::shared_ptr<const Backend> make_backend(const Settings& settings);

}  // namespace anysize::cpu
