// Launches are written down before they are sent. Those that repeat go as one CUDA graph; the others go one by one,
// so a new size never waits for a graph to be built.
#pragma once

#include <memory>
#include <vector>

#include "cuda/gpu.h"

namespace anysize::cuda {

class LaunchList {
 public:
  void add(const Entry& entry, int64_t blocks, const void* arguments, std::size_t bytes);
  void clear();

  std::size_t size() const { return launches_.size(); }
  /// It points into this list until the next call.
  KernelNode node(std::size_t index);

  /// Whether both have the same kernels on the same grids.
  bool has_shape_of(const LaunchList& other) const { return launches_ == other.launches_; }
  bool has_arguments_of(const LaunchList& other, std::size_t index) const;

 private:
  struct Record {
    Entry entry;
    unsigned blocks = 0;
    std::size_t offset = 0;
    std::size_t bytes = 0;

    bool operator==(const Record& other) const = default;
  };

  std::vector<Record> launches_;
  std::vector<std::byte> arguments_;
  void* pointer_ = nullptr;
};

/// Sends the launches of the same stretch of a model, run after run. The card's context must be current.
class Launcher {
 public:
  void send(LaunchList& launches, Handle stream);

 private:
  void build_graph(LaunchList& launches);

  LaunchList last_;
  int repeats_ = 0;
  std::vector<std::size_t> changed_;
  /// Of `last_`, once that has repeated.
  std::shared_ptr<void> graph_;
  std::shared_ptr<void> instance_;
  std::vector<Handle> nodes_;
};

}  // namespace anysize::cuda
