#include "runtime/arena.h"

#include <algorithm>
#include <numeric>

namespace anysize {
namespace {

template <class Key>
std::vector<int> sorted_by(std::size_t count, Key key) {
  std::vector<int> blocks(count);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::stable_sort(blocks.begin(), blocks.end(), [&](int a, int b) { return key(a) < key(b); });
  return blocks;
}

/// For each block, the others that are alive at some time when it is.
std::vector<std::vector<int>> find_overlaps(std::span<const Lifetime> lifetimes) {
  std::vector<std::vector<int>> overlaps(lifetimes.size());
  std::vector<int> alive;
  for (const int block : sorted_by(lifetimes.size(), [&](int b) { return lifetimes[b].first; })) {
    std::erase_if(alive, [&](int other) { return lifetimes[other].last < lifetimes[block].first; });
    for (const int other : alive) overlaps[other].push_back(block);
    overlaps[block] = alive;
    alive.push_back(block);
  }
  return overlaps;
}

}  // namespace

ArenaLayout::ArenaLayout(std::span<const Lifetime> lifetimes, std::span<const int64_t> typical_bytes)
    : under_(find_overlaps(lifetimes)) {
  const auto size = [&](int block) { return std::clamp<int64_t>(typical_bytes[block], 1, int64_t{1} << 40); };

  // Largest first, each into the lowest gap that holds it.
  std::vector<int64_t> offsets(lifetimes.size(), -1);
  for (const int block : sorted_by(lifetimes.size(), [&](int b) { return -size(b); })) {
    std::vector<int> placed = under_[block];
    std::erase_if(placed, [&](int other) { return offsets[other] < 0; });
    std::sort(placed.begin(), placed.end(), [&](int a, int b) { return offsets[a] < offsets[b]; });
    int64_t offset = 0;
    for (const int other : placed) {
      if (offset + size(block) <= offsets[other]) break;
      offset = std::max(offset, offsets[other] + size(other));
    }
    offsets[block] = offset;
  }

  order_ = sorted_by(lifetimes.size(), [&](int b) { return offsets[b]; });
  for (const int block : order_)
    std::erase_if(under_[block], [&](int other) { return offsets[other] > offsets[block]; });
}

int64_t ArenaLayout::place(std::span<const int64_t> bytes, std::span<int64_t> offsets) const {
  int64_t total = 0;
  for (const int block : order_) {
    int64_t offset = 0;
    for (const int other : under_[block]) offset = std::max(offset, offsets[other] + bytes[other]);
    offsets[block] = checked_add(offset, alignment - 1) / alignment * alignment;
    total = std::max(total, checked_add(offsets[block], bytes[block]));
  }
  return total;
}

}  // namespace anysize
