// One caller's work on a CUDA stream.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cuda/kernels/arguments.h"
#include "cuda/launches.h"
#include "cuda/memory.h"

namespace anysize::cuda {

class StreamQueue final : public Queue {
 public:
  explicit StreamQueue(const Memory& memory);
  ~StreamQueue() override;

  void begin(std::optional<void*> stream) override;
  void submit() override;
  void wait() override;
  std::optional<double> wait_and_time() override;
  void transfer(const void* from, Place source, void* to, Place target, std::size_t bytes) override;
  Tensor allocate(DType dtype, Shape shape) override { return memory_.lend(dtype, std::move(shape), stream_); }
  std::shared_ptr<void> allocate_arena(std::size_t& bytes) override { return memory_.allocate(bytes, latest_work_); }

  template <class Arguments>
  void launch(const Entry& entry, int64_t blocks, const Arguments& arguments) {
    launches_.add(entry, blocks, &arguments, sizeof arguments);
  }

  struct Table {
    /// To be filled before the next call on this queue.
    std::byte* on_host;
    const std::byte* on_device;
  };

  /// Memory for the next launch to read. All the tables of a run travel together, and only if they have changed.
  Table add_table(std::size_t bytes);

  /// A record and a number, which a kernel writes there if it meets an index that is out of range. The run's next wait
  /// then throws an Error that names `node`, which must outlive the run.
  std::pair<FailedCheck*, int> add_index_check(const std::string& node);

  Handle stream() const { return stream_; }

 private:
  void wait_for_checks();
  /// Uploads the tables, has `send` put the launches on the stream, and marks the end of that work.
  template <class Send>
  void flush(const Send& send);
  void upload_tables();

  const Memory& memory_;
  std::shared_ptr<void> own_stream_;
  Handle stream_ = nullptr;
  /// Follows the latest work, which a run on another stream must wait for, since it uses the same arena.
  std::shared_ptr<Event> latest_work_;

  LaunchList launches_;
  /// For each stretch of a run between transfers. The last serves all further ones.
  std::array<Launcher, 16> launchers_;
  std::size_t stretch_ = 0;

  std::vector<std::byte> tables_;
  std::vector<std::byte> uploaded_tables_;
  std::shared_ptr<void> table_memory_;
  std::size_t table_capacity_ = 0;

  /// The nodes whose checks have not been looked at.
  std::vector<const std::string*> checks_;
  std::shared_ptr<void> failed_check_;
};

}  // namespace anysize::cuda
