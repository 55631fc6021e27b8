// One card: its context, its kernels and its memory.
#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "cuda/driver.h"
#include "cuda/kernel_library.h"
#include "cuda/kernels/arguments.h"

namespace anysize::cuda {

/// All that planning knows of a card.
struct Card {
  /// Ten times the compute capability.
  int capability = 0;
  int multiprocessors = 0;
};

/// A kernel that is loaded, with what each of its blocks needs.
struct Entry {
  Handle handle = nullptr;
  int threads = block_threads;
  int shared_bytes = 0;

  bool operator==(const Entry& other) const = default;
};

/// Safe to share between threads. It uses the card's primary context, as PyTorch does, and lives as long as the
/// process.
class Gpu {
 public:
  /// Throws an Error that says what is missing: the driver, the card, or our kernels.
  static const Gpu& open(int index);

  /// Throws an Error that says what is missing or too old: the driver, or our kernels.
  static int count();

  /// Makes the card's context this thread's while it lives.
  class Current {
   public:
    explicit Current(const Gpu& gpu) : entered_(driver().push_context.attempt(gpu.context_)) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    /// Destructors need a context too, so a failure is left for the next call to report.
    Result entered_;
  };

  int index() const { return index_; }
  const Card& card() const { return card_; }

  Entry entry(const char* name, Family family = Family::common, int threads = block_threads,
              int shared_bytes = 0) const;

  /// `wanted` bytes if there is room and otherwise `bytes`, which it sets to the amount given. Dropping the block waits
  /// for the card.
  std::shared_ptr<void> allocate(std::size_t& bytes, std::size_t wanted = 0) const;

  void order_streams(Handle stream, Handle waiter) const;

 private:
  explicit Gpu(int index);

  int index_;
  Card card_;
  Handle context_ = nullptr;
  mutable std::mutex mutex_;
  /// By family, each loaded when first needed.
  mutable std::array<Handle, 3> modules_ = {};
};

}  // namespace anysize::cuda
