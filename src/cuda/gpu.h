// One card: its context, its kernels and its memory.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "cuda/driver.h"
#include "cuda/kernel_library.h"
#include "cuda/kernels/arguments.h"
#include "cuda/staging.h"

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

  /// `wanted` bytes if there is room and otherwise `bytes`, which it sets to the amount given. Any stream may use the
  /// block at once, and all must have finished with it before it is dropped.
  std::shared_ptr<void> allocate(std::size_t& bytes, std::size_t wanted = 0) const;

  /// For weights: any stream may read them at once.
  void upload(void* to, const void* from, std::size_t bytes) const;
  Staging& staging() const { return *staging_; }

  void order_streams(Handle stream, Handle waiter) const;

  /// Whether a kernel has faulted, after which the driver fails every call of this process.
  bool has_faulted() const;

 private:
  explicit Gpu(int index);

  Handle load(Family family) const;
  Result try_to_allocate(void*& block, std::size_t bytes) const;
  void free(void* block) const;

  int index_;
  Card card_;
  Handle context_ = nullptr;
  /// Freeing to the driver's pool waits for nothing, while a plain free waits for every stream of the process.
  bool has_pool_ = false;
  /// For allocating, freeing and uploading weights. It never waits for another stream.
  Handle own_stream_ = nullptr;
  mutable std::optional<Staging> staging_;
  mutable std::mutex mutex_;
  /// By family, each loaded when first needed.
  mutable std::array<Handle, 4> modules_ = {};
};

}  // namespace anysize::cuda
