#include "batch.h"

#include <chrono>

#include <optional>
#include <set>
#include <utility>

#include "request.h"
#include "response.h"
#include "status.h"

namespace anysize::triton {
namespace {

/// On the clock of Triton's statistics.
uint64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

class Batch {
 public:
  Batch(const Model& model, Instance* instance, std::span<Request* const> requests)
      : model_(model), instance_(instance) {
    for (Request* request : requests) jobs_.push_back({request});
  }

  void run() noexcept {
    for (Job& job : jobs_) attempt(job, [&] { read(job); });
    compute_start_ = now_ns();
    std::exception_ptr failure;
    try {
      const ManyOptions options{
          .outputs = {wanted_.begin(), wanted_.end()}, .return_errors = true, .reuses_memory = false};
      for (ItemResult& result : model_.engine.run_many([this] { return next_item(); }, options)) deliver(result);
    } catch (...) {
      failure = std::current_exception();
    }
    for (Job& job : jobs_) {
      if (!job.error) job.error = failure;
      if (job.request != nullptr) finish(job);
    }
    const uint64_t end = now_ns();
    if (answered_ > 0)
      log_failure(
          TRITONBACKEND_ModelInstanceReportBatchStatistics(instance_, answered_, start_, compute_start_, end, end));
  }

 private:
  struct Job {
    /// Null once it is released.
    Request* request;
    std::optional<RequestItems> items;
    std::size_t items_taken = 0;
    std::vector<Named<Tensor>> results;
    std::exception_ptr error;
  };

  /// What goes wrong is this job's own.
  template <class Work>
  static void attempt(Job& job, const Work& work) {
    try {
      work();
    } catch (...) {
      job.error = std::current_exception();
    }
  }

  void read(Job& job) {
    job.items.emplace(model_, job.request);
    for (const std::string& name : outputs_asked_for(job.request)) wanted_.insert(name);
  }

  std::optional<Named<Tensor>> next_item() {
    for (; next_job_ < jobs_.size(); ++next_job_) {
      Job& job = jobs_[next_job_];
      if (job.error || job.items_taken == job.items->count()) continue;
      std::optional<Named<Tensor>> item;
      attempt(job, [&] { item = job.items->item(job.items_taken++); });
      if (!item) continue;
      owners_.push_back(&job);
      return item;
    }
    return std::nullopt;
  }

  /// A job that lost an item to `next_item` is finished last, when no other item of its can be running.
  void deliver(ItemResult& result) {
    Job& job = *owners_[result.index];
    if (!job.error) job.error = result.error;
    job.results.push_back(std::move(result.outputs));
    if (job.results.size() == job.items->count()) finish(job);
  }

  void finish(Job& job) noexcept {
    const uint64_t compute_end = now_ns();
    const bool succeeded = respond(model_, job.request, job.results, job.error);
    if (succeeded) answered_ += job.items->batch_size();
    log_failure(TRITONBACKEND_ModelInstanceReportStatistics(instance_, job.request, succeeded, start_, compute_start_,
                                                            compute_end, now_ns()));
    log_failure(TRITONBACKEND_RequestRelease(std::exchange(job.request, nullptr), release_all));
    job.results.clear();
  }

  const Model& model_;
  Instance* instance_;
  std::vector<Job> jobs_;
  /// The outputs that any request asks for.
  std::set<std::string> wanted_;
  /// By item.
  std::vector<Job*> owners_;
  std::size_t next_job_ = 0;
  uint64_t answered_ = 0;
  const uint64_t start_ = now_ns();
  uint64_t compute_start_ = 0;
};

}  // namespace

void run_batch(const Model& model, Instance* instance, std::span<Request* const> requests) {
  Batch(model, instance, requests).run();
}

}  // namespace anysize::triton
