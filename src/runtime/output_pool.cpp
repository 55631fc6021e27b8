#include "runtime/output_pool.h"

#include <algorithm>

#include "base/fork.h"
#include "base/indexing.h"
#include "base/pages.h"

namespace anysize {
namespace {

// Below this, malloc recycles memory well enough.
constexpr std::size_t smallest_pooled = 64 << 10;

}  // namespace

struct OutputPool::Spares {
  /// The smallest block that is large enough, or else the largest, to be grown.
  Pages take(std::size_t bytes) {
    const auto lock = lock_shared_state();
    if (blocks.empty()) return {};
    const auto best =
        std::find_if(blocks.begin(), blocks.end() - 1, [=](const Pages& b) { return b.capacity() >= bytes; });
    Pages block = std::move(*best);
    blocks.erase(best);
    return block;
  }

  void give(Pages block) {
    Pages surplus;  // unmapped after the lock is free again
    const auto lock = lock_shared_state();
    const auto larger = [&](const Pages& other) { return other.capacity() > block.capacity(); };
    const auto place = std::find_if(blocks.begin(), blocks.end(), larger);
    blocks.insert(place, std::move(block));
    if (blocks.size() <= limit) return;
    surplus = std::move(blocks.front());
    blocks.erase(blocks.begin());
  }

  std::size_t limit = 0;
  /// From small to large.
  std::vector<Pages> blocks;
};

OutputPool::OutputPool(std::size_t spare_blocks) : spares_(std::make_shared<Spares>()) {
  spares_->limit = spare_blocks;
  spares_->blocks.reserve(spare_blocks + 1);  // so that giving a block back cannot throw
}

Tensor OutputPool::allocate(DType dtype, Shape shape) {
  const std::size_t bytes = checked_multiply(element_count(shape), static_cast<int64_t>(size_of(dtype)));
  if (bytes < smallest_pooled) return {dtype, std::move(shape)};
  const std::shared_ptr<Pages> block(new Pages(spares_->take(bytes)), [home = std::weak_ptr(spares_)](Pages* pages) {
    const std::unique_ptr<Pages> owned(pages);
    if (const auto spares = home.lock()) spares->give(std::move(*owned));
  });
  block->reserve(bytes);
  return Tensor::borrow(dtype, std::move(shape), block->data(), block);
}

void OutputPool::release_memory() {
  std::vector<Pages> fresh;
  fresh.reserve(spares_->limit + 1);
  const auto lock = lock_shared_state();
  spares_->blocks.swap(fresh);
}

}  // namespace anysize
