#include "cuda/launches.h"

#include <cstring>
#include <limits>
#include <utility>

#include "base/fail.h"

namespace anysize::cuda {
namespace {

/// A graph saves a few microseconds for each launch, and takes some tens for each to build.
constexpr std::size_t fewest_in_a_graph = 4;
constexpr int repeats_before_a_graph = 2;
/// Those that read inputs and write outputs change from run to run, and are patched.
constexpr std::size_t most_patches = 16;

}  // namespace

void LaunchList::add(const Entry& entry, int64_t blocks, const void* arguments, std::size_t bytes) {
  if (blocks > std::numeric_limits<int>::max())
    fail<ShapeError>("at this size, a tensor is too large for one GPU kernel");
  launches_.push_back({entry, static_cast<unsigned>(blocks), arguments_.size(), bytes});
  const auto* first = static_cast<const std::byte*>(arguments);
  arguments_.insert(arguments_.end(), first, first + bytes);
}

void LaunchList::clear() {
  launches_.clear();
  arguments_.clear();
}

KernelNode LaunchList::node(std::size_t index) {
  const auto& [entry, blocks, offset, bytes] = launches_[index];
  pointer_ = arguments_.data() + offset;
  return {.function = entry.handle,
          .grid = {blocks, 1, 1},
          .block = {static_cast<unsigned>(entry.threads), 1, 1},
          .shared_bytes = static_cast<unsigned>(entry.shared_bytes),
          .arguments = &pointer_};
}

bool LaunchList::has_arguments_of(const LaunchList& other, std::size_t index) const {
  const Record& record = launches_[index];
  return std::memcmp(&arguments_[record.offset], &other.arguments_[record.offset], record.bytes) == 0;
}

void Launcher::send(LaunchList& launches, Handle stream) {
  bool repeats = launches.size() >= fewest_in_a_graph && launches.has_shape_of(last_);
  changed_.clear();
  for (std::size_t i = 0; repeats && i < launches.size(); ++i) {
    if (!launches.has_arguments_of(last_, i)) changed_.push_back(i);
    repeats = changed_.size() <= most_patches;
  }
  // If a call below fails, the graph may be half patched, and this keeps it from being used.
  const int earlier = std::exchange(repeats_, 0);
  last_.clear();

  if (!repeats || earlier + 1 < repeats_before_a_graph) {
    for (std::size_t i = 0; i < launches.size(); ++i) {
      const KernelNode node = launches.node(i);
      driver().launch(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, node.shared_bytes, stream, node.arguments,
                      nullptr);
    }
  } else if (earlier < repeats_before_a_graph) {
    build_graph(launches);
    driver().launch_instance(instance_.get(), stream);
  } else {
    for (const std::size_t i : changed_) {
      const KernelNode node = launches.node(i);
      driver().update_node(instance_.get(), nodes_[i], &node);
    }
    driver().launch_instance(instance_.get(), stream);
  }
  repeats_ = repeats ? std::min(earlier + 1, repeats_before_a_graph) : 0;
  std::swap(last_, launches);
}

void Launcher::build_graph(LaunchList& launches) {
  Handle made = nullptr;
  driver().create_graph(&made, 0);
  graph_.reset(made, [](Handle graph) { driver().destroy_graph.attempt(graph); });
  nodes_.resize(launches.size());
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const KernelNode node = launches.node(i);
    driver().add_node(&nodes_[i], graph_.get(), i > 0 ? &nodes_[i - 1] : nullptr, i > 0 ? 1 : 0, &node);
  }
  driver().instantiate(&made, graph_.get(), 0);
  instance_.reset(made, [](Handle instance) { driver().destroy_instance.attempt(instance); });
}

}  // namespace anysize::cuda
